"""A column of a table, or a field of an annotation export."""

from dataclasses import dataclass, field
from functools import cached_property

from cvmlib.clinic.cells import is_blank
from cvmlib.clinic.stages import StageText, match_stage


@dataclass(eq=False)
class Column:
    """A heading and its cells, as text.

    Attributes:
        heading: As written.
        cells: One for each row.
        suffix: Such as " (column 3)", where another column has the same heading.
    """

    heading: str
    cells: list[str] = field(default_factory=list)
    suffix: str = ""

    @property
    def name(self) -> str:
        """The column's unique name in messages and in `--column`."""
        return self.heading + self.suffix

    @cached_property
    def values(self) -> set[str]:
        """The distinct cells that are not blank."""
        return {cell for cell in set(self.cells) if not is_blank(cell)}

    @cached_property
    def stages(self) -> list[StageText | None]:
        """Each distinct value as a spelling of a stage; None where it is not one."""
        return [match_stage(value) for value in self.values]
