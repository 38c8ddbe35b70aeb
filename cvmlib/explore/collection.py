"""The films that the editor has open."""

from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.clinic.cases import Case
from cvmlib.clinic.corrections import find_film_key
from cvmlib.clinic.films import summarize_film
from cvmlib.clinic.findings import Findings
from cvmlib.clinic.landmarks import resolve_landmarks
from cvmlib.clinic.layouts import get_cohort_root, list_cases, make_absolute
from cvmlib.data.images import find_images, is_image
from cvmlib.errors import InputError
from cvmlib.explore.correction_paths import CorrectionPaths, get_private_directory, is_public_data


class FilmCollection:
    """The films of a table, of a directory, or at one path.

    Args:
        source: The path to open. An empty string gives an empty collection.

    Attributes:
        films: Absolute paths, including files in formats that the reader refuses.
        root: The directory of the cohort's corrections file.
        directory: The opened directory, or the table's; None for a single film.

    Raises:
        InputError: If `source` does not exist or has no film.
    """

    def __init__(self, source: str | Path = "") -> None:
        self.films: list[Path] = []
        self.root = get_private_directory()
        self.directory: Path | None = None
        self._cases: dict[Path, Case] = {}
        if not source:
            return
        path = make_absolute(source)
        if not path.exists():
            raise InputError(f"there is no table, directory or film {path}")
        if path.is_dir() or not is_image(path):
            self.directory = get_cohort_root(path)
            cases = list_cases(path, None, Findings())
            self._cases = {case.image: case for case in cases if case.image}
        is_table = path.is_file() and self.directory
        self.films = sorted(self._cases) if is_table else find_images([path], unread=True)
        if not self.films:
            raise InputError(f"no film was found in {path.name}; `cvm check` gives the cause")
        if not is_public_data(path):
            self.root = get_cohort_root(path)

    @cached_property
    def film_keys(self) -> dict[Path, str]:
        """The SHA-256 of each film that can be read. Opening another reports its error."""
        keys = {film: find_film_key(film) for film in self.films}
        return {film: key for film, key in keys.items() if key}

    @cached_property
    def _copy_counts(self) -> Counter[str]:
        return Counter(self.film_keys.values())

    def get_correction_paths(self, film: Path | bytes) -> CorrectionPaths:
        """Return the corrections files of one of `films`, or of an upload's contents.

        Copies of one film may be different raters', so each is corrected in its own directory.
        """
        if isinstance(film, bytes):
            return CorrectionPaths(self.root, self.root)
        has_copies = self._copy_counts[self.film_keys.get(film, "")] > 1
        if has_copies and self.root != get_private_directory():
            return CorrectionPaths(film.parent, film.parent)
        return CorrectionPaths(self.root, film.parent)

    def _get_case(self, film: Path | bytes) -> Case | None:
        return self._cases.get(film) if isinstance(film, Path) else None

    def get_age(self, film: Path | bytes) -> float | None:
        """Return the patient's age in years, if the cohort's table gives it."""
        case = self._get_case(film)
        return case.age if case else None

    def read_landmarks(self, film: Path | bytes) -> np.ndarray:
        """Return a film's points (13, 2) from the cohort's landmark files, in pixels; else NaN."""
        case = self._get_case(film)
        if case and case.annotations and case.image:
            summary = summarize_film(case.image)
            if not isinstance(summary, str):
                return resolve_landmarks(case, summary, None, Findings())[: len(NAMES)]
        return np.full((len(NAMES), 2), np.nan)
