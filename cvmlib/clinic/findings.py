"""The errors, warnings and notes that reading a cohort produces."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cvmlib.errors import InputError


@dataclass
class Findings:
    """What was found while a cohort was read. All of it quotes the user's files, so it is private.

    Attributes:
        errors: Problems that stop a run.
        warnings: Problems that do not.
        notes: Which file and column fills each role.
        files: The tables and annotation files that were opened.
        raters: The raters' names as keys, in order of appearance.
        named_roles: The roles whose `--column` heading was found in some file.
    """

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    raters: dict[str, None] = field(default_factory=dict)
    named_roles: set[str] = field(default_factory=set)

    def error(self, location: str, message: str) -> None:
        """Record an error at a file, row or column."""
        self.errors.append(f"{location}: {message}")

    def warn(self, location: str, message: str) -> None:
        """Record a warning at a file, row or column."""
        self.warnings.append(f"{location}: {message}")

    @contextmanager
    def catch_errors(self, location: str) -> Iterator[None]:
        """Record the block's InputError and continue, so that one run lists every problem."""
        try:
            yield
        except InputError as error:
            self.error(location, str(error))


def format_names(names: Iterable[object], limit: int = 8) -> str:
    """Join the first `limit` names with commas, and count the rest."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if texts[limit:] else "")
