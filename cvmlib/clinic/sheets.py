"""Text tables and workbooks as rows of text."""

import csv
import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import python_calamine as calamine
from charset_normalizer import CharsetMatch, from_bytes

from cvmlib.clinic.columns import Column
from cvmlib.clinic.files import read_bytes
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.clinic.header import Rows, Sheet, find_header, format_rows, score_header
from cvmlib.clinic.options import CohortOptions
from cvmlib.clinic.stage_columns import has_stage_heading, names_cvm
from cvmlib.data.spreadsheet import unescape_cell
from cvmlib.errors import InputError

#: The last is not read. It is listed so that the user is told to convert it.
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
ZIP_SIGNATURE, OLE_SIGNATURE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
#: What spreadsheets save text in. A short table often fits several, and then the first is taken.
ENCODINGS = [
    *("utf_8", "utf_16", "cp1252", "cp1251", "cp1250", "cp1254", "cp1253", "cp1256"),
    *("gb18030", "cp932", "cp949"),
]
DELIMITERS = ",;\t|"
MAX_CELLS = 20_000_000
MAX_UNZIPPED_BYTES = 500_000_000
#: An XLSX formula that a program wrote and no spreadsheet computed. Cached empty text is "str".
UNCACHED_FORMULA = re.compile(rb'(?<!t="str")><f[^<]*</f>(<v ?/>|<v></v>)?</c>')


def format_cell(cell: object) -> str:
    """Return a cell as text. A whole number has no decimals, unless digits were lost from it."""
    if isinstance(cell, float) and cell.is_integer():
        cell = f"{cell:.0f}" if abs(cell) < 1e15 else f"{cell:E}"
    return unescape_cell(str(cell).strip().strip("\ufeff\u200b")).strip()


def number_rows(rows: Iterable[list[Any]]) -> Rows:
    """Return the filled rows as text, numbered from 1."""
    filled = ((number, row) for number, row in enumerate(rows, 1) if row.count("") < len(row))
    texts = {number: list(map(format_cell, row)) for number, row in filled}
    return {number: row for number, row in texts.items() if any(row)}


def _get_encoding(match: CharsetMatch) -> str:
    return min(match.could_be_from_charset, key=ENCODINGS.index)


def _rank_decoding(match: CharsetMatch) -> tuple[bool, float, float, int]:
    """Prefer Unicode, then the cleanest text."""
    name = _get_encoding(match)
    return name.startswith("utf"), -match.chaos, match.coherence, -ENCODINGS.index(name)


def decode_text(name: str, contents: bytes, findings: Findings) -> str:
    """Decode the file `name`, with a warning if its encoding had to be detected.

    Raises:
        InputError: The contents are not text.
    """
    matches = from_bytes(contents, cp_isolation=ENCODINGS, threshold=math.inf)
    if not matches:
        raise InputError("the file is neither text nor a workbook")
    best = max(matches, key=_rank_decoding)
    if not _get_encoding(best).startswith("utf"):
        advice = "if names look wrong or their films are not found, save it as 'CSV UTF-8'"
        findings.warn(name, f"it is not Unicode, and is read as {_get_encoding(best)}: {advice}")
    return str(best)


def _split_text(text: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        return list(reader)
    except csv.Error:
        raise InputError(f"the text near line {reader.line_num} is not a table") from None


def _read_text(name: str, text: str, options: CohortOptions, findings: Findings) -> Sheet | None:
    """Split a text table by the delimiter that gives the best header."""
    if sum(map(text.count, DELIMITERS + "\n")) > MAX_CELLS:
        raise InputError(f"the table has over {MAX_CELLS:,} cells")
    delimiters = [delimiter for delimiter in DELIMITERS if delimiter in text] or [","]
    rows = {delimiter: _split_text(text, delimiter) for delimiter in delimiters}
    found = {d: find_header(name, number_rows(rows[d]), options) for d in delimiters}
    sheets = {delimiter: sheet for delimiter, sheet in found.items() if sheet}
    if not sheets:
        return None
    delimiter = max(sheets, key=lambda d: score_header(sheets[d].headings, options))
    width = len(sheets[delimiter].headings)
    for number, row in sheets[delimiter].rows.items():
        location = f"{name} row {number}"
        if any(row[width:]):
            hint = f"put quotes round a value that holds {delimiter!r}"
            findings.error(location, f"it has more cells than the header's {width} ({hint})")
        unstripped_row = rows[delimiter][number - 1]
        further_lines = (line for cell in unstripped_row for line in cell.splitlines()[1:])
        if any(line.count(delimiter) >= max(width - 1, 1) for line in further_lines):
            findings.error(location, "a quote is left open, so the rows below are in one cell")
    return sheets[delimiter]


def _read_worksheets(contents: bytes) -> Iterator[tuple[str, Rows]]:
    """Yield each visible worksheet's title and rows. A cell merged downwards fills its rows."""
    workbook = calamine.load_workbook(io.BytesIO(contents))
    has_merges = b"META-INF/manifest.xml" not in contents  # calamine gives none for ODS
    for metadata in workbook.sheets_metadata:
        kind = metadata.typ, metadata.visible
        if kind != (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible):
            continue
        worksheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merges)
        if worksheet.end and math.prod(index + 1 for index in worksheet.end) > MAX_CELLS:
            raise InputError(f"the sheet {metadata.name!r} spans over {MAX_CELLS:,} cells")
        rows = worksheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in (has_merges and worksheet.merged_cell_ranges) or ():
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        yield metadata.name, number_rows(rows)


def _has_uncached_formulas(contents: bytes) -> bool:
    """Search a zipped workbook's XML, once its unzipped size is known to be within the limit."""
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise InputError(f"unzipped, the workbook has over {MAX_UNZIPPED_BYTES:,} bytes")
        names = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
        return any(UNCACHED_FORMULA.search(archive.read(name)) for name in names)


def _read_workbook(
    name: str, contents: bytes, options: CohortOptions, findings: Findings
) -> Sheet | None:
    """Return the first worksheet with stages or landmarks, or else the first with a header."""
    try:
        is_uncached = contents.startswith(ZIP_SIGNATURE) and _has_uncached_formulas(contents)
        worksheets = dict(_read_worksheets(contents))
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        cause = "the workbook has a password, is damaged or too large, or is no XLSX, XLS or ODS"
        raise InputError(f"{cause} ({error})") from None
    found = {title: find_header(name, rows, options) for title, rows in worksheets.items()}
    sheets = {title: sheet for title, sheet in found.items() if sheet and sheet.rows}
    if not sheets:
        return next(filter(None, found.values()), None)
    labelled = [title for title in sheets if sheets[title].has_labels(options)]
    title, *later_titles = labelled or list(sheets)
    if not any(map(names_cvm, [Column(title), *sheets[title].get_columns()])):
        for other in later_titles:
            if names_cvm(Column(other)) and has_stage_heading(Column(other)):
                raise InputError(f"the stages could be in sheet {title!r} or {other!r}: hide one")
    if others := [repr(other) for other in sheets if other != title]:
        findings.warn(name, f"only the sheet {title!r} is read, not {format_names(others)}")
    sheet = sheets[title]
    sheet.title += title
    sheet.legend = "".join(format_rows(worksheets[key].values()) for key in found if not found[key])
    sheet.has_uncached_formulas = is_uncached
    return sheet


def read_sheet(path: Path, options: CohortOptions, findings: Findings) -> Sheet:
    """Read the table in a text file or workbook, whose format is told by its contents.

    Args:
        path: The file.
        options: Its headings count as known when the header is searched for.
        findings: Receives the file's path, and problems with single rows.

    Raises:
        InputError: The file is unreadable, is over a size limit, or has no header.
    """
    findings.files.add(path)
    contents = read_bytes(path)
    if contents.startswith((ZIP_SIGNATURE, OLE_SIGNATURE)):
        sheet = _read_workbook(path.name, contents, options, findings)
    else:
        sheet = _read_text(path.name, decode_text(path.name, contents, findings), options, findings)
    if sheet is None:
        expected = "headings such as 'file' and 'stage', or --column file=HEADING"
        raise InputError(f"no header was found: expected {expected}")
    return sheet
