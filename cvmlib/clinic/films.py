"""Opening each film of a cohort once, and keeping only what the cohort needs of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cvmlib.clinic.corrections import film_key
from cvmlib.data.duplicates import compute_fingerprint
from cvmlib.data.film import Size
from cvmlib.data.images import open_film, read_film
from cvmlib.errors import InputError
from cvmlib.parallel import map_films

#: Is given each film's path, pixels and fingerprint, on any thread, to save a second decoding.
type Visitor = Callable[[Path, np.ndarray, np.ndarray], None]


@dataclass(frozen=True)
class FilmSummary:
    """What a cohort needs of a film, in a few kilobytes.

    Attributes:
        key: The SHA-256 of the file.
        digest: The SHA-256 of the pixels, which is the same in every lossless form.
        size, viewer_size, mm_per_pixel, orientation, resampled_from: As in `Film`.
        fingerprint: The duplicate finder's int8 fingerprint, in hexadecimal.
    """

    key: str
    digest: str
    size: Size
    viewer_size: Size
    mm_per_pixel: float | None
    orientation: int
    resampled_from: Size | None
    fingerprint: str


def summarize_film(path: Path, visit: Visitor | None = None) -> FilmSummary | str:
    """Decode a film and pass it to `visit`; return its summary, or why it cannot be read."""
    try:
        with open_film(path) as stream:
            contents = stream.read()
        film = read_film(contents)
    except InputError as error:
        return str(error)
    if film.pixels.min() == film.pixels.max():
        return "the image is blank"
    film_fingerprint = compute_fingerprint(film.pixels)
    if visit:
        visit(path, film.pixels, film_fingerprint)
    return FilmSummary(
        film_key(contents),
        film.compute_digest(),
        film.size,
        film.viewer_size,
        film.mm_per_pixel,
        film.orientation,
        film.resampled_from,
        film_fingerprint.tobytes().hex(),
    )


def summarize_films(
    paths: Sequence[Path], *, progress: bool, visit: Visitor | None = None
) -> dict[Path, FilmSummary | str]:
    """Return each film's summary, or why it cannot be read. A few are in memory at a time.

    Args:
        paths: The films.
        progress: Whether to show a progress bar, if standard error is a terminal.
        visit: Is called with each readable film.
    """
    results = map_films(partial(summarize_film, visit=visit), paths)
    disable = None if progress else True  # None: shown on a terminal only
    bar = tqdm(results, "Reading films", len(paths), leave=False, disable=disable, unit="film")
    return dict(zip(paths, bar, strict=True))
