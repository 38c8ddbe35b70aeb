"""Which column of a sheet fills each role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from cvmlib.anatomy.measurements import MEASUREMENTS
from cvmlib.clinic.cells import is_blank
from cvmlib.clinic.columns import Column
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.clinic.header import Sheet
from cvmlib.clinic.headings import NAME_PARTS, match_coordinate, match_heading, normalize_heading
from cvmlib.clinic.names import remove_suffix
from cvmlib.clinic.options import HEADING_SEPARATOR, CohortOptions, format_question
from cvmlib.clinic.scales import check_scale
from cvmlib.clinic.stage_columns import (
    has_cvm_cells,
    has_stage_heading,
    is_stage_like,
    select_stage_columns,
)

#: The headings of the model's output in the table that `cvm stage --csv` writes.
MODEL_COLUMNS = re.compile(
    rf"stage|reason|corrected|p_CS\d|range_\w+|C\d\w+_[xy]|{'|'.join(MEASUREMENTS)}"
)
#: The roles of a table with a row for each landmark, which count only together.
LONG_FORMAT_ROLES = frozenset({"landmark", "x", "y"})
#: Columns by role.
type Assignment = dict[str, list[Column]]


@dataclass
class Roles:
    """A sheet's columns by what they hold.

    Attributes:
        fields: The column of each filled role in `HEADINGS`.
        stages: One column for each rater.
        coordinates: Columns by landmark and axis.
        extras: The user's own columns, which stay with the cases uninterpreted.
    """

    fields: dict[str, Column] = field(default_factory=dict)
    stages: list[Column] = field(default_factory=list)
    coordinates: dict[tuple[str, str], Column] = field(default_factory=dict)
    extras: list[Column] = field(default_factory=list)


def is_model_output(sheet: Sheet) -> bool:
    """Return whether `cvm stage` wrote the table, so that its stages and points are no person's."""
    return "p_CS1" in sheet.headings or {"reason", "file", "C2p_x"} <= set(sheet.headings)


def _join_columns(columns: Sequence[Column]) -> Column:
    """Make one column of several, such as a given name and a surname."""
    if len(columns) == 1:
        return columns[0]
    rows = zip(*(column.cells for column in columns), strict=True)
    cells = [" ".join(cell for cell in row if not is_blank(cell)) for row in rows]
    return Column(HEADING_SEPARATOR.join(column.name for column in columns), cells)


def _holds_file_names(column: Column) -> bool:
    return 2 * sum(remove_suffix(cell) != cell for cell in column.cells) > len(column.cells)


def _match_fields(columns: Sequence[Column]) -> tuple[Assignment, Assignment]:
    """Return the columns of each role that the headings fill, and of each ambiguous one."""
    matches = {column: match for column in columns if (match := match_heading(column.heading))}
    filled, ambiguous = {}, {}
    for role in dict.fromkeys(match.role for match in matches.values()):
        best = min(match for match in matches.values() if match.role == role)
        group = [column for column in matches if matches[column] == best]
        if best.has_extra_text or any(column.cells != group[0].cells for column in group):
            ambiguous[role] = group
        else:
            filled[role] = group[:1]
    names = [column for column in columns if NAME_PARTS.fullmatch(normalize_heading(column.name))]
    if len(names) > 1 and set(filled.get("patient") or ambiguous.get("patient", [])) <= set(names):
        filled["patient"] = names
    return filled, ambiguous


def _select_fields(
    sheet: Sheet, columns: Sequence[Column], named: Assignment, findings: Findings
) -> Assignment:
    """Fill the roles other than the stage, and ask about each ambiguous one that matters."""
    free = [column for column in columns if column not in chain(*named.values())]
    filled, ambiguous = _match_fields(free)
    if "file" not in filled | named and (files := list(filter(_holds_file_names, free))):
        filled = {role: group for role, group in filled.items() if files[0] not in group}
        filled["file"] = files[:1]
    filled = {role: group for role, group in (filled | named).items() if group and role != "stage"}
    if "age" not in filled and "months" in filled:
        filled["age"] = filled.pop("months")
    present = filled.keys() | ambiguous.keys()
    settled = filled.keys() | named.keys()
    if {"birth", "date"} <= filled.keys() or "age" in named:
        settled |= {"age", "months"}
    if "age" in filled or not {"birth", "date"} <= present:
        settled |= {"birth", "date"}
    if not LONG_FORMAT_ROLES.issubset(present):
        settled |= LONG_FORMAT_ROLES
        if "landmark" in filled:
            findings.warn(sheet.name, f"{filled['landmark'][0].name!r} needs columns 'x' and 'y'")
    for role in sorted(ambiguous.keys() - settled):
        findings.error(sheet.name, format_question(role, ambiguous[role]))
    if not LONG_FORMAT_ROLES.issubset(filled):
        filled = {role: group for role, group in filled.items() if role not in LONG_FORMAT_ROLES}
    return filled


def _select_coordinates(
    sheet: Sheet, columns: Sequence[Column], findings: Findings
) -> dict[tuple[str, str], Column]:
    """Return the coordinate columns of the landmarks that have both axes."""
    found: dict[tuple[str, str], Column] = {}
    for column in columns:
        key = match_coordinate(column.heading)
        if key and found.setdefault(key, column).cells != column.cells:
            findings.error(sheet.name, f"{found[key].name!r} and {column.name!r} mean the same")
    for name, axis in list(found):
        other_axis = "y" if axis == "x" else "x"
        if (name, other_axis) not in found:
            column = found.pop((name, axis))
            findings.error(sheet.name, f"there is {column.name!r}, but no {name}_{other_axis}")
    return found


def _check_empty_columns(
    sheet: Sheet, columns: Sequence[Column], roles: Roles, findings: Findings
) -> None:
    """Report an empty reference, and any known column that uncached formulas may have emptied."""
    required = roles.stages[:1] if len(roles.stages) > 1 else []
    if sheet.has_uncached_formulas:
        required = [*filter(has_stage_heading, columns), *roles.fields.values()]
    for column in required:
        if sheet.rows and not column.values:
            advice = "fill or delete it; if it holds formulas, open the workbook and save it again"
            findings.error(sheet.name, f"the column {column.name!r} is empty: {advice}")


def _describe_roles(roles: Roles, unread: Sequence[Column]) -> str:
    parts = [f"{role} from {column.name!r}" for role, column in roles.fields.items()]
    if roles.stages:
        parts.append(f"stage from {', '.join(repr(column.name) for column in roles.stages)}")
    if roles.coordinates:
        parts.append(f"landmarks from {len(roles.coordinates)} columns")
    if unread:
        parts.append(f"not read: {format_names((repr(column.name) for column in unread), 30)}")
    return "; ".join(parts)


def assign_roles(sheet: Sheet, options: CohortOptions, findings: Findings) -> Roles:
    """Decide what each column holds.

    Args:
        sheet: The table, without summary rows.
        options: The user's own headings by role, which outrank the known headings.
        findings: Receives a note of the roles, and an error with options for each ambiguous one.
    """
    columns = sheet.get_columns()
    if is_model_output(sheet):
        columns = [column for column in columns if not MODEL_COLUMNS.fullmatch(column.heading)]
    named = options.find_columns(columns)
    findings.named_roles.update(named.keys() - {"stage"})
    # A column of stages fills no other role by its heading, even "Observer" or "Rater (A)".
    others = [
        column for column in columns if not (has_stage_heading(column) or has_cvm_cells(column))
    ]
    filled = _select_fields(sheet, others, named, findings)
    roles = Roles({role: _join_columns(group) for role, group in filled.items()})
    roles.coordinates = _select_coordinates(sheet, columns, findings)
    used = [*chain(*filled.values()), *roles.coordinates.values()]
    free = [column for column in columns if column not in used]
    with findings.catch_errors(sheet.name):
        roles.stages = select_stage_columns(free, options, sheet.name, findings)
        if "stage" not in named:
            check_scale(sheet, roles.stages, free)
    if is_model_output(sheet):
        origin = "`cvm stage` wrote this table: its stages and landmarks are model-labelled"
        if roles.stages:
            findings.warn(sheet.name, f"{origin} and are not read")
        else:
            findings.error(sheet.name, f"{origin}. Add your own in a column headed 'Expert stage'")
    _check_empty_columns(sheet, columns, roles, findings)
    # Beside several ratings, a bare "Date" may be the rating's.
    has_ratings = "rater" in filled or (len(roles.stages) > 1 and "birth" not in filled)
    date_heading = normalize_heading(filled["date"][0].heading) if "date" in filled else ""
    if has_ratings and date_heading == "date" and "date" not in named:
        free.append(roles.fields.pop("date"))
    if "birth" in filled and roles.fields.keys().isdisjoint({"age", "date"}):
        findings.warn(sheet.name, f"{roles.fields['birth'].name!r} needs a column 'Date of film'")
    unread = [column for column in free if column.heading and column not in roles.stages]
    dates = [roles.fields[role] for role in ("birth", "date") if role in roles.fields]
    roles.extras = [column for column in unread if not is_stage_like(column)]
    if "age" in roles.fields or len(dates) < 2:
        roles.extras += dates
    findings.notes.append(f"{sheet.name}: {_describe_roles(roles, unread)}")
    return roles
