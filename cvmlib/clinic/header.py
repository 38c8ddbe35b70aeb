"""Finding the header among a sheet's rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

from cvmlib.clinic.columns import Column
from cvmlib.clinic.headings import (
    KNOWN_HEADINGS,
    match_coordinate,
    match_heading,
    normalize_heading,
)
from cvmlib.clinic.options import CohortOptions
from cvmlib.clinic.stage_columns import is_stage_like, names_cvm, names_program, parse_stage_heading

#: How many filled rows are searched for the header.
MAX_HEADER_ROWS = 30
#: The roles whose column can identify a case, in order of preference.
KEY_ROLES = ("file", "case", "patient")
#: The cells of the filled rows, by the row number that a spreadsheet shows.
type Rows = dict[int, list[str]]


@dataclass
class Sheet:
    """A header and the filled rows under it.

    Attributes:
        name: The file's name.
        headings: One for each column.
        rows: The rows under the header.
        title: The rows above the header, and the worksheet's name.
        legend: The text of the worksheets that hold no table, where codes may be defined.
        has_uncached_formulas: Whether the workbook holds a formula without a saved value.
    """

    name: str
    headings: list[str]
    rows: Rows
    title: str = ""
    legend: str = ""
    has_uncached_formulas: bool = False

    def get_columns(self) -> list[Column]:
        """Return a column for each heading. A short row has empty cells."""
        columns = []
        for index, heading in enumerate(self.headings):
            cells = [row[index] if index < len(row) else "" for row in self.rows.values()]
            suffix = f" (column {index + 1})" if self.headings.count(heading) > 1 else ""
            columns.append(Column(heading, cells, suffix))
        return columns

    def has_stages(self, options: CohortOptions) -> bool:
        """Return whether a column seems to hold stages, or is named as the stage in `options`."""
        columns = self.get_columns()
        return bool(options.find_columns(columns).get("stage")) or any(map(is_stage_like, columns))

    def has_labels(self, options: CohortOptions) -> bool:
        """Return whether the sheet seems to hold stages or landmarks."""
        return self.has_stages(options) or any(map(match_coordinate, self.headings))


def score_header(headings: list[str], options: CohortOptions) -> int:
    """Count a row's known headings; return 0 if it has neither a key column nor coordinates."""
    named = options.find_columns(Sheet("", headings, {}).get_columns()) if options.columns else {}
    roles = {match.role for match in map(match_heading, headings) if match}
    roles.update(role for role, columns in named.items() if columns)
    coordinate_count = sum(match_coordinate(heading) is not None for heading in headings)
    stage_count = sum(parse_stage_heading(heading) is not None for heading in headings)
    if not coordinate_count and roles.isdisjoint(KEY_ROLES):
        return 0
    return len(roles) + coordinate_count + stage_count


def is_title(row: list[str]) -> bool:
    """Return whether a row is a line of text, which commas may split, rather than group labels."""
    if not row or row[0].endswith(":"):
        return True
    filled_count = len(row) - row.count("")
    return all(row[:filled_count]) and normalize_heading(row[0]) not in KNOWN_HEADINGS


def join_header_rows(upper: list[str], lower: list[str]) -> list[str]:
    """Prefix each heading that depends on its group, such as "Observer 1", with the group's label.

    Args:
        upper: The row above. A label spans the columns up to the next label or unique known role.
        lower: The headings. Where one is empty, the cell above it is the heading.
    """
    if is_title(upper):
        return lower
    headings, label = [], ""
    for above, heading in zip_longest(upper, lower, fillvalue=""):
        is_repeated = lower.count(heading) > 1
        is_stage = parse_stage_heading(heading) is not None
        is_generic = is_stage and (names_program(above) or not names_cvm(Column(heading)))
        if any(map(str.isalpha, above)):
            label = above
        if not heading or heading == above or (match_heading(heading) and not is_repeated):
            label = ""
        is_completed = normalize_heading(f"{label} {heading}") in KNOWN_HEADINGS  # Age, Months
        if label and (is_repeated or is_generic or is_completed):
            heading = f"{label} {heading}"
        headings.append(heading or above)
    return headings


def format_rows(rows: Iterable[Iterable[str]]) -> str:
    """Return rows as lines of text."""
    return "".join(f"{' '.join(row)}\n" for row in rows)


def find_header(name: str, rows: Rows, options: CohortOptions) -> Sheet | None:
    """Return the sheet under the first row with the most known headings; None if no row has any."""
    headers, scores = {}, {}
    for number in list(rows)[:MAX_HEADER_ROWS]:
        headers[number] = join_header_rows(rows.get(number - 1, []), rows[number])
        scores[number] = score_header(headers[number], options)
    if not any(scores.values()):
        return None
    top = max(scores, key=scores.__getitem__)
    title = format_rows(row for number, row in rows.items() if number < top)
    body = {number: row for number, row in rows.items() if number > top}
    return Sheet(name, headers[top], body, title)
