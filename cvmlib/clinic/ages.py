"""Parsers of ages and dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from cvmlib.clinic.cells import has_word, normalize_text, parse_number
from cvmlib.clinic.columns import Column
from cvmlib.clinic.headings import DATE_FORMAT, SYNONYMS
from cvmlib.errors import InputError

DAYS_PER_YEAR = 365.25
AGE_WITH_UNITS = re.compile(
    r"(?:(?P<years>[\d.,]+) ?(?:y|yo|yrs?|years?(?: old)?)\.?)?[ ,]*"
    r"(?:(?P<months>[\d.,]+) ?(?:m|mos?|mths?|months?)\.?)?"
)
#: The formats of a date, with spaces as separators, that do not depend on the table's order.
UNAMBIGUOUS_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
    *("%d%b%Y", "%Y %b %d"),
)
FORMATS_BY_ORDER = {
    "dmy": (*UNAMBIGUOUS_FORMATS, "%d %m %Y", "%d %m %y"),
    "mdy": (*UNAMBIGUOUS_FORMATS, "%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d", "%y %b %d", *UNAMBIGUOUS_FORMATS),
}
#: A two-digit year comes first only where a heading says so.
DEFAULT_ORDERS = frozenset({"dmy", "mdy"})
#: Day 0 of a spreadsheet's dates, which show as numbers when their format is lost.
SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def parse_age(text: str, heading: str = "") -> float:
    """Parse an age.

    Args:
        text: A number in the heading's unit, or a value with units such as "12y 6m".
        heading: The column's heading. The unit is years unless it names months or days.

    Returns:
        Years.

    Raises:
        InputError: `text` is ambiguous, or is not an age over 0 and up to 100 years.
    """
    in_years, in_months = (has_word(heading, SYNONYMS[unit]) for unit in ("years", "months"))
    normalized = normalize_text(text)
    if in_years and in_months:
        normalized = re.sub(r"^(\d+) ?[ /;:+-] ?(0?\d|1[01])$", r"\1y \2m", normalized)
        if re.fullmatch(r"\d+[.,]\d*[1-9]\d*", normalized):
            raise InputError(f"{text!r} could be years and months or decimal years: write 9y 6m")
    parts = AGE_WITH_UNITS.fullmatch(normalized)
    if parts and parts.lastindex:
        years = parse_number(parts["years"] or "0") + parse_number(parts["months"] or "0") / 12
    elif in_months and not in_years:
        years = parse_number(text) / 12
    elif has_word(heading, "days?") and not in_years:
        years = parse_number(text) / DAYS_PER_YEAR
    else:
        years = parse_number(text)
    if not 0 < years <= 100:
        hint = "for months, head the column 'Age (months)'; if unknown, leave it empty"
        raise InputError(f"expected an age over 0 and up to 100 years, got {text!r} ({hint})")
    return round(years, 4)


@cache
def parse_date(text: str, order: str) -> datetime | None:
    """Parse a date in one of the orders of `FORMATS_BY_ORDER`; return None if it does not fit."""
    without_time = re.sub(r"[ t]\d\d?:\d\d.*|(?<=\d)(st|nd|rd|th)\b", "", normalize_text(text))
    fields = " ".join(re.findall("[a-z0-9]+", without_time))
    if re.fullmatch(r"\d{5}( 0+)?", fields):
        return SPREADSHEET_EPOCH + timedelta(int(fields[:5]))
    if not re.fullmatch(r"\d{,7}", fields):
        for date_format in FORMATS_BY_ORDER[order]:
            with suppress(ValueError):
                return datetime.strptime(fields, date_format)
    return None


def find_orders(text: str) -> frozenset[str]:
    """Return the default orders in which `text` is a date."""
    return frozenset(order for order in DEFAULT_ORDERS if parse_date(text, order))


def is_half_converted(column: Column) -> bool:
    """Return whether a spreadsheet converted only the dates that fit its order, swapping them."""
    matches = (re.match(r"\d{4}-\d\d-(\d\d)", cell) for cell in column.cells)
    last_day = max((int(match[1]) for match in matches if match), default=0)
    return 0 < last_day <= 12 and any(len(find_orders(cell)) == 1 for cell in column.cells)


def parse_date_candidates(column: Column, date_columns: Sequence[Column]) -> list[set[datetime]]:
    """Find the dates that each cell of a column can mean.

    Args:
        column: The column to parse.
        date_columns: All the table's date columns. A format in the heading of `column`, or else in
            another heading, sets the order of the fields. Otherwise all their values must fit it.

    Returns:
        For each cell one date, two if it is ambiguous, or none if it is not a date.
    """
    formats = (DATE_FORMAT.search(other.heading) for other in (column, *date_columns))
    stated = [match.lastgroup or "" for match in formats if match]
    fitting = [find_orders(cell) for other in date_columns for cell in other.cells]
    orders = set(stated[:1]) or DEFAULT_ORDERS.intersection(*filter(None, fitting))
    if not orders or any(c and find_orders(c) and not _parse_in(c, orders) for c in column.cells):
        orders = DEFAULT_ORDERS
    return [_parse_in(cell, orders) for cell in column.cells]


def _parse_in(text: str, orders: set[str] | frozenset[str]) -> set[datetime]:
    return {date for order in orders if (date := parse_date(text, order))}
