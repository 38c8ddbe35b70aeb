"""The marks in the editor's list of films."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from cvmlib.clinic.corrections import (
    Correction,
    find_corrections_files,
    load_corrections,
)
from cvmlib.data.images import is_image
from cvmlib.data.outputs import lock_file, replace_file
from cvmlib.errors import InputError
from cvmlib.explore.collection import FilmCollection
from cvmlib.explore.correction_paths import CorrectionPaths, get_private_directory

MARKS = ("done", "corrected", "unsaved", "refused")


def _load_readable(path: Path) -> dict[str, Correction]:
    try:
        return load_corrections(path)
    except InputError:  # opening a film reports it
        return {}


class Progress:
    """The marks of a collection's films.

    "done" and "refused" are stored by path and contents, so another rater's copy starts unmarked.
    The others are derived from the corrections files.
    """

    def __init__(self, collection: FilmCollection) -> None:
        self.collection, self.path = collection, get_private_directory() / "progress.json"
        self._ids = {film: f"{key} {film.resolve()}" for film, key in collection.film_keys.items()}
        self._unsupported = {film for film in collection.films if not is_image(film)}

    def _load_stored(self) -> dict[str, list[str]]:
        try:
            return json.loads(self.path.read_bytes()) if self.path.exists() else {}
        except ValueError:
            raise InputError(f"{self.path} is damaged: move it, and mark the films again") from None

    def set_mark(self, mark: str, values: Mapping[Path, bool]) -> None:
        """Add `mark` to each film whose value is true, and remove it from the others given."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with lock_file(self.path):
            stored = self._load_stored()
            for film in values.keys() & self._ids.keys():
                marks = set(stored.pop(self._ids[film], ())) - {mark}
                if values[film]:
                    marks.add(mark)
                if marks:
                    stored[self._ids[film]] = sorted(marks)
            replace_file(self.path, json.dumps(stored).encode(), sync=False)

    def load_marks(self) -> dict[Path, list[str]]:
        """Return each film's marks, in the order of MARKS.

        Raises:
            InputError: If `progress.json` is damaged.
        """
        stored, load_file = self._load_stored(), cache(_load_readable)

        @cache
        def load_keys(paths: CorrectionPaths) -> tuple[set[str], set[str]]:
            saved = {key for path in paths.find_existing() for key in load_file(path)}
            return saved, set(load_file(paths.draft_path))

        marks = {}
        for film in self.collection.films:
            key = self.collection.film_keys.get(film)
            stored_marks = stored.get(self._ids.get(film, ""), ())
            saved, drafted = load_keys(self.collection.get_correction_paths(film))
            applies = {
                "done": "done" in stored_marks,
                "corrected": key in saved,
                "unsaved": key in drafted,
                "refused": "refused" in stored_marks or film in self._unsupported,
            }
            marks[film] = [mark for mark in MARKS if applies[mark]]
        return marks

    def find_unmatched_names(self) -> list[str]:
        """Return the film names of the corrections in the opened tree that apply to no film."""
        directory, film_keys = self.collection.directory, self.collection.film_keys
        if directory is None:
            return []
        names: list[str] = []
        for path in find_corrections_files(directory, film_keys):
            if path.is_relative_to(directory):
                is_root = path.parent == directory
                keys = {
                    key for film, key in film_keys.items() if is_root or path.parent in film.parents
                }
                names += [
                    entry.name for key, entry in _load_readable(path).items() if key not in keys
                ]
        return names
