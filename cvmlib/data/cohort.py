"""The cohort type that every source is read into."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import NAMES, NAMES_19

#: Every cohort has these columns; a value that its source lacks is missing (NA).
COLUMNS = {
    "patient": "string",
    "image": "object",  # a Path
    "stage": "Int64",  # 1 to 6
    "age": "float64",  # years
    "sex": "string",  # F or M
    "device": "string",
    "split": "string",  # the source's own train, valid or test
    "fold": "Int64",  # the source's own fold, from 0
    "group": "string",  # cases of one patient or one film share it, and never cross a fold
    "mm_per_pixel": "float64",  # only where it is calibrated
}


@dataclass(frozen=True, eq=False)
class Cohort:
    """Cases with their stages, films and landmarks.

    Attributes:
        name: The source's name.
        cases: One row per case, indexed by a publishable id. Absent COLUMNS are added as NA, and a
            case without a group is its own group.
        landmarks: (cases, 19, 2) in film pixels, NaN where unknown. 13 points are padded to 19.
        ratings: Stages with one column per rater, if there are several raters.
        synthetic: Whether the cases are generated.
        extra: A user's uninterpreted columns, indexed like `cases`. They are private.

    Raises:
        ValueError: An id is repeated, a stage is not 1 to 6, or `landmarks` has another shape.
    """

    name: str
    cases: pd.DataFrame
    landmarks: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 2)))
    ratings: pd.DataFrame | None = None
    synthetic: bool = False
    extra: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        if not self.cases.index.is_unique:
            duplicated_ids = self.cases.index[self.cases.index.duplicated()]
            raise ValueError(f"case ids must be unique, got {duplicated_ids[0]!r} twice")
        extra_columns = [column for column in self.cases if column not in COLUMNS]
        cases = (
            self.cases.reindex(columns=[*COLUMNS, *extra_columns])
            .astype(COLUMNS)
            .rename_axis("case")
        )
        cases["group"] = cases["group"].fillna(cases.index.to_series().astype("string"))
        if not cases["stage"].dropna().between(1, 6).all():
            raise ValueError(f"expected stages 1 to 6, got {sorted(set(cases['stage'].dropna()))}")
        points = np.full((len(cases), len(NAMES_19), 2), np.nan)
        if self.landmarks.size:
            if self.landmarks.shape not in {(len(cases), len(NAMES), 2), points.shape}:
                shape = f"({len(cases)}, 13 or 19, 2)"
                raise ValueError(f"landmarks must have shape {shape}, got {self.landmarks.shape}")
            points[:, : self.landmarks.shape[1]] = self.landmarks
        object.__setattr__(self, "cases", cases)
        object.__setattr__(self, "landmarks", points)

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def stages(self) -> np.ndarray:
        """The stages as integers 1 to 6, (cases,)."""
        return self.cases["stage"].to_numpy(dtype=int)

    def select(self, selection: np.ndarray | pd.Series) -> Self:
        """Select cases.

        Args:
            selection: A boolean mask, or row indices.

        Returns:
            A cohort of those cases, with their landmarks, ratings and extra columns.
        """
        rows = np.arange(len(self))[np.asarray(selection)]
        return replace(
            self,
            cases=self.cases.iloc[rows],
            landmarks=self.landmarks[rows],
            ratings=None if self.ratings is None else self.ratings.iloc[rows],
            extra=None if self.extra is None else self.extra.iloc[rows],
        )

    def _repr_html_(self) -> str:
        counts = self.cases["stage"].value_counts().sort_index().rename(lambda n: f"CS{n}")
        label = f"{self.name} (synthetic)" if self.synthetic else self.name
        return pd.DataFrame([{"cases": len(self), **counts}], index=[label]).to_html()
