"""Make the shipped weights: `python -m benchmarks.weights finder|landmarks|scorer`, in this order.

Each step replaces its file in cvmlib/weights. `python -m benchmarks.model_card` then scores them.
"""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from benchmarks.inputs import DATA
from cvmlib.data.cohort import Cohort
from cvmlib.data.grouping import group_duplicates
from cvmlib.data.public import read_aariz, read_aariz_crops, read_isbi
from cvmlib.models.shape_stager import ShapeStager
from cvmlib.regions.locator import FINDER_PATH, LANDMARK_NETWORK_PATH, Locator
from cvmlib.regions.necks import locate_films
from cvmlib.staging.stager import SHIPPED_MODEL_DIRECTORY, Stager, load_stager

#: The commit whose landmark network ours begins as. Its own region study trained it.
FIRST_RELEASE = "17ff314"

app = typer.Typer(help=__doc__)


def load_first_release() -> Stager:
    """The model that FIRST_RELEASE shipped, from the repository's history."""
    with tempfile.TemporaryDirectory() as directory:
        for name in (
            FINDER_PATH.name,
            LANDMARK_NETWORK_PATH.name,
            "appearance.onnx",
            "stager.json",
        ):
            command = ["git", "show", f"{FIRST_RELEASE}:./{name}"]
            Path(directory, name).write_bytes(
                subprocess.check_output(command, cwd=SHIPPED_MODEL_DIRECTORY)
            )
        return load_stager(directory)


@cache
def load_aariz() -> Cohort:
    """The Aariz films, with the `use` that the locator has for each patient.

    That is "test" (the official test split and its copies), "development" (every eighth of the
    others, on which the limits for refusal were set) or "training".
    """
    cohort = group_duplicates(read_aariz(DATA / "aariz"), skulls=True)
    groups = cohort.cases["group"]
    test = (cohort.cases["split"] == "test").groupby(groups).transform("any").to_numpy(bool)
    others = np.where(groups.factorize()[0] % 8 == 7, "development", "training")
    return Cohort(cohort.name, cohort.cases.assign(use=np.where(test, "test", others)))


@cache
def load_isbi() -> Cohort:
    """The ISBI films, grouped as a run groups them, so that the same quarter is held out."""
    return group_duplicates(read_isbi(DATA / "isbi2015"))


def load_finder_films() -> Cohort:
    """The ISBI films as the finder had them: ungrouped, so it saw three that a run holds out."""
    return read_isbi(DATA / "isbi2015")


def locate_cases(cohort: Cohort, locator: Locator) -> pd.DataFrame:
    """The cohort's cases, with the locator's `landmarks` and its `reason` for any refusal."""
    necks, _ = locate_films(Cohort(cohort.name, cohort.cases), locator)
    return cohort.cases.assign(landmarks=list(necks.points), reason=necks.table["reason"])


def _train(marked: Cohort, steps: list[int], finder_steps: int, learning_rate: float) -> Locator:
    from cvmlib.models.locator import train_locator

    crops = read_aariz_crops(DATA / "aariz-crops")
    training = train_locator(
        marked,
        load_aariz().select(load_aariz().cases["use"] == "training"),
        crops.select(crops.cases["split"] == "train"),
        steps=steps,
        finder_steps=finder_steps,
        start=load_first_release().locator,
        learning_rate=learning_rate,
    )
    return training.locators.popitem()[1]


@app.command("finder")
def train_finder() -> None:
    """Train the finder: about 25 minutes on one core."""
    FINDER_PATH.write_bytes(_train(load_finder_films(), [], 8000, 2e-3).finder)


@app.command("landmarks")
def train_landmarks() -> None:
    """Train the landmark network: about 20 minutes on one core."""
    LANDMARK_NETWORK_PATH.write_bytes(_train(load_isbi(), [4000], 0, 1e-3).landmarks)


@app.command("scorer")
def train_scorer() -> None:
    """Fit the scorer to all the Aariz films, as the shipped networks see them."""
    cases = locate_cases(load_aariz(), Locator())
    model = ShapeStager().fit(cases, cases["stage"])
    stager = model.to_stager(trained_on=f"{model.find_usable_cases(cases).sum()} Aariz films")
    (SHIPPED_MODEL_DIRECTORY / "stager.json").write_bytes(stager.get_files()["stager.json"])


if __name__ == "__main__":
    app()
