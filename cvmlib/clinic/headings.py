"""The known headings. docs/inputs.md lists them; no other heading is interpreted."""

import re
from functools import cache
from itertools import product
from typing import NamedTuple

from cvmlib.anatomy.landmarks import NAMES_19
from cvmlib.clinic.cells import split_words

#: The words that may replace a word of `HEADINGS`. An empty alternative makes it optional.
SYNONYMS = {
    "film": "film|image|img|radiograph|xray|ceph|cephalogram|cephalo|picture|photo|scan|dicom",
    "lateral": "lateral|lat|",
    "exam": "exam|examination|study|acquisition|imaging|radiography|record|records",
    "id": "id|no|nr|num|number|code|identifier",
    "patient": "patient|patients|pt|pat|subject|participant|paciente",
    "rater": "rater|observer|examiner|reader|assessor|evaluator|annotator|investigator|judge"
    "|operator|orthodontist|radiologist|clinician",
    "age": "age|patientage|patientsage|chronologicalage|chronage|alter|edad|idade|年龄",
    "years": "years|year|yrs|yr|y|yy|jahre|anos",
    "months": "months|month|mths|mth|mos|mo|m|mm|monate|mois|meses",
    "sex": "sex|gender|geschlecht|sexe|sexo|sesso|性别",
    "device": "device|machine|scanner",
    "pixel": "pixel|pixels|px",
    "of": "of|ofthe|",
    "in": "in|",
    "and": "and|",
}
#: Each role's headings in tiers. A tier is used only if the table has no heading of an earlier one.
HEADINGS = {
    "file": (
        "file, file name, file path, path, lateral film file, lateral film file name, film path, "
        "film file path, datei, dateiname, fichier, nom du fichier, archivo, arquivo, 文件名",
        "lateral film, lateral film name, bild, imagen, imagem",
        "lateral film id",
    ),
    "case": ("case, case id, study id, record id, sample id, accession id", "ID"),
    "patient": (
        "patient id, hospital id, chart id, medical record id, mrn, pid",
        "patient",
        "name, patient name, name of patient, full name",
        "OPD id, uhid, registration id",
    ),
    "age": ("age, age in years, age in years and months, age at film, age at film years",),
    "months": ("age in months, age at film months",),
    "birth": (
        "date of birth, dob, birth date, birthday, born, patient birth date, patient dob, "
        "geburtsdatum, date de naissance, fecha de nacimiento, data de nascimento",
    ),
    "date": (
        "date of lateral film, lateral film date, date of exam, exam date, date taken, taken on, "
        "aufnahmedatum, rontgendatum",
        "date, datum, fecha",
    ),
    "sex": ("sex, patient sex, M/F, sex M/F, sex F/M, sex male/female, sex female/male",),
    "device": ("device, device name, device model, film device",),
    "scale": ("mm per pixel, mm pixel",),
    "rater": ("rater, rater name, rater id",),
    "landmark": ("landmark, landmark name, point, point name",),
    "x": ("x, x pixel",),
    "y": ("y, y pixel",),
}
ROLES = ("stage", *HEADINGS)
#: Two or more columns with these headings are joined into the patient's name.
NAME_PARTS = re.compile(
    r"(patient)?(first|given|fore|middle|last|family|sur|fathers?|vor|nach)?name|apellidos?|nombre"
)
#: A heading that starts with a first-tier heading of these roles is asked about.
PATIENT_ROLES = ("patient", "age", "months", "birth", "date", "sex")
#: A date's format in a heading, such as "dd/mm/yyyy". The group that matches names the order.
DATE_FORMAT = re.compile(
    r"(?<![a-z])(?:(?P<dmy>dd?\W?m+\W?y+)|(?P<mdy>m+\W?dd?\W?y+)|(?P<ymd>y+\W?m+\W?dd?))(?![a-z])",
    re.IGNORECASE,
)
BRACKETED = re.compile(r"[(\[].*?[)\]]")
#: Our landmark names, and those that papers use for the same points.
LANDMARK_NAMES = {name.lower(): name for name in NAMES_19}
LANDMARK_NAMES |= {"c2lp": "C2p", "c2la": "C2a", "c2ld": "C2d", "c2m": "C2d"}
LANDMARK_NAMES |= {"c3m": "C3ld", "c3d": "C3ld", "c4m": "C4ld", "c4d": "C4ld"}


class HeadingMatch(NamedTuple):
    """A heading's role. Of two matches for one role, the smaller is the better.

    Attributes:
        role: A key of `HEADINGS`.
        tier: The index of the tier that lists the heading.
        has_extra_text: Whether the heading says more than the listed one, so that we must ask.
    """

    role: str
    tier: int
    has_extra_text: bool = False


def normalize_heading(heading: str) -> str:
    """Return a heading's letters and digits in lower case."""
    return "".join(split_words(heading))


def expand_synonyms(headings: str) -> set[str]:
    """Return every normalised spelling of a comma-separated list of headings."""
    spellings: set[str] = set()
    for heading in headings.split(", "):
        alternatives = [SYNONYMS.get(word, word).split("|") for word in heading.split()]
        spellings.update(normalize_heading(" ".join(words)) for words in product(*alternatives))
    return spellings


KNOWN_HEADINGS = {
    spelling: HeadingMatch(role, tier)
    for role, tiers in HEADINGS.items()
    for tier, headings in enumerate(tiers)
    for spelling in expand_synonyms(headings)
}


@cache
def match_heading(heading: str) -> HeadingMatch | None:
    """Look a heading up in `HEADINGS`, ignoring case, punctuation and a date's format.

    Returns:
        Its role, marked if it has extra text as "Age at T1" and "Sex (1=F)" do, or None.
    """
    words = split_words(DATE_FORMAT.sub("", heading))
    if match := KNOWN_HEADINGS.get("".join(words)):
        return match
    if match := KNOWN_HEADINGS.get(normalize_heading(BRACKETED.sub("", heading))):
        return match._replace(has_extra_text=True)
    if words and words[-1] in ("group", "range", "sex"):  # "Age group" and "Age/Sex" hold no age
        return None
    for word_count in range(1, len(words[:7])):
        match = KNOWN_HEADINGS.get("".join(words[:word_count]))
        if match and match.role in PATIENT_ROLES and match.tier == 0:
            return match._replace(has_extra_text=True)
    return None


def match_landmark(text: str) -> str | None:
    """Return our name for a landmark, whatever its case and punctuation; None if it is unknown."""
    return LANDMARK_NAMES.get(normalize_heading(text))


def match_coordinate(heading: str) -> tuple[str, str] | None:
    """Return the landmark and axis of a heading such as "C2p_x", "C2p (x)" or "x C2p", or None."""
    for text in (normalize_heading(BRACKETED.sub("", heading)), normalize_heading(heading)):
        for name, axis in ((text[:-1], text[-1:]), (text[1:], text[:1])):
            if name in LANDMARK_NAMES and axis in ("x", "y"):
                return LANDMARK_NAMES[name], axis
    return None


@cache
def is_in_pixels(heading: str) -> bool:
    """Return whether a coordinate's heading has no unit in brackets other than pixels."""
    words = split_words(" ".join(BRACKETED.findall(heading)))
    return set(words) <= {"x", "y", *SYNONYMS["pixel"].split("|")}
