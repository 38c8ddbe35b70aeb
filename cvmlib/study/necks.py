"""The necks of a run's films: those that the `locate` stage published, or else located now."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import COLUMNS, NAMES
from cvmlib.data.cohort import Cohort
from cvmlib.data.images import read_film
from cvmlib.errors import InputError
from cvmlib.parallel import map_films
from cvmlib.regions.crops import CROP_SIDE, crop_films
from cvmlib.regions.locator import Locator
from cvmlib.regions.necks import ACF_BOX_COLUMNS, Necks, locate_films
from cvmlib.study.cases import build_case_table
from cvmlib.training.cache import Cache, show_progress

#: Films between two updates of the progress bar.
BATCH_SIZE = 64


def load_locator(directory: Path) -> Locator:
    """Load the locator in a region study's private directory, or else the shipped one."""
    return Locator.load(directory) if any(directory.glob("*.onnx")) else Locator()


def build_crop_task(cohort: Cohort, necks: Necks, region: str, side: int) -> partial:
    """Build the task that cuts each film's `region` as an array (films, side, side) of uint8."""
    images, negative = cohort.cases["image"].tolist(), necks.table["negative"].tolist()
    return partial(crop_films, images, necks.get_frames(region), negative, side)


def locate_cohort(cohort: Cohort, locator: Locator, cache: Cache) -> Necks:
    """Locate a cohort's necks, and store their crops in `cache` while each film is in memory.

    A synthetic cohort keeps its exact landmarks.
    """
    tables, crops = [], []
    with show_progress(len(cohort), f"locating {cohort.name}", "film") as progress:
        for start in range(0, len(cohort), BATCH_SIZE):
            batch = cohort.select(np.arange(len(cohort))[start : start + BATCH_SIZE])
            batch_necks, batch_crops = locate_films(batch, None if cohort.synthetic else locator)
            tables.append(batch_necks.table)
            crops.append(batch_crops)
            progress.update(len(batch))
    necks = Necks(pd.concat(tables))
    cache.store_value(build_crop_task(cohort, necks, "locator", CROP_SIDE), np.concatenate(crops))
    return necks


def read_necks(file: Path, cohort: Cohort) -> Necks | None:
    """Read a cohort's rows of landmarks.csv; None unless they match its films and points."""
    if not file.exists():
        return None
    necks = Necks.read(file, cohort.name)
    if not necks.table.index.equals(cohort.cases.index):
        return None
    given = cohort.landmarks[:, : len(NAMES)].reshape(len(cohort), -1)
    was_corrected = (abs(necks.table[list(COLUMNS)] - given) > 0.01).any(axis=None)
    return None if was_corrected else necks


def build_new_case(film: Path, region: str, directory: Path) -> pd.DataFrame:
    """Build a table of one case from a film outside the cohort, for any fitted model to read.

    Args:
        film: Its path.
        region: Which detector frames its neck: "locator" or "acf".
        directory: The private directory of the region study, which holds the detectors.

    Raises:
        InputError: If the locator refuses the film.
    """
    cohort = Cohort("new", pd.DataFrame({"image": [film.expanduser()]}, [film.name]))
    necks, crops = locate_films(cohort, load_locator(directory))
    if not necks.get_found_mask().all():
        raise InputError(f"{film}: {necks.table['reason'].iloc[0]}")
    if region == "acf":
        detector = pickle.loads((directory / "acf.pkl").read_bytes())
        necks.table[ACF_BOX_COLUMNS] = detector.predict(build_case_table(cohort, necks))
        crops = build_crop_task(cohort, necks, region, CROP_SIDE)()
    return build_case_table(cohort, necks, region).assign(crop=list(crops))


def predict_landmarks(cases: pd.DataFrame, locator: Locator) -> np.ndarray:
    """Give a locator's own points (cases, 13, 2), ignoring any given ones; NaN where it refuses."""
    necks = map_films(lambda image: locator.locate(read_film(image).pixels), cases["image"])
    return np.array([neck.points for neck in necks])
