"""A run's results, read back together with its films."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import COLUMNS, NAMES
from cvmlib.data.cohort import Cohort
from cvmlib.errors import InputError
from cvmlib.regions.necks import Necks
from cvmlib.study.params import read_study_titles
from cvmlib.study.results import Results, list_results
from cvmlib.study.run import Run
from cvmlib.study.sources import load_sources


@dataclass(eq=False)
class RunFiles:
    """The result files of `run`. Each is read when it is first needed."""

    run: Run
    #: Why the run's films cannot be loaded; set by `cohorts`.
    cohort_error: str = field(default="", init=False)

    @cached_property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """The rows of each study that has any, indexed by case."""
        tables: dict[str, pd.DataFrame] = {}
        for results in list_results(self.run):  # the pipeline's come first
            if len(results.predictions):
                tables.setdefault(results.study, results.predictions.set_index("case"))
        return tables

    @cached_property
    def titles(self) -> dict[str, str]:
        """Each of those studies' title."""
        return {study: study for study in self.predictions} | read_study_titles()

    @cached_property
    def cohorts(self) -> dict[str, Cohort]:
        """The run's cohorts by name; none if their files are gone."""
        try:
            return {cohort.name: cohort for cohort in load_sources(self.run).parts.values()}
        except InputError as error:
            self.cohort_error = str(error)
            return {}

    def list_source_cohorts(self, cohort: str) -> list[str]:
        """Return the names of the cohorts that `cohort` was joined from, or else its own."""
        return (
            Results(next(iter(self.predictions)), self.run, cohort=cohort)
            .cases["cohort"]
            .unique()
            .tolist()
        )

    def get_main_rows(self, study: str, cohort: str) -> pd.DataFrame:
        """Return the out-of-fold predictions of the `main` variant of `study` on `cohort`."""
        return self.predictions[study].query("variant == 'main' and cohort == @cohort")

    def read_necks(self, cohort: str) -> Necks | None:
        """Return the necks that the region study located in `cohort`; None if it has none."""
        file = Results("region", self.run).directory / "landmarks.csv"
        if not file.exists():
            return None
        table = pd.concat(Necks.read(file, name).table for name in self.list_source_cohorts(cohort))
        return Necks(table[~table.index.duplicated()]) if len(table) else None

    def read_landmarks(self, study: str) -> dict[str, np.ndarray]:
        """Return the landmarks (13, 2) that the model of `study` predicted, by case, in pixels."""
        rows = Results(study, self.run).load("landmarks").reindex(columns=["case", *COLUMNS])
        points = rows[list(COLUMNS)].to_numpy(float).reshape(-1, len(NAMES), 2)
        return dict(zip(rows["case"], points, strict=True))

    def read_saliency(self, study: str) -> tuple[dict[str, np.ndarray], float]:
        """Read the Grad-CAM maps of `study`, which exist only where it was fitted.

        Returns:
            The maps by case, and the width over the height of the network's input.
        """
        file = Results(study, self.run).private_directory / "saliency.npz"
        if not file.exists():
            return {}, 1
        with np.load(file) as arrays:
            rows, columns = arrays["shape"].tolist()
            return dict(zip(arrays["cases"].tolist(), arrays["maps"], strict=True)), columns / rows
