import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.clinic.cells import parse_number, parse_sex
from cvmlib.clinic.stages import StageParser
from cvmlib.errors import InputError


def parse_stages(heading, *texts):
    parser = StageParser(heading, texts)
    return [parser.parse(text) for text in texts]


@pytest.mark.parametrize(
    "text",
    [
        "3",
        "03",
        "3.0",
        "3,0",
        "CS3",
        "cs 3",
        "CS-3",
        "CVS3",
        "III",
        "Ⅲ",
        "CS III",
        "Stage 3",
        "CVM 3",
        "CVM-S3",
        "CVMI 3",
        "CVMI3",
        "CVMI-III",
        "CVMI stage 3",
        "CVMIII",
        "CVM stage III",
        "ＣＳ３",
    ],
)
def test_spellings_of_a_stage(text):
    assert parse_stages("stage", text) == [3]


@pytest.mark.parametrize(
    "text", ["0", "7", "3.5", "CS3-4", "3/4", "CS", "CVMI", "33", "peak", "VII", "-3"]
)
def test_invalid_stages(text):
    with pytest.raises(InputError, match="unknown stage"):
        parse_stages("stage", text)


def test_cvms_is_the_five_stage_scheme():
    assert parse_stages("stage", "CVMS II", "cvms iii", "CVMS-IV", "CVMS5", "CS1") == [
        3,
        4,
        5,
        6,
        1,
    ]
    assert parse_stages("CVMS", "II", "V") == [3, 6]
    assert parse_stages("CVMStage", "II", "V") == [2, 5]
    assert parse_stages("CVMS", "II", "VI") == [2, 6]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (("stage", "CVMS I"), "both CS1 and CS2"),
        (("stage", "CVMS VI"), "not in the five-stage"),
        (("stage", "CVMS II", "III"), "either scheme"),
        (("CVMS", "2"), "either scheme"),
    ],
)
def test_an_ambiguous_scheme_is_refused(column, cause):
    with pytest.raises(InputError, match=cause):
        parse_stages(*column)


def test_sex():
    assert list(map(parse_sex, ["f", "Female", "M.", "männlich", "other"])) == [*"FFMM", None]
    with pytest.raises(InputError, match="female or male"):
        parse_sex("1")


@settings(derandomize=True)
@given(st.integers(-999_999, 999_999), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_locale(hundredths, separators):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", separators))
    assert parse_number(text) == hundredths / 100
