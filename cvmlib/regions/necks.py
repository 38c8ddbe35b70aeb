"""The located necks of a cohort, as the table that the studies read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import COLUMNS, NAMES, is_facing_left
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.data.cohort import Cohort
from cvmlib.data.images import read_film
from cvmlib.parallel import map_films
from cvmlib.regions.crops import CROP_SIDE, crop_square
from cvmlib.regions.frames import Frame
from cvmlib.regions.locator import IMPLAUSIBLE_SHAPE, Locator, Neck

ACF_BOX_COLUMNS = ["acf_x", "acf_y", "acf_height"]


@dataclass(frozen=True, eq=False)
class Necks:
    """One row a film, in the cohort's order.

    The columns are `reason` (why the locator refused the film, else empty), `negative`, `mirrored`,
    the film's `width`, `source` (model-labelled, or given with the cohort), the landmarks `C2p_x`
    to `C4la_y`, and the centre and height of the ACF detector's box.
    """

    table: pd.DataFrame

    @classmethod
    def read(cls, path: Path, cohort: str) -> Self:
        """Read the rows of the cohort named `cohort` from the landmarks.csv at `path`."""
        table = pd.read_csv(path, dtype={"case": str, "reason": str}, index_col="case")
        return cls(table[table["cohort"] == cohort].drop(columns="cohort").fillna({"reason": ""}))

    @property
    def points(self) -> np.ndarray:
        """Landmarks (films, 13, 2) in film pixels; NaN where the film was refused."""
        points = self.table[list(COLUMNS)].to_numpy(float).reshape(-1, len(NAMES), 2)
        return np.where(self.get_found_mask()[:, None, None], points, np.nan)

    @property
    def turns(self) -> list[int]:
        """The anticlockwise quarter turns that make each film upright; 0 if it was refused."""
        axes = np.array([Frame.from_landmarks(points).down for points in self.points])
        return (np.nan_to_num(np.angle(axes / 1j) / (np.pi / 2)).round().astype(int) % 4).tolist()

    def get_found_mask(self, region: str = "locator") -> np.ndarray:
        """Return whether the detector `region`, "locator" or "acf", found each film's neck."""
        if region == "acf":
            return self.table.reindex(columns=ACF_BOX_COLUMNS).notna().all(axis=1).to_numpy()
        return (self.table["reason"] == "").to_numpy()

    def get_frames(self, region: str = "locator") -> list[Frame | None]:
        """Return each film's frame by the detector `region`, "locator" or "acf"; None if missed."""
        if region == "acf":
            boxes = self.table.reindex(columns=[*ACF_BOX_COLUMNS, "mirrored"]).itertuples(
                index=False
            )
            frames = [
                Frame(complex(x, y), 1j * height).reorient(turns, bool(mirrored))
                for (x, y, height, mirrored), turns in zip(boxes, self.turns, strict=True)
            ]
        else:
            frames = [Frame.from_landmarks(points) for points in self.points]
        rows = zip(frames, self.get_found_mask(region), strict=True)
        return [frame if is_found else None for frame, is_found in rows]


def _create_row(neck: Neck, given: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """Return a film's row and points. The `given` points override the locator's."""
    points = np.where(np.isnan(given), neck.points, given).round(2)
    is_complete, is_given = np.isfinite(points).all(), np.isfinite(given).all(axis=1)
    incomplete_source = "partly given" if is_given.any() else "model-labelled"
    row = {
        "reason": IMPLAUSIBLE_SHAPE * bool(is_implausible_shape(points))
        if is_complete
        else neck.reason,
        "negative": bool(neck.negative),
        "mirrored": bool(is_facing_left(points) if is_complete else neck.mirrored),
        "source": "given" if is_given.all() else incomplete_source,
    }
    return row, points


def locate_films(cohort: Cohort, locator: Locator | None) -> tuple[Necks, np.ndarray]:
    """Locate and crop the necks of a cohort, reading each film once.

    Args:
        cohort: Cases that all have a film. Their own landmarks override the locator's.
        locator: The networks, or None to use only the cohort's landmarks.

    Returns:
        The necks, and their square uint8 crops (films, 256, 256), which are black if refused.

    Raises:
        InputError: A film cannot be read.
    """

    def locate(image: Path, given: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
        pixels = read_film(image).pixels
        neck = locator.locate(pixels) if locator else Neck()
        row, points = _create_row(neck, given[: len(NAMES)])
        frame = None if row["reason"] else Frame.from_landmarks(points)
        row |= {"width": pixels.shape[1], **dict(zip(COLUMNS, points.flat, strict=True))}
        return row, crop_square(pixels, frame, row["negative"], CROP_SIDE)

    rows, crops = zip(*map_films(locate, cohort.cases["image"], cohort.landmarks), strict=True)
    return Necks(pd.DataFrame(list(rows), cohort.cases.index)), np.stack(crops)
