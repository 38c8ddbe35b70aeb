"""The result files' formats: CSV that a spreadsheet cannot run, and strict, repeatable JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cvmlib.data.outputs import replace_file
from cvmlib.data.spreadsheet import encode_csv_text, format_csv, unescape_cell
from cvmlib.evaluation.bootstrap import Estimate

PREDICTION_COLUMNS = ("variant", "cohort", "case", "fold", "true", "predicted")
_TEXT_COLUMNS = ("variant", "cohort", "case", "group", "device")


def format_table_csv(table: pd.DataFrame) -> str:
    """Format a table's columns, not its index. A missing value is an empty cell."""
    cells = table.astype(object).where(table.notna(), None)
    return format_csv([table.columns, *cells.to_numpy().tolist()])


def encode_table(table: pd.DataFrame) -> bytes:
    """Encode `format_table_csv(table)` as a file that Excel opens correctly."""
    return encode_csv_text(format_table_csv(table))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `encode_table(table)` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, encode_table(table))


def read_csv(path: Path) -> pd.DataFrame:
    """Read a result table. Only an empty cell is missing: ids such as 0326 or NA stay text."""
    text_types = dict.fromkeys(_TEXT_COLUMNS, "str")
    table = pd.read_csv(path, dtype=text_types, keep_default_na=False, na_values=[""])
    for column in table.columns.intersection(list(_TEXT_COLUMNS)):
        table[column] = table[column].map(unescape_cell, na_action="ignore").astype("str")
    return table


def to_jsonable(value: Any) -> Any:
    """Convert for JSON: six significant digits, None where undefined, an Estimate as three keys."""
    if isinstance(value, Estimate):
        value = {"value": value.value, "low": value.low, "high": value.high}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value


def format_json(value: Any) -> str:
    """Format `to_jsonable(value)`."""
    return json.dumps(to_jsonable(value), indent=1, allow_nan=False) + "\n"


def write_json(value: Any, path: Path) -> None:
    """Write `format_json(value)` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, format_json(value).encode())
