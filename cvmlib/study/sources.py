"""The cohorts of a run, by the part that each plays."""

import hashlib
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from cvmlib.anatomy.landmarks import CORNERS, NAMES, select_points
from cvmlib.clinic.cohort import list_cohort_files, read_cohort
from cvmlib.data import public
from cvmlib.data.cohort import Cohort
from cvmlib.data.grouping import group_duplicates
from cvmlib.data.phantom import phantom_cohort
from cvmlib.errors import InputError
from cvmlib.study import paths
from cvmlib.study.run import Run
from cvmlib.training.cache import Cache
from cvmlib.training.keys import PACKAGE, compute_key

#: The Aariz films that the published figures rest on.
PUBLISHED_FILMS = PACKAGE / "data/aariz-published.txt"
#: A landmark model trains on a user's points, given this many a film on this many patients.
MIN_POINTS, MIN_MARKED_PATIENTS = 10, 8


@dataclass(frozen=True)
class Sources:
    """A run's cohorts. A part is None where the run's data cannot play it.

    Attributes:
        films: Staged films: Aariz. The methods are compared on these.
        shapes: Staged landmarks, with or without films: CVM-900.
        marked: Films with known landmarks, staged or not: ISBI 2015.
        crops: Staged neck crops: the Aariz crops.
        digest: Of all that a fit can read: ids, stages, groups, columns, landmarks and films.
    """

    films: Cohort | None
    shapes: Cohort | None = None
    marked: Cohort | None = None
    crops: Cohort | None = None
    digest: str = ""

    @property
    def parts(self) -> dict[str, Cohort]:
        """The cohorts that the run has, by their part."""
        return {part: value for part, value in vars(self).items() if isinstance(value, Cohort)}


def draw_phantom_sources(count: int, directory: Path) -> Sources:
    """Draw four separate synthetic cohorts into `directory`. They ignore the run's seed."""
    return Sources(
        films=phantom_cohort(count, directory),
        shapes=phantom_cohort(2 * count, name="phantom-shapes"),
        marked=phantom_cohort(max(count // 4, 16), directory, name="phantom-marked"),
        crops=phantom_cohort(count // 2, directory, name="phantom-crops", close_up=True),
    )


def read_public_sources(data: Path, *, published: bool = True) -> Sources:
    """Read the public cohorts.

    Args:
        data: Their parent directory.
        published: Whether to keep only the Aariz films of the published figures.

    Raises:
        InputError: If the Aariz films are missing. The other cohorts are optional.
    """
    if not (data / "aariz").is_dir():
        raise InputError(
            f"the public data is not in {data}: get it with `./run.sh data`, or outside a clone "
            "with `python -m cvmlib.pipeline.launch data`"
        )
    films = public.read_aariz(data / "aariz")
    if published:
        expected = PUBLISHED_FILMS.read_text(encoding="utf-8").split()
        films = films.select(films.cases.index.isin(expected))
        if len(films) < len(expected):
            raise InputError(
                f"data/aariz holds {len(films)} of the {len(expected)} published films: remove it "
                "and fetch it again, or use what is there with `-S run.films=all`"
            )
    shapes = marked = crops = None
    if (data / "cvm900").is_dir():
        shapes = public.read_cvm900(data / "cvm900")
    if (data / "isbi2015").is_dir():
        marked = group_duplicates(public.read_isbi(data / "isbi2015"))
    if (data / "aariz-crops").is_dir():
        crops = public.read_aariz_crops(data / "aariz-crops")
        crops = crops.select(~crops.cases.index.isin(films.cases.index))
        crops = group_duplicates(crops) if len(crops) else None
    return Sources(group_duplicates(films, skulls=True), shapes, marked, crops)


def split_clinic_cohort(cohort: Cohort) -> Sources:
    """Sort a user's cases by what is known of each. A case may play several parts, under one id.

    Raises:
        InputError: If no case has a stage together with a film or landmarks.
    """
    has_stage = cohort.cases["stage"].notna().to_numpy()
    has_film = cohort.cases["image"].notna().to_numpy()
    has_corners = np.isfinite(select_points(cohort.landmarks, *CORNERS)).all(axis=(1, 2))
    point_counts = np.isfinite(select_points(cohort.landmarks, *NAMES)).all(axis=2).sum(axis=1)
    is_marked = has_film & (point_counts >= MIN_POINTS)
    is_marked &= cohort.cases["group"][is_marked].nunique() >= MIN_MARKED_PATIENTS

    def select_part(suffix: str, keep: np.ndarray) -> Cohort | None:
        return replace(cohort.select(keep), name=cohort.name + suffix) if keep.any() else None

    sources = Sources(
        films=select_part("", has_stage & has_film),
        shapes=select_part("-shapes", has_stage & has_corners),
        marked=select_part("-marked", is_marked),
    )
    if sources.films is None and sources.shapes is None:
        raise InputError("no case has a stage together with a film or the corners of C3 and C4")
    return sources


def _compute_digest(sources: Sources) -> str:
    digest = hashlib.sha256()
    for cohort in sources.parts.values():
        for table in (cohort.cases.drop(columns="image"), cohort.extra):
            digest.update(b"" if table is None else table.to_csv().encode(errors="replace"))
        digest.update(cohort.landmarks.round(2).tobytes())
        for image in cohort.cases["image"].dropna():
            digest.update(image.read_bytes())
    return digest.hexdigest()[:12]


def _read_sources(run: Run, input_files: list[Path]) -> Sources:
    """Read the cohorts. `input_files` is an argument only so that it enters the cache key."""
    print("Reading the cohorts, and looking for duplicate films.", file=sys.__stderr__)
    if run.cohort == "phantom":
        directory = run.cache / "phantoms" / compute_key(phantom_cohort)
        sources = draw_phantom_sources(run.phantoms, directory)
    elif run.cohort == "public":
        sources = read_public_sources(paths.ROOT / "data", published=run.films == "published")
    else:
        sources = split_clinic_cohort(read_cohort(run.cohort, rater=run.rater, columns=run.columns))
    return replace(sources, digest=_compute_digest(sources))


def list_input_files(run: Run) -> list[Path]:
    """List the files that the run's cohorts are read from."""
    if run.cohort == "phantom":
        return []
    if run.cohort == "public":
        return [*sorted(paths.ROOT.glob("data/**/*.*")), PUBLISHED_FILMS, public.ISBI_LANDMARKS]
    return [file for file in list_cohort_files(run.cohort, columns=run.columns) if file.exists()]


def load_sources(run: Run) -> Sources:
    """Load the run's cohorts, with patients and duplicate films grouped. The result is cached."""
    settings = run.model_dump(include={"name", "cohort", "films", "phantoms", "rater", "columns"})
    task = partial(_read_sources, Run(**settings), list_input_files(run))
    return Cache(run.cache).call_task(task)
