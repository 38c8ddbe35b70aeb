"""A sheet's rows as cases."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import filterfalse

from cvmlib.clinic import cells
from cvmlib.clinic.ages import parse_age
from cvmlib.clinic.cases import Annotation, Case
from cvmlib.clinic.columns import Column
from cvmlib.clinic.demographics import add_months, read_dates, share_patient_values
from cvmlib.clinic.findings import Findings
from cvmlib.clinic.header import KEY_ROLES, Sheet
from cvmlib.clinic.headings import (
    SYNONYMS,
    is_in_pixels,
    match_coordinate,
    match_heading,
    match_landmark,
)
from cvmlib.clinic.names import FilmFinder
from cvmlib.clinic.options import CohortOptions
from cvmlib.clinic.roles import Roles, assign_roles
from cvmlib.clinic.stage_columns import names_program
from cvmlib.clinic.stages import StageParser
from cvmlib.errors import InputError

#: The columns that `cvm check --csv` writes.
CHECK_COLUMNS = ("case", "patient", "image", "stage", "age", "sex")
MISSING_FILM = "the film {!r} is missing (paths are relative to the table)"
SUMMARY_LABELS = {"total", "totals", "grand total", "sum", "mean", "average", "median"}


def _add_units(sheet: Sheet, units: list[str]) -> None:
    """Append each unit to its heading where an age is not in years, or a coordinate in pixels."""
    for index, (heading, unit) in enumerate(zip(sheet.headings, units, strict=False)):
        match = match_heading(heading)
        is_age = match is not None and match.role == "age"
        changes_age = is_age and cells.has_word(unit, f"{SYNONYMS['months']}|days?")
        if changes_age or (match_coordinate(heading) and not is_in_pixels(unit)):
            sheet.headings[index] = f"{heading} {unit}"


def _drop_summary_rows(sheet: Sheet, findings: Findings) -> None:
    """Remove each row that holds a total, units or dashes, or repeats the header."""
    is_summary = False
    for number, row in list(sheet.rows.items()):
        label = cells.normalize_text(next(filter(None, row))).rstrip(":")
        # Unless it follows a summary, "SD" is a patient's initials.
        is_summary = label in SUMMARY_LABELS or (is_summary and label == "sd")
        is_units = all(cells.is_blank(cell) or re.fullmatch(r"[(\[]\D*[)\]]", cell) for cell in row)
        if is_units:
            _add_units(sheet, row)
        if is_summary or is_units or row[: len(sheet.headings)] == sheet.headings:
            findings.warn(f"{sheet.name} row {number}", "a summary or second header is skipped")
            del sheet.rows[number]


def _parse_column[T](
    column: Column | None, parse: Callable[[str], T], cases: list[Case], findings: Findings
) -> Iterator[tuple[int, T]]:
    """Yield the row index and value of each filled cell, and report those that cannot be parsed."""
    if column is None:
        return
    for row, cell in enumerate(column.cells):
        try:
            if not cells.is_blank(cell):
                yield row, parse(cell)
        except InputError as error:
            findings.error(cases[row].location, f"in column {column.name!r}, {error}")
            cases[row].has_error = True


def _read_stages(sheet: Sheet, roles: Roles, cases: list[Case], findings: Findings) -> None:
    """Give each case its stages, by the column's name or by the row's cell in a rater column."""
    for column in roles.stages:
        raters = [column.name] * len(cases)
        if "rater" in roles.fields and len(roles.stages) == 1:
            names, row_raters = [case.name for case in cases], roles.fields["rater"].cells
            # People who divide the films between them make up one set of stages.
            is_divided = len(set(zip(names, row_raters, strict=True))) == len(set(names))
            if not is_divided or any(map(names_program, set(row_raters))):
                raters = row_raters
        findings.raters.update(dict.fromkeys(raters))
        parser = StageParser(column.heading, column.cells)
        if parser.warning:
            findings.warn(f"{sheet.name}, column {column.name!r}", parser.warning)
        for row, stage in _parse_column(column, parser.parse, cases, findings):
            cases[row].stages[raters[row]] = stage


def _read_landmarks(sheet: Sheet, roles: Roles, row: int, case: Case, findings: Findings) -> None:
    """Give a case its landmarks, from a column for each coordinate or from landmark, x and y."""
    coordinates = roles.coordinates
    pairs = {name: (coordinates[name, "x"], coordinates[name, "y"]) for name, _ in coordinates}
    if "landmark" in roles.fields:
        text = roles.fields["landmark"].cells[row]
        if landmark := match_landmark(text):
            pairs[landmark] = roles.fields["x"], roles.fields["y"]
        else:
            findings.warn(sheet.name, f"the landmark {text!r} is unknown and is not read")
    texts = {name: (x.cells[row], y.cells[row]) for name, (x, y) in pairs.items()}
    points, error_count = {}, len(findings.errors)
    for name, (x_text, y_text) in texts.items():
        if not (cells.is_blank(x_text) and cells.is_blank(y_text)):
            with findings.catch_errors(f"{case.location}, {name}"):
                points[name] = cells.parse_number(x_text), cells.parse_number(y_text)
    if any(max(point) > 100 for point in points.values()):
        for name in points:
            for text in filter(re.compile(r"[1-9][.,]\d{3}").fullmatch, texts[name]):
                cause = f"{text!r} could be thousands or a fraction: remove thousands separators"
                findings.error(f"{case.location}, {name}", cause)
    case.has_error |= len(findings.errors) > error_count
    if points:
        headings = (column.heading for name in points for column in pairs[name])
        non_pixel_heading = next(filterfalse(is_in_pixels, headings), "")
        case.annotations = [Annotation(case.location, points, None, non_pixel_heading)]


def _read_fields(roles: Roles, cases: list[Case], findings: Findings) -> None:
    """Give each case its ids, age, sex, device and scale."""
    fields = roles.fields
    age_heading = fields["age"].heading if "age" in fields else ""
    parsers: dict[str, tuple[str, Callable[[str], object]]] = {
        "file": ("name", cells.parse_id),
        "case": ("case_id", cells.parse_id),
        "patient": ("patient", cells.parse_id),
        "age": ("age", partial(parse_age, heading=age_heading)),
        "sex": ("sex", cells.parse_sex),
        "device": ("device", str),
        "scale": ("mm_per_pixel", cells.parse_pixel_size),
    }
    for role, (attribute, parse) in parsers.items():
        for row, value in _parse_column(fields.get(role), parse, cases, findings):
            setattr(cases[row], attribute, value)
    for row, months in _parse_column(fields.get("months"), cells.parse_number, cases, findings):
        with findings.catch_errors(f"{cases[row].location}, column {fields['months'].name!r}"):
            cases[row].age = add_months(years, months) if (years := cases[row].age) else None
    share_patient_values(cases, fields, findings)
    read_dates(cases, fields, findings)


def _find_films(
    sheet: Sheet, roles: Roles, cases: list[Case], finder: FilmFinder, findings: Findings
) -> None:
    """Give each case its film, unless the table has landmarks and no films."""
    named = [case for case in cases if not cells.is_blank(case.name)]
    errors = {}
    for case in named:
        try:
            case.image = finder.find_film(case.name)
        except InputError as error:
            errors[case] = str(error)
    found_count = sum(case.image is not None for case in named) + len(errors)
    # Ids count as file names only if most are; "1" is too easily the name of some image.
    has_films = found_count > 0 if "file" in roles.fields else 2 * found_count > len(named)
    has_landmarks = any(case.annotations for case in cases)
    if has_films or (found_count and not has_landmarks):
        for case in named:
            if case.image is None:
                findings.error(case.location, errors.get(case, MISSING_FILM.format(case.name)))
                case.has_error = True
        return
    if "file" in roles.fields and named:  # another file may still give the landmarks
        findings.warn(sheet.name, "none of its films is there, so only landmarks can be used")
    for case in cases:
        case.image = None
        if has_landmarks and roles.fields.keys().isdisjoint({"file", "case", "landmark", "rater"}):
            case.name = ""  # a patient may have several rows


def read_rows(
    sheet: Sheet, options: CohortOptions, findings: Findings, finder: FilmFinder | None = None
) -> list[Case]:
    """Make a case of each row.

    Args:
        sheet: The table. Its summary rows are removed.
        options: The user's own headings by role.
        findings: Receives the roles, the raters and every problem.
        finder: Finds each row's film. Without it no case has an `image`.
    """
    _drop_summary_rows(sheet, findings)
    error_count = len(findings.errors)
    roles = assign_roles(sheet, options, findings)
    has_error = len(findings.errors) > error_count
    key = next((roles.fields[role] for role in KEY_ROLES if role in roles.fields), None)
    cases = []
    for row, number in enumerate(sheet.rows):
        name = key.cells[row] if key else ""
        case = Case(f"{sheet.name} row {number}", name, has_error=has_error)
        case.extra = {column.name: column.cells[row] for column in roles.extras}
        _read_landmarks(sheet, roles, row, case, findings)
        cases.append(case)
    _read_stages(sheet, roles, cases, findings)
    _read_fields(roles, cases, findings)
    if finder:
        _find_films(sheet, roles, cases, finder, findings)
    return cases
