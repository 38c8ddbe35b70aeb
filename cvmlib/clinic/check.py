"""`cvm check`: how a cohort is understood, and every problem in it."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from cvmlib.clinic.findings import Findings
from cvmlib.clinic.inspection import Inspection, inspect_cohort
from cvmlib.clinic.layouts import list_cases, make_absolute
from cvmlib.clinic.tables import CHECK_COLUMNS
from cvmlib.data.outputs import get_relative_path
from cvmlib.data.spreadsheet import encode_csv, open_table
from cvmlib.errors import InputError, escape_unprintable

#: How many cases are shown when no table is asked for.
PREVIEW_ROW_COUNT = 10


def _build_table(inspection: Inspection, directory: Path) -> list[tuple[str, ...]]:
    """Return the header and a row for each case, with paths relative to `directory`."""
    rows: list[tuple[str, ...]] = [CHECK_COLUMNS]
    for case, pseudonym, stage in zip(
        inspection.cases, inspection.ids, inspection.stages, strict=True
    ):
        missing_film = "" if case.annotations else case.name
        image = get_relative_path(case.image, directory) if case.image else missing_film
        age = "" if case.age is None else f"{case.age:g}"
        stage_name = f"CS{stage}" if stage else ""
        rows.append((pseudonym, case.patient or "", image, stage_name, age, case.sex or ""))
    return rows


def _format_preview(rows: list[tuple[str, ...]]) -> Iterator[str]:
    """Yield the first rows, in aligned columns."""
    shown = rows[: PREVIEW_ROW_COUNT + 1]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        yield "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()
    if len(rows) > len(shown):
        yield f"and {len(rows) - len(shown)} more; --csv FILE writes them all"


def _format_summary(inspection: Inspection) -> Iterator[str]:
    """Yield the counts of cases with each kind of data, and with each stage."""
    cases, stages = inspection.cases, Counter(inspection.stages)
    counts = {
        "a readable film": sum(film is not None for film in inspection.films),
        "a stage": len(cases) - stages[None],
        "landmarks": int((~np.isnan(inspection.landmarks)).any(axis=(1, 2)).sum()),
        "corrections": sum(map(bool, inspection.corrected)),
        "a patient id": sum(case.patient is not None for case in cases),
        "an age": sum(case.age is not None for case in cases),
        "a sex": sum(case.sex is not None for case in cases),
    }
    details = ", ".join(f"{count} with {kind}" for kind, count in counts.items() if count)
    yield f"{format_count(len(cases), 'case')}: {details or 'none usable'}"
    yield "  ".join(f"CS{stage}: {stages[stage]}" for stage in range(1, 7))


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, in the plural unless it is 1."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _sort_problems(problems: list[str]) -> list[str]:
    """Return the distinct problems, by file and then by row number."""

    def pad_location(problem: str) -> str:
        return re.sub(r"\d+", lambda match: match[0].zfill(9), problem.partition(": ")[0])

    return sorted(dict.fromkeys(problems), key=pad_location)


def print_lines(lines: Iterable[str], stream: TextIO) -> None:
    """Print lines that may quote terminal escapes, or letters that the console lacks."""
    for line in lines:
        print(escape_unprintable(line, stream.encoding), file=stream)
    stream.flush()


def print_report(inspection: Inspection, csv: str | None) -> None:
    """Print a cohort's counts, and then its problems to standard error.

    Args:
        inspection: The cohort.
        csv: The value of `--csv`. With None the first cases are printed too, and with "-"
            everything goes to standard error.
    """
    if inspection.cases:
        preview = (
            ["", *_format_preview(_build_table(inspection, inspection.root))] if csv is None else []
        )
        print_lines(
            [*preview, "", *_format_summary(inspection), ""],
            sys.stderr if csv == "-" else sys.stdout,
        )
    errors, warnings = map(
        _sort_problems, (inspection.findings.errors, inspection.findings.warnings)
    )
    problems = [f"error: {text}" for text in errors] + [f"warning: {text}" for text in warnings]
    total = f"{format_count(len(errors), 'error')}, {format_count(len(warnings), 'warning')}"
    print_lines([*problems, total], sys.stderr)


def describe_roles(
    path: str | Path, *, rater: str | None = None, columns: Mapping[str, str] | None = None
) -> list[str]:
    """Return the lines that say which column fills each role, and which rater is the reference.

    The arguments are those of `check_cohort`. No film is decoded, and no problem is reported.
    """
    findings = Findings()
    list_cases(make_absolute(path), rater, findings, columns)
    return findings.notes


def check_cohort(
    path: str | Path,
    *,
    csv: str | None = None,
    rater: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> int:
    """Run `cvm check`: print the roles, then the cases and every problem.

    Args:
        path: A table, an export or a directory.
        csv: A file for the table of cases, or "-" for standard output.
        rater: The reference rater; by default the first.
        columns: Headings by role, as in {"stage": "CVMI"}.

    Returns:
        The exit status: 1 if there is an error, else 0.
    """
    open_output = partial(open_table, command="cvm check", inputs=[make_absolute(path)])
    print_roles = partial(print_lines, stream=sys.stderr if csv == "-" else sys.stdout)
    try:
        with nullcontext() if csv is None else open_output(csv) as write:
            inspection = inspect_cohort(
                path, rater=rater, columns=columns, progress=True, on_roles=print_roles
            )
            if csv and write and inspection.cases:
                directory = inspection.root if csv == "-" else make_absolute(csv).parent
                write(encode_csv(_build_table(inspection, directory)))
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        print_lines([f"error: {error}"], sys.stderr)
        return 1
    print_report(inspection, csv)
    return 1 if inspection.findings.errors else 0
