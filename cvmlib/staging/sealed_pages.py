"""Migration of the pages that were written before a page directory had a record.

Such a page ends in a seal: the checksum of its source and its body. A film page's source is the
checksum of the film's file, and an index's is the list of the command's paths.
"""

import html
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from cvmlib.data.outputs import Output, compute_checksum, find_backup_path
from cvmlib.staging.history import FilmIdentity

SEAL = re.compile(rb"<!-- cvmlib ([0-9a-f]{64}) -->\n\Z")
MAX_PAGE_BYTES = 10**7


def _find_text(pattern: str, page: str) -> str:
    match = re.search(pattern, page)
    return html.unescape(match[1]) if match else ""


def _parse_summary(page: str) -> dict[str, Any]:
    """Return what the index says of a film, read from its page."""
    directory = _find_text(r'<span class="small">in (.*)', page)
    stage = _find_text(r"<h1>(CS\d)</h1>", page)
    percentage = _find_text(rf'(?s)<text y="14">{stage}</text>.*?(\d+)%', page)
    reason = _find_text(r"Why:</b> (.*)\.</p>", page)
    return {
        "file": str(Path(directory, _find_text(r"<p><b>(.*)</b> <span", page))),
        "stage": stage or None,
        "probability": int(percentage) / 100 if percentage else -1,
        "range": _find_text(r"Plausible range: <b>(.*?)</b>", page),
        "text": reason or _find_text(r"<p><b>(.*)\.</b></p>", page),
        "note": _find_text(r'<p class="note">(.*)\.</p>', page),
        "is_corrected": "A user placed" in page,
    }


def migrate_sealed_pages(
    output: Output, inputs: Sequence[Path], films: Sequence[Path]
) -> dict[str, tuple[FilmIdentity, dict[str, Any]]]:
    """Add the sealed pages that this run shows to be unchanged to the output's record.

    A sealed index of other paths cannot be verified, and would be outdated, so it is renamed.

    Args:
        output: The directory's output.
        inputs: The paths that the command was given.
        films: The paths that the run is to stage.

    Returns:
        The film and the summary of each other sealed page, by name. These are never replaced.
    """

    @cache
    def get_films_by_prefix() -> dict[str, list[FilmIdentity]]:
        films_by_prefix: dict[str, list[FilmIdentity]] = {}
        for film in map(FilmIdentity.from_file, films):
            films_by_prefix.setdefault(film.checksum[:8], []).append(film)
        return films_by_prefix

    unverified_pages = {}
    for path in sorted(output.directory.glob("*.html")):
        if path.name in output.checksums or not path.is_file():
            continue
        contents = path.read_bytes() if path.stat().st_size <= MAX_PAGE_BYTES else b""
        if not (seal := SEAL.search(contents)):
            continue
        body = contents[: seal.start()]
        page = body.decode(errors="replace")
        if "<title>CVM stage: " in page:
            summary = _parse_summary(page)
            prefix = _find_text(r"\(file checksum (\w{8})\)", page)
            film = FilmIdentity(os.path.realpath(summary["file"]))
            if prefix and (copies := get_films_by_prefix().get(prefix)):
                film = next((copy for copy in copies if copy.path == film.path), copies[0])
            if compute_checksum(film.checksum.encode() + body) == seal[1].decode():
                output.checksums[path.name] = compute_checksum(contents)
                stored_film = film.to_json(output.directory.resolve())
                output.metadata[compute_checksum(contents)] = stored_film, summary
            else:
                unverified_pages[path.name] = FilmIdentity(film.path), summary
        elif re.fullmatch(r"index(-\d+)?", path.stem):
            source = ascii(sorted(set(map(os.path.realpath, inputs))))
            if compute_checksum(source.encode() + body) == seal[1].decode():
                output.checksums[path.name] = compute_checksum(contents)
            else:
                backup_path = path.rename(find_backup_path(path))
                print(f"The earlier {path} is kept as {backup_path.name}", file=sys.stderr)
    return unverified_pages
