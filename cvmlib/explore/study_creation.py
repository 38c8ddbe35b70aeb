"""Creating a reader study: its films, and advice from a model that was not trained on them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cvmlib.anatomy.stages import STAGES
from cvmlib.clinic.cohort import list_cohort_files, read_cohort
from cvmlib.clinic.layouts import make_absolute
from cvmlib.data.cohort import Cohort
from cvmlib.data.images import read_film
from cvmlib.data.outputs import replace_file, update_directory
from cvmlib.errors import InputError
from cvmlib.explore.correction_paths import is_public_data
from cvmlib.explore.gallery import crop_neck
from cvmlib.explore.reader_study import Item, Plan, ReaderStudy, get_study_directory
from cvmlib.explore.run_files import RunFiles
from cvmlib.explore.tool import encode_png
from cvmlib.parallel import map_films
from cvmlib.regions.frames import Frame
from cvmlib.staging.stager import Stager, load_stager
from cvmlib.study.params import read_study_titles
from cvmlib.study.run import Run

#: The side of a study's square images, in pixels.
IMAGE_SIZE = 560


class Prediction(NamedTuple):
    """A model's output for one film. The defaults describe a refused film."""

    frame: Frame | None = None
    is_negative: bool = False
    stage: Any = None
    confidence: float = 0


def sample_cases(cases: pd.DataFrame, film_count: int, seed: int) -> pd.DataFrame:
    """Sample one film per patient, spread as evenly over the stages as `cases` allows.

    Args:
        cases: A cohort's table, with the columns `stage`, `image` and `group`.
        film_count: The maximum number of films.
        seed: The random seed.

    Returns:
        The sampled rows, sorted by case.
    """
    cases = cases.dropna(subset=["stage", "image"])
    cases = cases.sample(frac=1, random_state=seed).drop_duplicates("group")
    rank_in_stage = cases.groupby("stage").cumcount().to_numpy()
    return cases.iloc[np.argsort(rank_in_stage, kind="stable")[:film_count]].sort_index()


def _create_study(
    name: str, cohort: Cohort, predict: Callable[[str], Prediction], film_count: int, **design: Any
) -> ReaderStudy:
    directory = get_study_directory(name)
    if (directory / "plan.json").exists():  # it is written last
        raise InputError(f"there is already a study named {name}")
    cases = sample_cases(cohort.cases, max(film_count, 0), design.get("seed", 0))
    if cases.empty:
        raise InputError("a reader study needs films with reference stages")
    images = {}

    def create_item(index: int, case: str, film: Path, stage: int) -> Item:
        frame, is_negative, advice, confidence = predict(case)
        pixels = read_film(film).pixels
        image = crop_neck(~pixels if is_negative else pixels, frame, IMAGE_SIZE)
        images[f"{index}.png"] = encode_png(image)
        reference: Any = STAGES[stage - 1]
        return Item(case=case, true=reference, advice=advice, confidence=confidence)

    items = map_films(create_item, range(len(cases)), cases.index, cases["image"], cases["stage"])
    plan = Plan(items=list(items), synthetic=cohort.synthetic, **design)
    update_directory(directory, images)
    replace_file(directory / "plan.json", plan.model_dump_json(indent=1).encode())
    return ReaderStudy(name)


def create_study_from_cohort(
    name: str,
    path: str | Path,
    *,
    film_count: int = 60,
    stager: Stager | None = None,
    columns: dict[str, str] | None = None,
    **design: Any,
) -> ReaderStudy:
    """Create a study of a user's films.

    Args:
        name: The new study's name.
        path: The cohort's table or directory.
        film_count: The maximum number of films.
        stager: The model that gives the advice; by default the shipped one.
        columns: Table headings by role, as for `--column`.
        design: Fields of Plan: `seed`, `rounds` and `washout_days`.

    Returns:
        The stored study.

    Raises:
        InputError: If the name is taken, or the cohort is unreadable, unstaged or public.
    """
    if any(map(is_public_data, [make_absolute(path), *list_cohort_files(path, columns=columns)])):
        raise InputError("the shipped model was trained on these films: choose a run of them")
    cohort, model = read_cohort(path, columns=columns), stager or load_stager()

    def predict(case: str) -> Prediction:
        result = model.stage(cohort.cases.at[case, "image"])
        if result.stage is None:
            return Prediction()
        frame, confidence = (
            Frame.from_landmarks(result.neck.points),
            result.probabilities[result.stage],
        )
        return Prediction(frame, result.neck.negative, result.stage, confidence)

    source = f"the shape stager fitted on {model.scorer.trained_on or 'other films'}"
    return _create_study(name, cohort, predict, film_count, source=source, **design)


def create_study_from_run(
    name: str, run: Run, *, film_count: int = 60, **design: Any
) -> ReaderStudy:
    """Create a study of a run's films, with the out-of-fold advice of its last six-stage method.

    Args:
        name: The new study's name.
        run: The run.
        film_count: The maximum number of films.
        design: Fields of Plan: `seed`, `rounds` and `washout_days`.

    Returns:
        The stored study.

    Raises:
        InputError: If the name is taken, or the run has no films or six-stage predictions.
    """
    files = RunFiles(run)
    if not files.cohorts:
        raise InputError(files.cohort_error)
    cohort = next(iter(files.cohorts.values()))
    necks = files.read_necks(cohort.name)
    tables = {method: files.get_main_rows(method, cohort.name) for method in files.predictions}
    methods = [method for method, rows in tables.items() if rows["true"].isin(STAGES).any()]
    methods = [method for method in methods if method in read_study_titles()] or methods
    if not methods or necks is None:
        raise InputError(f"the run {run.name} has no six-stage predictions on films")
    rows, frames = (
        tables[methods[-1]],
        dict(zip(necks.table.index, necks.get_frames(), strict=True)),
    )

    def predict(case: str) -> Prediction:
        stage = rows.at[case, "predicted"]
        advice = () if pd.isna(stage) else (stage, rows.at[case, stage])
        return Prediction(frames[case], necks.table.at[case, "negative"], *advice)

    scored = cohort.select(cohort.cases.index.isin(rows.index.intersection(necks.table.index)))
    source = f"{files.titles[methods[-1]]}, out of fold in the run {run.name}"
    return _create_study(name, scored, predict, film_count, source=source, **design)
