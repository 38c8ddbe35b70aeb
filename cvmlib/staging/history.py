"""Which earlier results a new one replaces. The stage table and the pages share these rules."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cvmlib.clinic.corrections import find_film_key
from cvmlib.data.film import Film
from cvmlib.data.outputs import get_relative_path

#: A run saves an output about this many times at most, since each save rewrites its whole record.
MAX_SAVE_COUNT = 200


@dataclass(frozen=True)
class FilmIdentity:
    """Where a film was, and what it held.

    Attributes:
        path: The absolute path, with links resolved.
        checksum: The SHA-256 of the file; empty if it is unknown.
        digest: The SHA-256 of the pixels, which survives an edit to the metadata; empty if they
            could not be decoded.
    """

    path: str
    checksum: str = ""
    digest: str = ""

    @classmethod
    def from_file(cls, path: Path, film: Film | None = None) -> Self:
        """Identify a file. `film` is its decoded contents, if it could be decoded."""
        digest = film.compute_digest() if film else ""
        return cls(os.path.realpath(path), find_film_key(path), digest)

    @classmethod
    def from_json(cls, value: list[str], directory: Path) -> Self:
        """Undo `to_json`."""
        relative_path, checksum, digest = value
        return cls(os.path.normpath(directory / relative_path), checksum, digest)

    def to_json(self, directory: Path) -> list[str]:
        """Return the form for a record in the resolved `directory`; the two may move together."""
        return [get_relative_path(Path(self.path), directory), self.checksum, self.digest]

    def has_same_contents(self, other: FilmIdentity) -> bool:
        """Return whether both are known to be the same film."""
        is_same_file = self.checksum != "" and self.checksum == other.checksum
        return is_same_file or (self.digest != "" and self.digest == other.digest)


@dataclass(eq=False)
class Entry[T]:
    """One film's result in an output.

    Attributes:
        film: The film.
        value: Its row or its page.
        is_refusal: Whether it holds no stage, so that any new result for its path may replace it.
    """

    film: FilmIdentity
    value: T
    is_refusal: bool


def find_replaced_entries[T](entries: Sequence[Entry[T]], film: FilmIdentity) -> list[Entry[T]]:
    """Return the earlier entries that a new result for `film` replaces.

    They are the film's own entry at this path or, failing that, at a path that no longer holds it;
    and any refusal of this path. Another copy keeps its entry, since its corrections may differ.
    """
    same_path = [entry for entry in entries if entry.film.path == film.path]
    same_film = [entry for entry in entries if entry.film.has_same_contents(film)]
    replaced = [entry for entry in same_path if entry in same_film or entry.is_refusal]
    if any(entry in same_film for entry in same_path):
        return replaced
    moved = [
        entry for entry in same_film if find_film_key(Path(entry.film.path)) != entry.film.checksum
    ]
    return replaced + moved[:1]


def is_unavailable[T](entries: Sequence[Entry[T]], film: FilmIdentity) -> bool:
    """Return whether a path that has an earlier stage is now missing or unreadable.

    That says nothing about the film, so the stage is kept and no refusal is stored.
    """
    if film.digest:
        return False
    stages = (entry for entry in entries if entry.film.path == film.path and not entry.is_refusal)
    return any(not entry.film.has_same_contents(film) for entry in stages)
