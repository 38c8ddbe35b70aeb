"""The table that `cvm stage --csv` writes: this run's rows, and then the earlier ones that stay."""

import csv
import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from cvmlib.anatomy.landmarks import COLUMNS
from cvmlib.data.images import read_film
from cvmlib.data.outputs import Output, compute_checksum
from cvmlib.data.spreadsheet import encode_csv_text, format_csv, unescape_cell
from cvmlib.errors import InputError
from cvmlib.staging.history import (
    MAX_SAVE_COUNT,
    Entry,
    FilmIdentity,
    find_replaced_entries,
    is_unavailable,
)
from cvmlib.staging.result import HEADER, Staging


def _parse_rows(text: str) -> list[dict[str, str]]:
    rows = csv.DictReader(io.StringIO(text, newline=""), HEADER)
    return [{heading: unescape_cell(cell) for heading, cell in row.items()} for row in rows]


def _has_same_landmarks(line: str, result: Staging) -> bool:
    """Return whether a row has 3 landmarks within 2 pixels of those of `result`."""
    if result.stage is None:
        return False
    [row] = _parse_rows(line)
    stored_points = np.reshape([float(row[column]) for column in COLUMNS], (-1, 2))
    distances = np.linalg.norm(stored_points - list(result.landmarks.values()), axis=1)
    return int(np.count_nonzero(distances <= 2)) >= 3


class StageTable:
    """A stage table during one run. Its record maps each row's checksum to the row's film.

    Args:
        output, name: From `open_table_output`.
        films: The paths that the run is to stage.

    Attributes:
        earlier_entries: The earlier rows that the run has not replaced so far.

    Raises:
        InputError: The table holds the stages of other films.
    """

    def __init__(self, output: Output, name: str, films: Sequence[Path]) -> None:
        self._output, self._path = output, output.directory / name
        self._directory = output.directory.resolve()
        self._save_interval = 1 + len(films) // MAX_SAVE_COUNT
        self._new_lines: list[str] = []
        self.earlier_entries: list[Entry[str]] = []
        stored_films, output.metadata = output.metadata, {}
        text = self._path.read_bytes().decode("utf-8-sig") if name in output.checksums else ""
        for row in _parse_rows(text)[1:]:
            line = format_csv([row.values()])
            if stored_film := stored_films.get(compute_checksum(line.encode())):
                film = FilmIdentity.from_json(stored_film, self._directory)
            else:  # a record of version 1 identifies no film
                film = FilmIdentity(os.path.realpath(row["file"]))
            self._record_film(line, film)
            self.earlier_entries.append(Entry(film, line, is_refusal=not row["stage"]))
        self._check_films(films)

    def _record_film(self, line: str, film: FilmIdentity) -> None:
        self._output.metadata[compute_checksum(line.encode())] = film.to_json(self._directory)

    def _create_conflict_error(self, detail: str) -> InputError:
        return InputError(
            f"{self._path} holds the stages of other films ({detail}): give --csv another name"
        )

    def _check_films(self, paths: Sequence[Path]) -> None:
        """Stop before any work if the table is another batch's, even one with the same names."""
        staged_films = [entry.film for entry in self.earlier_entries if not entry.is_refusal]
        if not staged_films:
            return
        new_films = {film.path: film for film in map(FilmIdentity.from_file, paths)}
        checksums = {film.checksum for film in new_films.values()}
        names = {Path(path).name for path in new_films}
        has_shared_film = False
        for film in staged_films:
            if not film.checksum:  # `add` compares its landmarks
                has_shared_film |= Path(film.path).name in names
            elif film.checksum in checksums:
                has_shared_film = True
            elif film.path in new_films:
                has_shared_film = True
                digest = film.digest
                with suppress(InputError):  # an unreadable file leaves the row as it is
                    digest = read_film(film.path).compute_digest()
                if digest != film.digest:
                    raise self._create_conflict_error(f"{film.path} is now another picture")
        if not has_shared_film:
            raise self._create_conflict_error("none of them is among these")

    def _identify_row(self, result: Staging, film: FilmIdentity) -> None:
        """Find a film's row by its landmarks, where a record of version 1 identified no film."""
        unidentified = [entry for entry in self.earlier_entries if not entry.film.checksum]
        candidates = [entry for entry in unidentified if entry.film.path == film.path]
        if not candidates:  # the row's path was relative to another working directory
            name = os.sep + Path(film.path).name
            namesakes = [entry for entry in unidentified if entry.film.path.endswith(name)]
            candidates = [entry for entry in namesakes if not Path(entry.film.path).exists()]
        for entry in candidates:
            if entry.is_refusal or _has_same_landmarks(entry.value, result):
                entry.film = film
                return
            if entry.film.path == film.path and film.digest:
                raise self._create_conflict_error(f"{film.path} now gives other landmarks")

    def add(self, result: Staging, film: FilmIdentity) -> None:
        """Add a film's row in place of its earlier one, and save the table when that is due."""
        self._identify_row(result, film)
        if is_unavailable(self.earlier_entries, film):
            return
        line = format_csv([result.to_row()])
        self._record_film(line, film)
        self._new_lines.append(line)
        for entry in find_replaced_entries(self.earlier_entries, film):
            self.earlier_entries.remove(entry)
        if len(self._new_lines) % self._save_interval == 0:
            self.save()

    def save(self) -> None:
        """Write the table, unless the run has added nothing to it."""
        if self._new_lines:
            earlier_lines = [entry.value for entry in self.earlier_entries]
            text = "".join([format_csv([HEADER]), *self._new_lines, *earlier_lines])
            self._output.write({self._path.name: encode_csv_text(text)})
