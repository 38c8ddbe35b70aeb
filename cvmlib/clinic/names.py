"""Finding the film that a table or an export refers to by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from cvmlib.clinic.findings import format_names
from cvmlib.data.file_types import SUFFIXES
from cvmlib.data.images import is_hidden, is_image, walk_files
from cvmlib.data.outputs import get_relative_path
from cvmlib.errors import InputError


def list_files(directory: Path, suffixes: tuple[str, ...] | None = None) -> list[Path]:
    """List the user's files directly in `directory`: all, or those with one of `suffixes`."""
    paths = (path for path in sorted(directory.glob("*")) if not is_hidden(path.name))
    return [
        path
        for path in paths
        if (not suffixes or path.suffix.lower() in suffixes) and path.is_file()
    ]


def normalize_name(name: str) -> str:
    """Remove a name's letter case, Unicode composition and kinds of space."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def normalize_id(name: str) -> str:
    """Also remove what spreadsheets and upload forms change: leading zeros and spaces."""
    integer = re.fullmatch(r"0*(\d+)(?:[.,]0)?", name)
    return integer[1] if integer else normalize_name(name).replace(" ", "_")


def remove_suffix(name: str) -> str:
    """Remove an image suffix. Other dots belong to the name."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    return stem if suffix.lower() in SUFFIXES else name


def parse_path(name: str) -> PurePosixPath:
    """Parse a path with Windows or POSIX separators."""
    return PurePosixPath(name.replace("\\", "/"))


class FileIndex:
    """Files by name, from the strictest spelling to the loosest."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path in paths:
            stem = remove_suffix(path.name)
            self.paths["name", normalize_name(path.name)].append(path)
            self.paths["stem", normalize_name(stem)].append(path)
            self.paths["id", normalize_id(stem)].append(path)
            self.paths["upload", re.sub(r"[^-\w.]", "", normalize_id(stem))].append(path)

    def find_tiers(self, name: str) -> list[list[Path]]:
        """Return the files that match `name` as a whole name, as a stem and as an id."""
        keys = ("name", normalize_name(name)), ("stem", normalize_name(name))
        return [self.paths.get(key, []) for key in (*keys, ("id", normalize_id(name)))]

    def find_closest(self, name: str) -> list[Path]:
        """Return the best matches for a path from another computer, even to a converted copy."""
        written = parse_path(name)
        stem = remove_suffix(written.name)
        tiers = self.find_tiers(written.name) + self.find_tiers(stem)
        matches = next(filter(None, tiers), self.paths.get(("upload", normalize_id(stem)), []))
        for depth, parent in enumerate(map(normalize_name, reversed(written.parent.parts)), 2):
            deeper = [path for path in matches if normalize_name(path.parts[-depth:][0]) == parent]
            matches = deeper or matches
        return matches


class FilmFinder:
    """Finds the films that a table in `directory` names."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._index_directory = cache(lambda path: FileIndex(sorted(path.glob("*"))))
        self._index_tree = cache(lambda: FileIndex(walk_files(directory)))

    def _find_tiers(self, written: PurePosixPath, directory: Path) -> Iterator[list[Path]]:
        """Yield the files so named in `directory`, then those in any matching subdirectory."""
        yield from self._index_directory(directory).find_tiers(written.name)
        tail = normalize_name(f"/{written.parent}") if written.parent.parts else ""
        for tier in self._index_tree().find_tiers(written.name):
            yield [film for film in tier if normalize_name(film.parent.as_posix()).endswith(tail)]

    def find_film(self, name: str) -> Path | None:
        """Return the file at a written path, or else the film so named; None if there is none.

        Raises:
            InputError: Several films match equally well.
        """
        written = parse_path(name.replace("\0", ""))
        path = Path(os.path.normpath(self.directory / written))
        if path.is_file():
            return path
        for tier in self._find_tiers(written, path.parent):
            films = [film for film in tier if film.is_file() and is_image(film)]
            if len(films) > 1:
                candidates = format_names(get_relative_path(film, self.directory) for film in films)
                raise InputError(f"{name!r} could be any of {candidates}: write its whole path")
            if films:
                return films[0]
        return None
