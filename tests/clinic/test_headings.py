import re
from pathlib import Path

from cvmlib.clinic.headings import KNOWN_HEADINGS, expand_synonyms, match_heading

MANUAL = (Path(__file__).parents[2] / "docs/inputs.md").read_text(encoding="utf-8")


def test_the_manual_lists_exactly_the_known_headings():
    section = MANUAL.partition("### Known headings")[2].partition("\n#")[0]
    listed = set()
    for role, cell in re.findall(r"^\| `(\w+)` \| (.*?) \|", section, re.MULTILINE):
        for heading in re.findall("`(.*?)`", cell):
            match = match_heading(heading)
            assert (match.role, match.has_extra_text) == (role, False), heading
            listed |= expand_synonyms(heading)
    assert listed == KNOWN_HEADINGS.keys()
