"""Staging with a user's landmarks in place of the model's."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.clinic.corrections import Correction, find_stale_corrections, load_film_corrections
from cvmlib.clinic.findings import Findings
from cvmlib.data.film import Film
from cvmlib.data.images import Source
from cvmlib.regions.locator import Neck
from cvmlib.staging.result import Staging
from cvmlib.staging.stager import Stager

IMPOSSIBLE_REASON = "the corrected landmarks form an impossible shape: check them in the editor"
SIZE_REASON = (
    "its corrections were made on a picture of another size: remove them, and mark it again"
)
STALE_REASON = (
    "its correction in {path} was saved for a file with other contents: open the film in the "
    "landmark editor to import the points, remove that entry, or give --no-corrections"
)


def apply_user_points(
    stager: Stager, staged: Staging, pixels: np.ndarray, placed: Mapping[str, tuple[float, float]]
) -> Staging:
    """Change the model's result for a film by the points that a user placed.

    Args:
        stager: The model.
        staged: Its result for the film.
        pixels: The film's `Film.pixels`.
        placed: The user's x and y on `pixels`, by landmark name.

    Returns:
        The new result. A film that the model refuses gets a stage only if all 13 points are placed.
    """
    names = tuple(name for name in NAMES if name in placed)
    if not names or (staged.stage is None and names != NAMES):
        return replace(staged, corrected=names)
    points = np.array([placed.get(*pair) for pair in zip(NAMES, staged.neck.points, strict=True)])
    if is_implausible_shape(points):
        return Staging(staged.file, reason=IMPOSSIBLE_REASON, corrected=names)
    if names == NAMES:  # they may lie far from the model's crop
        result = stager.stage_neck(staged.file, pixels, Neck(points, negative=staged.neck.negative))
        result = replace(result, patient_age=staged.patient_age, grid_sizes=staged.grid_sizes)
    else:
        result = stager.restage(staged, points)
    return replace(result, corrected=names, overruled=staged.cause)


def _read_and_stage(
    stager: Stager, source: Source, correction: Correction | None
) -> tuple[Staging, Film | None]:
    result, film = stager.read_and_stage(source)
    if film is None or correction is None or not correction.corrected():
        return result, film
    if (correction.width, correction.height) not in (film.size, film.viewer_size):
        return Staging(result.file, reason=SIZE_REASON), film
    user_points = correction.rescale(film.size).corrected()
    return apply_user_points(stager, result, film.pixels, user_points), film


def stage_corrected(stager: Stager, source: Source, correction: Correction | None) -> Staging:
    """Stage a film with a given correction.

    Args:
        stager: The model.
        source: The film, as `read_film` takes it.
        correction: Its correction, or None.

    Returns:
        The result, whose `corrected` names the user's points.
    """
    return _read_and_stage(stager, source, correction)[0]


@dataclass(frozen=True)
class SavedCorrections:
    """The corrections that are saved with some films.

    Attributes:
        by_film: The correction of each film that has one.
        stale_by_film: The corrections file and key of each film whose correction no longer matches.
    """

    by_film: dict[Path, Correction]
    stale_by_film: dict[Path, tuple[Path, str]]

    @classmethod
    def load(
        cls,
        films: Sequence[Path],
        findings: Findings,
        *,
        first: Path | None = None,
        directories: Sequence[Path] = (),
    ) -> Self:
        """Load them. See `corrections.load_film_corrections` for the arguments and errors."""
        by_film = load_film_corrections(films, findings, first=first, directories=directories)
        return cls(by_film, find_stale_corrections(films, first=first))

    def stage_file(self, stager: Stager, path: Path) -> tuple[Staging, Film | None]:
        """Stage one of the films, or refuse it if its correction is stale.

        Returns:
            The result, and the decoded film unless it is unreadable.
        """
        result, film = _read_and_stage(stager, path, self.by_film.get(path))
        if film and path in self.stale_by_film:
            corrections_path, _ = self.stale_by_film[path]
            result = Staging(str(path), reason=STALE_REASON.format(path=corrections_path))
        return result, film


def stage_source(stager: Stager, source: Source, *, use_corrections: bool = True) -> Staging:
    """Stage one film as `cvm stage` does.

    Args:
        stager: The model.
        source: The film, as `read_film` takes it.
        use_corrections: Whether a film that is given by its path takes its saved corrections.

    Raises:
        InputError: One of its corrections files is damaged.
    """
    if not (use_corrections and isinstance(source, str | os.PathLike)):
        return stager.stage(source)
    path = Path(source)
    result, _ = SavedCorrections.load([path], Findings()).stage_file(stager, path)
    return replace(result, file=os.fspath(source))
