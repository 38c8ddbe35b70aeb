"""Text around a table that puts its stage columns on another scale. It only raises the question."""

import re
from collections.abc import Sequence

from cvmlib.clinic.cells import has_word, normalize_text
from cvmlib.clinic.columns import Column
from cvmlib.clinic.header import Sheet, format_rows
from cvmlib.clinic.options import format_question
from cvmlib.clinic.stage_columns import (
    ADVICE,
    CVM_WORDS,
    STAGE,
    STAGE_WORDS,
    has_cvm_cells,
    names_cvm,
)
from cvmlib.clinic.stages import ROMAN_NUMERALS
from cvmlib.errors import InputError

OTHER_METHODS = re.compile(
    r"(?<![a-z])(mp ?3|smi\b|fishman|wrist|finger|phalan|demirjian|nolla|tanner|risser|sutur"
    r"|calcification|dental (age|stag|matur))"
)
#: An entry of a key, such as "1 = early". Before the name of a phase the separator is optional.
KEY_ENTRY = re.compile(
    r"(?<![\w-])([1-6]|vi|iv|v|i{1,3})(?: ?[=:] ?[a-z]|\W+(?:pre|circum|post)?\W?(?:peak|pubert))"
)


def _names_other_method(title: str, column: Column) -> bool:
    """Return whether `title` says what a heading such as "Observer 1" rates, and it is not CVM."""
    if names_cvm(column):
        return False
    # One word alone, such as a worksheet's name "Stages", does not say which method is meant.
    names_scale = len(title.split()) > 1 and has_word(title, f"{STAGE_WORDS}|scores?|grades?")
    is_rater_only = not has_word(column.heading, STAGE)
    return bool(OTHER_METHODS.search(normalize_text(title))) or (
        is_rater_only and names_scale and not has_word(title, CVM_WORDS)
    )


def _has_shorter_key(text: str, column: Column) -> bool:
    """Return whether a key in `text` defines each of the column's values, and has no code 6."""
    codes = {
        int(code) if code.isdigit() else ROMAN_NUMERALS.index(code) + 1
        for code in KEY_ENTRY.findall(normalize_text(text))
    }
    numbers = {stage.number for stage in column.stages if stage}
    return len(codes) > 2 and numbers <= codes and 6 not in codes


def check_scale(sheet: Sheet, selected: Sequence[Column], columns: Sequence[Column]) -> None:
    """Ask about stage columns whose title names another method, or whose key has other codes.

    Args:
        sheet: The table.
        selected: The stage columns that their headings select. Cells such as "CS3" settle it.
        columns: The columns without another role, in which a key may stand.

    Raises:
        InputError: The scale is in doubt. The message gives the options that settle it.
    """
    if not selected or has_cvm_cells(selected[0]):
        return
    others = ([column.heading, *column.cells] for column in columns if column not in selected)
    text = "\n".join([sheet.title, sheet.legend, format_rows(zip(*others, strict=True))])
    if _names_other_method(sheet.title, selected[0]):
        cause = f"the title {' '.join(sheet.title.split())!r} may name another method than CVM"
    elif _has_shorter_key(text, selected[0]):
        cause = f"a key defines the values of {selected[0].name!r} with fewer than six codes"
    else:
        return
    raise InputError(f"{cause}. {format_question('stage', selected)} {ADVICE}")
