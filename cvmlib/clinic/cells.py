"""Parsers of the text in one cell: numbers, ids and sexes."""

import math
import re
import unicodedata

from cvmlib.errors import InputError

BLANKS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none"}
    | {"unknown", "missing", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
SEXES = {
    "F": "f w female fem girl woman weiblich femme fille feminin feminino femenino mujer 女",
    "M": "m male boy man mannlich homme garcon masculin masculino hombre 男",
    None: "o u x other diverse nonbinary non-binary",
}
#: A number with a thousands separator. A point or comma counts as one only before the other.
GROUPED_NUMBER = re.compile(r"[+-]?\d{1,3}(?:([ '’])\d{3}(?:[.,]\d+)?|([.,])\d{3}(?!\2)[.,]\d+)")


def normalize_text(text: str) -> str:
    """Remove letter case, accents, invisible characters and repeated spaces."""
    if text.isascii():
        return " ".join(text.lower().split())
    letters = unicodedata.normalize("NFKD", text).casefold()
    kept = "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    return " ".join(kept.replace("ı", "i").split())


def split_words(text: str) -> list[str]:
    """Split text into lower-case words and numbers: "Rater1_CVM" gives rater, 1 and cvm."""
    return re.findall(r"[^\W\d_]+|\d+", normalize_text(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


def has_word(text: str, pattern: str) -> bool:
    """Return whether a whole word of `text` matches the regular expression `pattern`."""
    return any(re.fullmatch(pattern, word) for word in split_words(text))


def is_blank(text: str) -> bool:
    """Return whether a cell is empty, or holds a marker of a missing value such as "NA"."""
    return normalize_text(text) in BLANKS


def parse_number(text: str) -> float:
    """Parse a finite number with a decimal point or comma.

    Raises:
        InputError: `text` is not a number.
    """
    digits = normalize_text(text).replace("−", "-")
    if grouped := GROUPED_NUMBER.fullmatch(digits):
        digits = digits.replace(grouped[1] or grouped[2], "")
    if re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", digits):
        value = float(digits.replace(",", "."))
        if math.isfinite(value):
            return value
    raise InputError(f"expected a number, got {text!r}")


def parse_id(text: str) -> str:
    """Return the id of a patient, case or film as written.

    Raises:
        InputError: A spreadsheet rounded the id, so that different ids may have become equal.
    """
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", text):
        raise InputError(f"the id {text!r} was rounded by a spreadsheet: format its column as text")
    return text


def parse_sex(text: str) -> str | None:
    """Return "F" or "M", or None for a sex that is neither.

    Raises:
        InputError: `text` is not in `SEXES`. Numeric codes differ by clinic, so none is.
    """
    for sex, spellings in SEXES.items():
        if normalize_text(text).rstrip(".") in spellings.split():
            return sex
    raise InputError(f"expected F, M, female or male, got {text!r}")


def parse_pixel_size(text: str) -> float:
    """Parse a pixel's size in millimetres.

    Raises:
        InputError: It is not a number from 0.005 to 2.
    """
    size = parse_number(text)
    if not 0.005 <= size <= 2:
        raise InputError(f"expected 0.005 to 2 mm per pixel, got {text!r}")
    return size
