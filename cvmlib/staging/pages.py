"""The directory that `cvm stage --report` writes: a page for each film, and their index."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from cvmlib.anatomy.stages import STAGE_COLOURS
from cvmlib.data.outputs import Output, compute_checksum
from cvmlib.errors import escape_unprintable
from cvmlib.staging.history import (
    MAX_SAVE_COUNT,
    Entry,
    FilmIdentity,
    find_replaced_entries,
    is_unavailable,
)
from cvmlib.staging.result import Staging
from cvmlib.staging.sealed_pages import migrate_sealed_pages
from cvmlib.templating import render_template

INDEX_NAME = "index.html"


def _summarize(result: Staging) -> dict[str, Any]:
    """Return what the index says of a film."""
    return {
        "file": escape_unprintable(result.file),
        "stage": result.stage,
        "probability": result.probabilities.get(result.stage or "", -1),
        "range": result.range_text,
        "text": "; ".join(filter(None, [result.reason, result.meaning, result.median_note])),
        "note": result.note,
        "is_corrected": bool(result.corrected),
    }


class PageDirectory:
    """A directory of pages during one run.

    Its record maps each page's checksum to the page's film and summary. The index is built from the
    pages that are there, and is saved together with them.

    Args:
        output: The directory's output.
        inputs: The paths that the command was given.
        films: The paths that the run is to stage.

    Attributes:
        index_name: The index's file name; None while the directory has only ever had one page.

    Raises:
        InputError: The directory holds another command's output.
    """

    def __init__(self, output: Output, inputs: Sequence[Path], films: Sequence[Path]) -> None:
        if not output.is_same_source:
            output.check(output.recorded_names)
        self._output, self._directory = output, output.directory.resolve()
        self._save_interval = 1 + len(films) // MAX_SAVE_COUNT
        self._pending_files: dict[str, bytes | None] = {}
        self._earlier_entries: list[Entry[str]] = []
        self._summaries: dict[str, dict[str, Any]] = {}
        self.index_name: str | None = None

        for name, (film, summary) in migrate_sealed_pages(output, inputs, films).items():
            self._earlier_entries.append(Entry(film, name, is_refusal=False))
            self._summaries[name] = summary
        stored_pages, output.metadata = output.metadata, {}
        for name, page_checksum in output.checksums.items():
            if page_checksum not in stored_pages:
                self.index_name = name
                continue
            stored_film, summary = output.metadata[page_checksum] = stored_pages[page_checksum]
            film = FilmIdentity.from_json(stored_film, self._directory)
            self._earlier_entries.append(Entry(film, name, is_refusal=not summary["stage"]))
            self._summaries[name] = summary
        # Names are compared without case, as the directory may move to a disk that ignores it.
        self._used_names = {path.name.casefold() for path in output.directory.iterdir()}

    def _allocate_name(self, stem: str, replaced_names: Sequence[str], reserved: str = "") -> str:
        """Remove the replaced files, and return the first free `stem.html`, `stem-2.html`, ..."""
        self._pending_files |= dict.fromkeys(replaced_names)
        freed_names = {name.casefold(): name for name in replaced_names}
        self._used_names -= freed_names.keys()
        for number in itertools.count(1):
            name = f"{stem}.html" if number == 1 else f"{stem}-{number}.html"
            if name.casefold() not in self._used_names and name.casefold() != reserved:
                break
        self._used_names.add(name.casefold())
        return freed_names.get(name.casefold(), name)

    def add(self, result: Staging, film: FilmIdentity, pixels: np.ndarray | None) -> Path | None:
        """Add a film's page in place of its earlier one, and save the directory when that is due.

        Args:
            result, film: The film's result and identity.
            pixels: The film, if it could be decoded. A refused film's page shows it.

        Returns:
            The page's path if it is not named after the film, else None.
        """
        if is_unavailable(self._earlier_entries, film):
            return None
        path = Path(os.path.normpath(Path(result.file).absolute()))
        html = replace(result, file=str(path)).render_page(checksum=film.checksum, pixels=pixels)
        page = html.encode(errors="replace")
        stem = path.stem.encode(errors="replace")[:200].decode(errors="ignore")
        replaced_entries = find_replaced_entries(self._earlier_entries, film)
        for entry in replaced_entries:
            self._earlier_entries.remove(entry)
            del self._summaries[entry.value]
        name = self._allocate_name(stem, [entry.value for entry in replaced_entries], INDEX_NAME)
        self._pending_files[name] = page
        self._summaries[name] = _summarize(result)
        self._output.metadata[compute_checksum(page)] = (
            film.to_json(self._directory),
            self._summaries[name],
        )
        if len(self._pending_files) >= self._save_interval:
            self.save()
        return None if name == f"{stem}.html" else self._output.directory / name

    def save(self) -> None:
        """Write the pending pages, and an index that leads with the least certain films."""
        if self.index_name or len(self._summaries) > 1:
            rows = [summary | {"link": quote(name)} for name, summary in self._summaries.items()]
            rows.sort(key=lambda row: (row["probability"], row["link"]))
            html = render_template("staging/index.html", rows=rows, colours=STAGE_COLOURS)
            earlier_names = [self.index_name] if self.index_name else []
            self.index_name = self._allocate_name("index", earlier_names)
            self._pending_files[self.index_name] = html.encode(errors="replace")
        self._output.write(self._pending_files)
        self._pending_files = {}
