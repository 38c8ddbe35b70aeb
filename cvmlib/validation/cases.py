"""A user's cohort with a model's predictions, as one table under pseudonyms."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.anatomy.stages import STAGES
from cvmlib.clinic.check import format_count, print_lines, print_report
from cvmlib.clinic.cohort import build_cohort
from cvmlib.clinic.inspection import Inspection, inspect_cohort
from cvmlib.clinic.options import CohortOptions
from cvmlib.errors import InputError
from cvmlib.parallel import map_films
from cvmlib.staging.corrected import stage_corrected
from cvmlib.staging.result import Staging
from cvmlib.staging.scorer import Scorer
from cvmlib.staging.stager import SHIPPED_MODEL_DIRECTORY, Stager
from cvmlib.staging.training_hashes import (
    compute_film_hashes,
    compute_landmark_hashes,
    is_listed,
    read_hash_lists,
)
from cvmlib.validation.agreement import format_stages

#: The columns of a model's output. All are missing for a refused case.
OUTPUT_COLUMNS = ("predicted", *STAGES, "range_from", "range_to")
NO_SHAPE_REASON = "there is no film, and the table's landmarks are incomplete or impossible"


def predict_from_landmarks(scorer: Scorer, points: pd.Series) -> pd.DataFrame:
    """Stage cases from their landmarks.

    Args:
        scorer: The model's scorer.
        points: For each case, an array of shape (13, 2) in pixels.

    Returns:
        OUTPUT_COLUMNS, with the index of `points` and probabilities rounded to four decimals.
    """
    probabilities = scorer.probabilities(np.stack(points.tolist()))
    names = np.array(STAGES)
    predicted = names[scorer.stages(probabilities)]
    range_from, range_to = names[scorer.ranges(probabilities)].T
    columns = predicted, *probabilities.T, range_from, range_to
    return pd.DataFrame(dict(zip(OUTPUT_COLUMNS, columns, strict=True)), points.index).round(4)


def _build_film_row(result: Staging, fingerprint: np.ndarray) -> dict[str, Any]:
    """Reduce a result to a row, so that its images do not stay in memory."""
    source = "corrected" if result.corrected else "model"
    row = {"landmarks": source, "hashes": compute_film_hashes(fingerprint, result.crop)}
    if result.range is None:
        return row | {"reason": result.reason}
    probabilities = [round(probability, 4) for probability in result.probabilities.values()]
    output = dict(zip(OUTPUT_COLUMNS, [result.stage, *probabilities, *result.range], strict=True))
    return row | output | {"points": result.neck.points}


def _build_landmark_row(scorer: Scorer, points: np.ndarray) -> dict[str, Any]:
    row = {"landmarks": "table", "hashes": compute_landmark_hashes(points)}
    if is_implausible_shape(points):
        return row | {"reason": NO_SHAPE_REASON}
    output = predict_from_landmarks(scorer, pd.Series([points])).iloc[0].to_dict()
    return row | output | {"points": points}


def stage_cohort(
    path: Path,
    options: CohortOptions,
    stager: Stager,
    *,
    hash_directories: tuple[Path, ...] = (),
    corrections: bool = True,
) -> tuple[Inspection, pd.DataFrame]:
    """Read a cohort and stage every case.

    It first prints which column fills each role, and then the problems that `cvm check` would.

    Args:
        path: The cohort's table or directory.
        options: The reference rater and the `--column` options.
        stager: The model.
        hash_directories: Directories that may list the hashes of the model's training films.
            The shipped list always applies, since every locator starts from the shipped one.
        corrections: Whether saved landmark corrections apply.

    Returns:
        The inspection, which is private, and one row per case, sorted by pseudonym. The columns are
        the pseudonyms `group`, `patient` and `device`; the reference stage `true`; `rater-N` if
        there are several raters; OUTPUT_COLUMNS or a refusal's `reason`; the (13, 2) `points`;
        the source of those `landmarks`; the film's `hashes`; and `learnt`, whether the model was
        trained on it. There is no age, sex or date, since all publishable output is computed
        from this table.

    Raises:
        InputError: If the cohort has an error, or no case has a reference stage.
    """
    training_hashes = read_hash_lists({SHIPPED_MODEL_DIRECTORY, *hash_directories})
    film_rows: dict[Path, dict[str, Any]] = {}

    def stage_film(film: Path, pixels: np.ndarray, fingerprint: np.ndarray) -> None:
        film_rows[film] = _build_film_row(stager.stage(pixels), fingerprint)

    inspection = inspect_cohort(
        path,
        rater=options.rater,
        columns=options.columns,
        progress=True,
        visit=stage_film,
        on_roles=lambda lines: print_lines(lines, sys.stdout),
    )
    print_report(inspection, csv="-")
    if errors := set(inspection.findings.errors):
        raise InputError(
            f"nothing was written, as the cohort has {format_count(len(errors), 'error')}"
        )
    if not any(inspection.stages):
        raise InputError(f"no case in {path} has a stage from the reference rater")

    def build_row(index: int) -> dict[str, Any]:
        image, film = inspection.cases[index].image, inspection.films[index]
        correction = inspection.corrections_by_key.get(film.key) if film and corrections else None
        if image is None or film is None:
            row = _build_landmark_row(stager.scorer, inspection.landmarks[index, : len(NAMES)])
        elif correction or image not in film_rows:
            fingerprint = np.frombuffer(bytes.fromhex(film.fingerprint), np.int8)
            row = _build_film_row(stage_corrected(stager, image, correction), fingerprint)
        else:
            row = film_rows[image]
        return row | {"learnt": is_listed(row["hashes"], training_hashes)}

    rows = list(map_films(build_row, range(len(inspection.cases))))
    columns = [*OUTPUT_COLUMNS, "reason", "points", "landmarks", "hashes", "learnt"]
    outputs = pd.DataFrame(rows, inspection.ids, columns)
    cohort = build_cohort(inspection)
    ratings = {} if cohort.ratings is None else cohort.ratings
    stages = pd.DataFrame({"true": cohort.cases["stage"], **ratings}).apply(format_stages)
    return inspection, cohort.cases[["group", "patient", "device"]].join([stages, outputs])
