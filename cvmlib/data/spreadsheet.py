"""The CSV that cvmlib writes, whose cells a spreadsheet shows as text and never evaluates."""

import codecs
import csv
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from cvmlib.data.file_types import SUFFIXES
from cvmlib.data.outputs import RECORD_NAME, Output, open_output, require_outside_publishable
from cvmlib.errors import InputError

FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
#: A CSV file with one of these suffixes would be opened as another format, and be called damaged.
NON_CSV_SUFFIXES = SUFFIXES | {
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers", ".tsv", ".sav", ".parquet"),
    *(".json", ".xml", ".html", ".htm", ".pdf", ".doc", ".docx", ".zip", ".gz"),
}

type Rows = Iterable[Iterable[object]]


def escape_cell(value: object) -> object:
    """Return `value`, behind an apostrophe if it could start a formula. Numbers are unchanged."""
    text = str(value)
    if isinstance(value, int | float) or NUMBER.fullmatch(text) or not FORMULA.match(text):
        return value
    return f"'{text}"


def unescape_cell(text: str) -> str:
    """Undo `escape_cell`, so that a table that cvmlib wrote can be read back."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def format_csv(rows: Rows) -> str:
    """Format rows as CSV with escaped cells.

    Args:
        rows: The cells of each row. None is an empty cell.

    Returns:
        The text, with no byte order mark. A file name's undecodable bytes are spelled as escapes.
    """
    stream = io.StringIO()
    for row in rows:
        cells = [escape_cell(cell) for cell in row]
        # Where the list separator is a semicolon, a spreadsheet also starts a cell after one.
        could_split = any(isinstance(cell, str) and re.search(r"[;\t\r]", cell) for cell in cells)
        csv.writer(
            stream, lineterminator="\n", quoting=csv.QUOTE_ALL if could_split else csv.QUOTE_MINIMAL
        ).writerow(cells)
    return stream.getvalue().encode(errors="backslashreplace").decode()


def encode_csv_text(text: str) -> bytes:
    """Encode a whole CSV file as UTF-8, with the byte order mark that Excel needs beyond ASCII."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def encode_csv(rows: Rows) -> bytes:
    """Return the contents of a CSV file of `rows`. See `format_csv` and `encode_csv_text`."""
    return encode_csv_text(format_csv(rows))


def is_stream(target: str) -> bool:
    """Return whether a `--csv` value is standard output ("-"), a pipe or a device."""
    path = Path(target).expanduser()
    return target == "-" or path.is_fifo() or path.is_char_device()


@contextmanager
def open_table_output(
    target: str, *, command: str, inputs: Sequence[Path] = ()
) -> Iterator[tuple[Output, str]]:
    """Lock the private CSV file that a `--csv` value names.

    Args:
        target: The path.
        command, inputs: As for `open_output`.

    Yields:
        The output, and the table's file name in it.

    Raises:
        InputError: The path has another format's suffix, lies in a publishable directory, is
            read-only, or holds anything but this command's unchanged table of these inputs.
    """
    path = Path(target).expanduser()
    if path.suffix.lower() in NON_CSV_SUFFIXES:
        raise InputError(f"{target}: the table is CSV, not {path.suffix}: name it {path.stem}.csv")
    require_outside_publishable(path)
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"{target} is not a writable file: choose another name")
    if path.is_symlink():
        path = path.resolve()
    record_path = path.with_name(f".{path.name}{RECORD_NAME}")
    with open_output(record_path, command=command, inputs=inputs) as output:
        output.check([path.name])
        yield output, path.name


@contextmanager
def open_table(
    target: str, *, command: str, inputs: Sequence[Path] = ()
) -> Iterator[Callable[[bytes], None]]:
    """Open what a `--csv` value names. See `open_table_output` for the arguments and errors.

    Yields:
        A function that takes the result of `encode_csv`. It replaces a file, and appends to a
        stream, which gets no byte order mark.
    """
    if not is_stream(target):
        with open_table_output(target, command=command, inputs=inputs) as (output, name):
            yield lambda contents: output.write({name: contents})
        return
    sys.stdout.flush()
    path = Path(target).expanduser()
    with nullcontext(sys.stdout.buffer) if target == "-" else path.open("wb") as stream:

        def send(contents: bytes) -> None:
            stream.write(contents.removeprefix(codecs.BOM_UTF8))
            stream.flush()

        yield send
