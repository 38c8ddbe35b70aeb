"""The table of cases that an estimator reads, and the part of it that a report reads."""

from pathlib import Path

import pandas as pd

from cvmlib.anatomy.landmarks import COLUMNS, NAMES, add_midpoints
from cvmlib.data.cohort import Cohort
from cvmlib.data.folds import assign_folds
from cvmlib.evaluation.files import read_csv, write_csv
from cvmlib.regions.necks import Necks
from cvmlib.study.run import Run
from cvmlib.study.sources import Sources


def build_case_table(
    cohort: Cohort, necks: Necks | None = None, region: str = "locator"
) -> pd.DataFrame:
    """Build a table with a row a case.

    Args:
        cohort: The cases.
        necks: Where each film's neck is; None for a cohort of landmarks.
        region: Which detector gives the `frame`.

    Returns:
        The cohort's columns; `landmarks` (19, 2); in `given` those that came with the cohort; and
        the `reason` for a refusal, which is empty for a usable case.
    """
    cases = cohort.cases.assign(cohort=cohort.name, reason="", given=list(cohort.landmarks))
    points = cohort.landmarks.copy()
    if necks is not None:
        points[:, : len(NAMES)] = necks.table[list(COLUMNS)].to_numpy().reshape(len(points), -1, 2)
        cases = cases.assign(**necks.table[["reason", "negative", "mirrored", "width"]])
        cases["turns"], cases["frame"] = necks.turns, necks.get_frames(region)
        cases.loc[necks.get_found_mask(region), "reason"] = ""
    return cases.assign(landmarks=list(add_midpoints(points)))


def get_folds(run: Run, sources: Sources, part: str) -> list[int] | None:
    """Get each case's fold, the same in every study. Marked films need no stage, and have none."""
    if part == "marked":
        return None
    return assign_folds(sources.parts[part], folds=run.folds, seed=run.seed).tolist()


def write_cases(run: Run, sources: Sources, directory: Path, private_directory: Path) -> None:
    """Write cases.csv, which reports score against, and digest.txt. Sexes are kept private."""
    tables = {
        cohort.name: cohort.cases.assign(fold=get_folds(run, sources, part))
        for part, cohort in sources.parts.items()
    }
    cases = pd.concat(tables, names=["cohort"])
    write_csv(cases[["group", "fold", "stage", "device"]].reset_index(), directory / "cases.csv")
    write_csv(cases["sex"].reset_index(), private_directory / "sexes.csv")
    (directory / "digest.txt").write_text(sources.digest + "\n", encoding="utf-8")


def read_cases(directory: Path, private_directory: Path | None, cohort: str | None) -> pd.DataFrame:
    """Read what `write_cases` wrote.

    Args:
        directory: Holds cases.csv.
        private_directory: Holds sexes.csv; None leaves the sexes out.
        cohort: A cohort's name. One that a study joined from others gets the rows of all.

    Returns:
        `cohort`, `group`, `fold`, `stage`, `device` and perhaps `sex`, indexed by case.
    """
    cases = read_csv(directory / "cases.csv")
    if private_directory and (private_directory / "sexes.csv").exists():
        cases = cases.merge(read_csv(private_directory / "sexes.csv"), "left")
    rows = cases[cases["cohort"] == cohort]
    return (rows if len(rows) else cases.drop_duplicates("case")).set_index("case")
