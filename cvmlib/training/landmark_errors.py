"""The distances between a model's landmarks and those that came with a cohort."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import NAMES_19


def measure_landmark_errors(cases: pd.DataFrame, points: np.ndarray) -> tuple[pd.DataFrame, str]:
    """Measure the distance from each point to its true position.

    Args:
        cases: A table of cases, whose column `given` holds the true landmarks.
        points: A model's landmarks (cases, 13 or 19, 2) in film pixels; NaN where it failed.

    Returns:
        Distances by case and landmark, NaN where the truth is unknown and inf where the model
        failed; and their unit, which is "mm" if every film is calibrated and else "px".

    Raises:
        ValueError: If `points` has another shape.
    """
    truth = np.stack(cases["given"].tolist())[:, : points.shape[1]]
    if points.shape != truth.shape:
        raise ValueError(f"points must have shape ({len(cases)}, 13 or 19, 2), got {points.shape}")
    distances = np.linalg.norm(points - truth, axis=-1)
    is_calibrated = cases["mm_per_pixel"].notna().all()
    if is_calibrated:
        distances *= cases[["mm_per_pixel"]].to_numpy()
    distances[np.isnan(points).any(axis=-1)] = np.inf
    distances[np.isnan(truth).any(axis=-1)] = np.nan
    table = pd.DataFrame(distances.round(4), cases.index, NAMES_19[: points.shape[1]])
    return table.dropna(axis="columns", how="all").sort_index(), "mm" if is_calibrated else "px"


def tabulate_landmark_errors(
    cases: pd.DataFrame, points: Mapping[str, np.ndarray]
) -> tuple[pd.DataFrame, str]:
    """Give the rows of landmark-errors.csv for each variant's `points`, and their unit."""
    tables, cohort = {}, cases["cohort"].iloc[0]
    for variant, located in points.items():
        tables[variant, cohort], unit = measure_landmark_errors(cases, located)
    return pd.concat(tables, names=["variant", "cohort", "case"]).reset_index(), unit
