"""From a table, an export or a directory to a list of cases. No film is decoded here."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from cvmlib.clinic import corrections, directories, supplements
from cvmlib.clinic.cases import Case, merge_cases
from cvmlib.clinic.cells import normalize_text, split_words
from cvmlib.clinic.exports import read_export
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.clinic.header import Sheet
from cvmlib.clinic.headings import ROLES
from cvmlib.clinic.names import FileIndex, FilmFinder, list_files
from cvmlib.clinic.options import CohortOptions
from cvmlib.clinic.roles import is_model_output
from cvmlib.clinic.sheets import TABLE_SUFFIXES, read_sheet
from cvmlib.clinic.stage_columns import names_program
from cvmlib.clinic.tables import CHECK_COLUMNS, read_rows
from cvmlib.data.images import find_images, is_image
from cvmlib.data.outputs import get_relative_path
from cvmlib.errors import InputError


def make_absolute(path: str | Path) -> Path:
    """Make a path absolute without resolving links: a linked table's films are beside the link."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def get_cohort_root(path: Path) -> Path:
    """Return the directory that a cohort's paths are relative to."""
    return path if path.is_dir() else path.parent


def _is_generated(sheet: Sheet) -> bool:
    """Return whether `cvm check` or `cvm stage` wrote the table."""
    has_pseudonyms = all(not row[0] or row[0].startswith("case-") for row in sheet.rows.values())
    return is_model_output(sheet) or (tuple(sheet.headings) == CHECK_COLUMNS and has_pseudonyms)


def _probe_tables(root: Path, options: CohortOptions) -> tuple[dict[Path, Sheet], dict[Path, str]]:
    """Return a directory's tables, and the cause for each that cannot be read."""
    sheets, errors = {}, {}
    for path in list_files(root, TABLE_SUFFIXES) or list_files(root, (".txt",)):
        is_table = path.suffix.lower() in TABLE_SUFFIXES  # a text file is more often a note
        try:
            sheet = read_sheet(path, options, Findings())
            if is_table or sheet.has_stages(options):
                sheets[path] = sheet
        except InputError as error:
            if is_table:
                errors[path] = str(error)
    return sheets, errors


def _read_table(path: Path, options: CohortOptions, findings: Findings) -> list[Case]:
    """Read a table as the cohort. Directories such as CS3 must agree with its first rater."""
    sheet = read_sheet(path, options, findings)
    cases = merge_cases(read_rows(sheet, options, findings, FilmFinder(path.parent)), findings)
    if findings.raters and not options.rater:
        rater = next(iter(findings.raters))
        staged = [case for case in cases if rater in case.stages]
        directories.read_directory_stages(path.parent, staged, rater, findings, explicit_only=True)
    return cases


def _read_directory(root: Path, options: CohortOptions, findings: Findings) -> list[Case]:
    """Read Aariz's layout, stage directories, the directory's one table, or else its films."""
    if any(root.glob("*/Cephalograms")) and any(root.glob("*/Annotations/CVM Stages")):
        return directories.read_aariz_layout(root, findings)
    films = find_images([root])
    sheets, errors = _probe_tables(root, options)
    landmark_tables = list(filter(supplements.is_landmark_table, sheets))
    generated = [path for path in sheets if _is_generated(sheets[path])]
    tables = [path for path in sheets if path not in landmark_tables + generated]
    staged = [path for path in tables if sheets[path].has_stages(options)]
    # Beside a table of stages, the directories 1, 2 and 3 are more likely patients than stages.
    find_names = partial(directories.find_stage_names, root=root, explicit_only=bool(staged))
    by_directory = any(map(find_names, films))
    if not by_directory:  # what our commands wrote counts only if nothing else does
        tables = staged or tables or landmark_tables or generated
    findings.files.update(errors, tables)
    for path, cause in errors.items():
        (findings.warn if tables or by_directory else findings.error)(path.name, cause)
    if unread := [path.name for path in sheets if path not in tables + landmark_tables]:
        findings.notes.append(f"tables not read: {format_names(unread)}")
    if tables and not by_directory:
        if len(tables) > 1:
            raise InputError(f"name the table to use: {format_names(path.name for path in tables)}")
        return _read_table(tables[0], options, findings)
    cases = directories.build_cases(root, films)
    for path in tables:
        earlier_raters = list(findings.raters)
        rows = read_rows(read_sheet(path, options, findings), options, findings)
        supplements.unify_raters(rows, earlier_raters, findings)
        supplements.attach_cases(rows, cases, path.name, findings)
    rater = next(iter(findings.raters)) if findings.raters and not options.rater else None
    directories.read_directory_stages(root, cases, rater, findings, explicit_only=not by_directory)
    return cases


def _read_export(path: Path, options: CohortOptions, findings: Findings) -> list[Case]:
    """Read an export as the cohort, with the films beside it."""
    cases = read_export(path, options, findings)
    if cases is None:
        raise InputError("this is no CVAT, Label Studio or CVnet file")
    films = FileIndex(find_images([path.parent]))
    for case in cases:
        matches = supplements.match_films(case, films)
        if len(matches) == 1:
            case.image = matches[0]
        elif matches:
            candidates = format_names(get_relative_path(match, path.parent) for match in matches)
            findings.error(case.location, f"it could be any of {candidates}")
        else:
            findings.warn(case.location, "its film is missing, so only its landmarks are used")
    return merge_cases(cases, findings)


def _select_reference(options: CohortOptions, findings: Findings) -> None:
    """Move the rater that the user named to the front of `findings.raters`, and note the order."""
    raters = list(findings.raters)
    names = format_names(map(repr, raters))
    if options.rater is not None:
        words = set(split_words(options.rater))
        named = [name for name in raters if normalize_text(name) == normalize_text(options.rater)]
        named = named or [name for name in raters if words <= set(split_words(name))]
        if len(named) == 1:
            findings.raters = dict.fromkeys(named + raters)
        else:
            findings.error("--rater", f"expected one of {names}, got {options.rater!r}")
    elif names_program(raters[0]) and "stage" not in options.columns:
        findings.error("--rater", f"the first rater seems to be a program: name one of {names}")
    first, *others = (f"rater-{n} {name!r}" for n, name in enumerate(findings.raters, 1))
    if others:
        findings.notes.append(f"the reference is {first}; also {format_names(others)}")


def list_cases(
    path: Path, rater: str | None, findings: Findings, columns: Mapping[str, str] | None = None
) -> list[Case]:
    """List a cohort's cases, with their landmarks as written.

    Args:
        path: The absolute path of a table, an export or a directory.
        rater: The reference rater; by default the first.
        findings: Receives the roles, the raters with the reference first, and every problem.
        columns: Headings by role, as in {"stage": "CVMI"}.

    Returns:
        The cases in the user's order; none if the cohort cannot be read at all.
    """
    cases: list[Case] = []
    options = CohortOptions(rater, columns or {})
    with findings.catch_errors(path.name):
        if not os.access(path, os.R_OK):
            raise InputError("there is no such table or directory, or it cannot be opened")
        if unknown := options.columns.keys() - set(ROLES):
            raise InputError(f"expected a role among {', '.join(ROLES)}; got {min(unknown)!r}")
        if path.is_dir():
            cases = _read_directory(path, options, findings)
        elif path.suffix.lower() in supplements.EXPORT_SUFFIXES:
            cases = _read_export(path, options, findings)
        elif is_image(path):
            raise InputError("this is one film: name a table of films and stages, or a directory")
        else:
            cases = _read_table(path, options, findings)
    if not cases:
        return []
    supplements.attach_landmark_files(get_cohort_root(path), cases, options, findings)
    if findings.raters:
        _select_reference(options, findings)
    for role in options.columns.keys() - findings.named_roles:
        findings.error(path.name, f"no column {options.columns[role]!r} can be read as the {role}")
    films = [case.image for case in cases if case.image]
    findings.files.update(corrections.find_corrections_files(get_cohort_root(path), films))
    return cases
