"""Tag accessors. A malformed optional tag counts as absent, so it does not reject a valid film."""

from typing import Any

import numpy as np
from pydicom import Dataset


def get_value(dataset: Dataset, keyword: str) -> Any:
    """Return a tag's value, or None if it is absent or cannot be parsed."""
    try:
        return dataset.get(keyword)
    except Exception:  # pydicom parses on first access, and raises many exception types
        return None


def get_code(dataset: Dataset, keyword: str) -> str:
    """Return a code string in upper case without padding, or "" if it is absent."""
    return str(get_value(dataset, keyword) or "").strip("\0 ").upper()


def get_numbers(dataset: Dataset, keyword: str) -> list[float]:
    """Return a tag's numbers, written with decimal points or commas; [] unless all are finite."""
    try:
        texts = np.atleast_1d(np.array(get_value(dataset, keyword), str))
        numbers = [float(text.strip("\0 ").replace(",", ".")) for text in texts if text]
    except TypeError, ValueError:
        return []
    return numbers if np.isfinite(numbers).all() else []


def get_number(dataset: Dataset, keyword: str) -> float:
    """Return a tag's first number, or 0 if it has none."""
    return next(iter(get_numbers(dataset, keyword)), 0)
