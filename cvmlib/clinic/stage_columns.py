"""Which columns hold the CVM stage: those with a known heading, or else the user is asked."""

import re
from collections.abc import Sequence

from cvmlib.clinic.cells import has_word, split_words
from cvmlib.clinic.columns import Column
from cvmlib.clinic.findings import Findings
from cvmlib.clinic.headings import SYNONYMS, normalize_heading
from cvmlib.clinic.options import CohortOptions, format_question
from cvmlib.errors import InputError

CVM = "cvm[is]?|cvs|cs|cervical(vertebra[el]?)?(maturation)?(index)?"
STAGE = "stages?|staging|stadium|stade|estadio|estagio"
RATER = f"{SYNONYMS['rater']}|obs|reading|expert"
#: A known heading has only these words, with or without a rater and the range 1 to 6.
STAGE_HEADING = re.compile(f"({CVM}|{STAGE})+(score|grade)?")
FULL_RANGE = re.compile(r" (cs )?(1|i) (to )?(cs )?(6|vi)$")
#: The forms of a rater. Those in the group `title` count only beside a stage's heading.
RATER_FORM = re.compile(
    rf"\b(by )?(({RATER}|r) (\d+|[a-z]|iii?)|(first|second|third|\d (st|nd|rd)) ({RATER})"
    r"|(dr|prof) [^\W\d]+|consensus|gold standard|ground truth"
    r"|(?P<title>expert|manual|reference|orthodontist|radiologist))\b"
)
#: These lists select no column. They decide which unknown headings we must ask about.
CVM_WORDS = r"cvm\w*|cs|cvs|cervical|baccetti|hassel|lamparski"
STAGE_WORDS = f"{STAGE}|maturation(al)?|maturity"
RATER_WORDS = (
    f"{RATER}|r|dr|prof|rating|consensus|reference|gold|final|repeat|retest|manual|human|truth"
)
#: A column with one of these words holds a program's stage, or a remark on a stage.
PROGRAM_WORDS = (
    r"ai|auto|automat\w+|model|pred|predict\w+|software|program|algorithm|computer|machine|cnn"
    r"|network|ml|dl|\w*gpt|web|artificial|neural|deep\w*|classifier|inference|output|app|tool|llm"
    r"|computeri[sz]ed|(res|dense|efficient|mobile)?net|yolo\w*|vgg|vit|svm|gemini|claude|copilot"
    r"|(web|audax|one)ceph|cephx|dolphin|cvmlib|ki|ia"
)
REMARK_WORDS = "confidence|certainty|quality|group"
ADVICE = (
    "(repeat the option for several raters, the reference first). Values are read as CS1 to CS6, "
    "so recode any other scale. For stages at different times, give each film a row of its own"
)


def parse_stage_heading(heading: str) -> str | None:
    """Return the rater in a known stage heading, "" if it has none, or None for another heading."""
    text = FULL_RANGE.sub("", " ".join(split_words(heading)))
    rater = RATER_FORM.search(text)
    remainder = RATER_FORM.sub("", text, count=1).replace(" ", "")
    if STAGE_HEADING.fullmatch(remainder) or (rater and not remainder and not rater["title"]):
        return rater[0] if rater else ""
    return None


def has_stage_heading(column: Column) -> bool:
    """Return whether a column's heading is a known heading of the stage."""
    return parse_stage_heading(column.heading) is not None


def holds_stages(column: Column) -> bool:
    """Return whether at least half of a column's distinct values are spellings of a stage."""
    return any(column.stages) and 2 * column.stages.count(None) <= len(column.stages)


def has_cvm_cells(column: Column) -> bool:
    """Return whether most of a column's distinct values name the method, as "CS3" does."""
    return 2 * sum("c" in stage.prefix for stage in column.stages if stage) > len(column.stages)


def names_cvm(column: Column) -> bool:
    """Return whether a column's heading or its cells name the method."""
    return has_word(column.heading, CVM_WORDS) or has_cvm_cells(column)


def names_program(text: str) -> bool:
    """Return whether a heading or a rater's name names a program, as "CephX" and "A.I." do."""
    return has_word(f"{text} {text.lower().replace('.', '')}", PROGRAM_WORDS)


def is_excluded(column: Column) -> bool:
    """Return whether a column is never a person's stage, unless `--column` names it."""
    return names_program(column.heading) or has_word(column.heading, REMARK_WORDS)


def is_stage_like(column: Column) -> bool:
    """Return whether a column holds stages, and has a known heading or names the method."""
    is_named = has_stage_heading(column) or names_cvm(column)
    return is_named and holds_stages(column) and not is_excluded(column)


def is_rival(column: Column, selected: Sequence[Column]) -> bool:
    """Return whether a column with an unknown heading could be the stage, beside `selected`."""
    if names_cvm(column):
        return True
    if not selected or not all(map(names_cvm, selected)):
        return has_word(column.heading, f"{STAGE_WORDS}|{RATER_WORDS}")
    return has_word(column.heading, RATER_WORDS) and not parse_stage_heading(selected[0].heading)


def select_stage_columns(
    columns: Sequence[Column], options: CohortOptions, location: str, findings: Findings
) -> list[Column]:
    """Select the columns to read as stages.

    Args:
        columns: A table's columns that have no other role, or an export's fields.
        options: Its "stage" entry, if found in `columns`, is the answer.
        location: The file's name, for a warning.
        findings: Receives a warning if no column is selected though some hold numbers 1 to 6.

    Returns:
        One column for each rater; none if the table has no stages.

    Raises:
        InputError: The headings do not determine the stage. The message gives the options that do.
    """
    named = options.find_columns(columns)
    if "stage" in named:
        findings.named_roles.add("stage")
        return named["stage"]
    known = list(filter(has_stage_heading, columns))
    unknown = [column for column in columns if column not in known and holds_stages(column)]
    eligible = [column for column in unknown if not is_excluded(column)]
    selected = (
        [column for column in known if any(column.stages)]
        or list(filter(has_cvm_cells, eligible))
        or known[:1]
        or [column for column in eligible if normalize_heading(column.heading) == "label"]
    )
    # An unreadable reference is reported, and never replaced by the next rater.
    for first in known[:1]:
        if first not in selected and (parse_stage_heading(first.heading) or not first.values):
            selected.insert(0, first)
    unselected = [column for column in eligible if column not in selected]
    rivals = [column for column in unselected if is_rival(column, selected)]
    raters = {parse_stage_heading(column.heading) for column in selected} - {None, ""}
    if rivals or (len(selected) > 1 and len(raters) < len(selected)):
        candidates = [column for column in columns if column in selected + rivals]
        raise InputError(f"{format_question('stage', candidates)} {ADVICE}")
    if unknown and not selected:
        findings.warn(location, f"no stage is read. {format_question('stage', unknown)}")
    return selected
