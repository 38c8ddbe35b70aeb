"""A table in its two forms: text for a page, and numbers for a CSV file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvmlib.evaluation.bootstrap import Estimate
from cvmlib.evaluation.files import to_jsonable

#: By column: a format string such as "{:.1%}", or a function.
Formats = Mapping[str, str | Callable[[Any], str]]


@dataclass(frozen=True)
class FormattedCell:
    """A cell with its own text, whose CSV form is still the number."""

    value: float | Estimate
    text: str

    def __str__(self) -> str:
        return self.text


def flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the index into columns, unless it only numbers the rows. Headings become text."""
    table = table.rename(columns=str)
    if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        return table
    names = [name or "" for name in table.index.names]
    return table.reset_index(names=names, allow_duplicates=True)


def _format_cell(value: Any, cell_format: str | Callable[[Any], str] | None) -> str:
    if isinstance(value, str | FormattedCell):
        return str(value)
    if pd.isna(value) is True:
        return "–"
    if cell_format is not None:
        return cell_format.format(value) if isinstance(cell_format, str) else cell_format(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}" if abs(int(value)) >= 10_000 else str(value)
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.3g}"
    return str(value)


def format_rows(table: pd.DataFrame, formats: Formats) -> list[list[str]]:
    """Format a table's cells for a reader.

    Returns:
        The headings, then each row. A missing value is a dash.
    """
    rows = table.astype(object).to_numpy().tolist()
    cell_formats = [formats.get(name) for name in table]
    return [list(table), *([*map(_format_cell, row, cell_formats, strict=True)] for row in rows)]


def expand_estimates(table: pd.DataFrame) -> pd.DataFrame:
    """Replace each column that holds Estimates by three: `name`, `name low` and `name high`.

    A FormattedCell is replaced by its value.
    """
    table = table.map(lambda cell: cell.value if isinstance(cell, FormattedCell) else cell)
    columns = []
    for name, column in table.items():
        if not any(isinstance(cell, Estimate) for cell in column):
            columns.append(column)
            continue
        rows = [
            (cell.value, cell.low, cell.high) if isinstance(cell, Estimate) else (cell, None, None)
            for cell in column
        ]
        columns.append(pd.DataFrame(rows, table.index, [name, f"{name} low", f"{name} high"]))
    return pd.concat(columns, axis="columns") if columns else table


def round_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Expand a table's estimates for its CSV file, where numbers keep six significant digits."""
    return expand_estimates(table).astype(object).map(to_jsonable, na_action="ignore")
