"""The spellings of a stage, in the six-stage scheme (CS) and the five-stage scheme (CVMS)."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cvmlib.clinic.cells import normalize_text
from cvmlib.errors import InputError

ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi")
STAGE_PATTERN = re.compile(
    r"(?![_:-]|cvmi$)"
    r"(?P<prefix>cvms|cvm[ _-]s(?=\d)|cvmi(?![iv])|cvm|cvs|cs|cervical|c\.s\.|s(?=\d))?[ _:-]*"
    r"(?P<word>stage|stadium|stade|estadio|estagio)?"
    r"[ _:-]*(?:0?(?P<arabic>[1-6])(?:[.,]0+)?|(?P<roman>vi|iv|v|i{1,3}))"
)


class StageText(NamedTuple):
    """The parts of a text such as "CVM stage III".

    Attributes:
        prefix: The scheme's name in lower case, or "".
        number: 1 to 6, as written.
        is_roman: Whether the number is a Roman numeral.
        is_explicit: Whether the text can only be a stage. "3", "III" and "S3" can be other things.
    """

    prefix: str
    number: int
    is_roman: bool
    is_explicit: bool


def match_stage(text: str) -> StageText | None:
    """Split a spelling of a stage into its parts; return None for any other text."""
    match = STAGE_PATTERN.fullmatch(normalize_text(text))
    if not match:
        return None
    prefix = match["prefix"] or ""
    number = int(match["arabic"] or ROMAN_NUMERALS.index(match["roman"]) + 1)
    return StageText(prefix, number, bool(match["roman"]), "c" in prefix or bool(match["word"]))


class StageParser:
    """Parses one column or one set of directories, in whose scheme a bare "II" is read.

    Args:
        heading: The column's heading. "CVMS" means the five-stage scheme, unless there is a 6.
        cells: All its values.

    Attributes:
        warning: How the values are read, where the user may expect the other scheme; else "".
    """

    def __init__(self, heading: str, cells: Iterable[str]) -> None:
        stages = [stage for stage in map(match_stage, set(cells)) if stage]
        bare = [stage for stage in stages if not stage.prefix]
        has_six = any(stage.number == 6 for stage in bare)
        says_cvms = bool(re.search(r"(?<![a-z])cvms(?!tage)", normalize_text(heading)))
        self.has_cvms_heading = says_cvms and not has_six
        self.has_cvms_cell = any(stage.prefix == "cvms" for stage in stages)
        self.warning = ""
        if self.has_cvms_cell or (self.has_cvms_heading and bare):
            self.warning = "CVMS is read as the five-stage scheme: CVMS II to V are CS3 to CS6"
        elif says_cvms and has_six:
            self.warning = "the heading says CVMS but there is a 6, so all are read as CS1 to CS6"
        elif not has_six and any(stage.is_roman for stage in bare):
            self.warning = "I to V are read as CS1 to CS5; in the five-stage scheme write 'CVMS II'"

    def parse(self, text: str) -> int:
        """Return a cell's stage in the six-stage scheme, 1 to 6.

        Raises:
            InputError: `text` is no stage, or does not determine one of the six.
        """
        stage = match_stage(text)
        if not stage:
            raise InputError(f"unknown stage {text!r}: expected one of CS1 to CS6")
        if stage.prefix not in ("", "cvms"):
            return stage.number
        if stage.prefix == "cvms" or (self.has_cvms_heading and stage.is_roman):
            if stage.number == 1:
                raise InputError(f"five-stage {text!r} covers both CS1 and CS2: write which it is")
            if stage.number == 6:
                raise InputError(f"{text!r} is not in the five-stage scheme: write all as CS1 to 6")
            return stage.number + 1
        if self.has_cvms_heading or self.has_cvms_cell:
            spellings = f"CS{stage.number} or CVMS {ROMAN_NUMERALS[stage.number - 1].upper()}"
            raise InputError(f"among CVMS stages, {text!r} fits either scheme: write {spellings}")
        return stage.number
