"""The options `--rater` and `--column`."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cvmlib.clinic.cells import normalize_text
from cvmlib.clinic.columns import Column
from cvmlib.errors import InputError

#: Joins several headings of one role: raters' stages, or the parts of a patient's id.
HEADING_SEPARATOR = "+"


@dataclass(frozen=True)
class CohortOptions:
    """What the user says about a cohort.

    Attributes:
        rater: The reference rater; by default the first.
        columns: Headings by role, as in {"stage": "CVMI"}. An empty heading leaves a role unfilled.
    """

    rater: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    def find_columns(self, columns: Sequence[Column]) -> dict[str, list[Column]]:
        """Return the named columns by role, for each role whose headings are all in `columns`."""
        by_name = {normalize_text(column.name): column for column in columns if column.name}
        found: dict[str, list[Column]] = {}
        for role, heading in self.columns.items():
            parts = heading.split(HEADING_SEPARATOR) if heading else []
            if normalize_text(heading) in by_name:
                parts = [heading]
            names = dict.fromkeys(map(normalize_text, parts))
            if names.keys() <= by_name.keys():
                found[role] = [by_name[name] for name in names]
        return found


def parse_columns(pairs: Iterable[str]) -> dict[str, str]:
    """Parse the values of `--column`.

    Args:
        pairs: Texts such as "stage=CVMI". Only the stage may be repeated, once for each rater.

    Returns:
        Headings by role.

    Raises:
        InputError: A text has no "=", or repeats a role.
    """
    columns: dict[str, str] = {}
    for pair in pairs:
        role, equals, heading = (part.strip() for part in pair.partition("="))
        if not equals or (role in columns and role != "stage"):
            raise InputError(f"expected ROLE=HEADING, once a role, as in stage=CVMI; got {pair!r}")
        columns[role] = columns[role] + HEADING_SEPARATOR + heading if role in columns else heading
    return columns


def format_question(role: str, columns: Sequence[Column]) -> str:
    """Ask which of `columns` fills `role`, with each answer as an option quoted for the shell."""
    names = ", ".join(repr(column.name) for column in columns)
    values = [f"{role}={' '.join(column.name.split())}" for column in columns]
    options = " or ".join(f"--column {shlex.quote(value)}" for value in values)
    return f"{names} could be the {role}. Give {options} or, to read none, --column {role}="
