"""`cvm stage`: many films, each written out as soon as it is staged."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cvmlib.clinic.findings import Findings
from cvmlib.data.images import find_images
from cvmlib.data.outputs import RECORD_NAME, open_output, require_outside_publishable
from cvmlib.data.spreadsheet import encode_csv, is_stream, open_table, open_table_output
from cvmlib.errors import InputError, escape_unprintable
from cvmlib.parallel import map_films
from cvmlib.staging.corrected import SavedCorrections
from cvmlib.staging.history import FilmIdentity
from cvmlib.staging.result import HEADER, Staging
from cvmlib.staging.stage_table import StageTable
from cvmlib.staging.stager import load_stager

COMMAND = "cvm stage"
#: Seconds to wait for another run on the same pages, so that parallel runs of a few films queue.
PAGES_TIMEOUT = 60


def stage_films(
    paths: Sequence[Path],
    *,
    csv: str | None,
    report: Path | None,
    model: Path | None,
    corrections: Path | bool = True,
) -> int:
    """Stage every film under `paths`, and print a line for each.

    Args:
        paths: Films, and directories to search.
        csv: Where to write the stage table; "-" is standard output.
        report: The directory for the pages.
        model: A model directory; None for the shipped model.
        corrections: Whether to apply the corrections that are saved with the films, or a further
            file of them, which takes precedence.

    Returns:
        The exit status: 1 if any film was refused, else 0.

    Raises:
        InputError: There is no film, or the model, the corrections or an output cannot be used.
    """
    films, findings = find_images(paths, unread=True), Findings()
    if not films:
        raise InputError(f"there is no image in {', '.join(map(str, paths))}")
    directories = [path for path in paths if path.is_dir()]
    for directory in directories:
        if not any(directory in film.parents for film in films):
            findings.warnings.append(f"there is no image in {directory}")
    saved_corrections = SavedCorrections.load(
        films if corrections else [],
        findings,
        first=corrections if isinstance(corrections, Path) else None,
        directories=directories,
    )
    stager = load_stager(model)
    console = sys.stderr if csv == "-" else sys.stdout

    def stage_file(path: Path) -> tuple[Staging, FilmIdentity, np.ndarray | None]:
        result, film = saved_corrections.stage_file(stager, path)
        identity = FilmIdentity.from_file(path, film) if csv or report else FilmIdentity("")
        return result, identity, film.pixels if film and result.stage is None else None

    refused_count = 0
    with ExitStack() as stack:
        send = table = pages = None
        if report:
            require_outside_publishable(report)
        if csv and is_stream(csv):
            send = stack.enter_context(open_table(csv, command=COMMAND))
            send(encode_csv([HEADER]))
        elif csv:
            output, name = stack.enter_context(open_table_output(csv, command=COMMAND))
            table = StageTable(output, name, films)
            stack.callback(table.save)
        if report:
            from cvmlib.staging.pages import PageDirectory  # Jinja is slow to import

            opener = open_output(report / RECORD_NAME, command=COMMAND, timeout=PAGES_TIMEOUT)
            pages = PageDirectory(stack.enter_context(opener), paths, films)
            stack.callback(pages.save)

        results = map_films(stage_file, films)
        progress_bar = tqdm(results, total=len(films), unit="film", disable=None, leave=False)
        for result, identity, pixels in progress_bar:
            refused_count += result.stage is None
            line = f"{result.file}: {result}"
            if send:
                send(encode_csv([result.to_row()]))
            if table:
                table.add(result, identity)
            if pages and (page_path := pages.add(result, identity, pixels)):
                line += f" (its page is {page_path})"
            tqdm.write(escape_unprintable(line, console.encoding), console)

    messages = [f"warning: {text}" for text in findings.warnings]
    if len(films) > 1:
        messages.append(f"{len(films) - refused_count} staged, {refused_count} refused")
    if table and table.earlier_entries:
        kept_count = len(table.earlier_entries)
        messages.append(f"{csv} keeps the earlier rows that this run did not replace: {kept_count}")
    if report and pages and pages.index_name:
        messages.append(f"The least certain come first in {report / pages.index_name}")
    for message in messages:
        print(escape_unprintable(message, sys.stderr.encoding), file=sys.stderr)
    return int(refused_count > 0)
