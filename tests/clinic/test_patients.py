import pytest

from cvmlib.clinic.cohort import read_cohort
from cvmlib.errors import InputError


@pytest.fixture
def read_cases(write_films, write_table):
    """Returns the cases of a table with these further columns, in the rows' order."""

    def read(headings, *rows, **options):
        write_films(*(f"{index}.png" for index in range(len(rows))))
        lines = "".join(f"{index},CS3,{row}\n" for index, row in enumerate(rows))
        cases = read_cohort(write_table(f"file,stage,{headings}\n{lines}"), **options).cases
        return cases.sort_values("image")

    return read


@pytest.mark.parametrize("headings", ["Name,Surname", "First name,Last name", "Vorname,Name"])
def test_the_parts_of_a_name_are_joined(read_cases, headings):
    cases = read_cases(headings, "Maria,Lopez", "Maria,Garcia", "maria,LOPEZ")
    assert cases["group"].factorize()[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("headings", "first", "later"),
    [("Patient ID,Notes", "1,", "01,"), ("record_id,Notes", "1,", "1,"), ("ID,Name", "1,Al", "1,")],
)
def test_sex_and_birth_given_once_hold_for_all_rows(read_cases, headings, first, later):
    rows = f"{later},,,2023-03-15", f"{first},F,2010-03-15,2022-03-15", "2,,,,2022-03-15"
    cases = read_cases(f"{headings},sex,dob,xray_date", *rows)
    assert cases["age"].fillna(0).tolist() == [13, 12, 0]
    assert cases["sex"].fillna("").tolist() == ["F", "F", ""]


@pytest.mark.parametrize(
    ("heading", "first", "second", "cause"),
    [
        ("DOB", "2001-01-15", "2010-05-20", r"dates of birth in 'DOB' \(2001-01-15, 2010-05-20\)"),
        ("Gender", "F", "M", "sexes in 'Gender'"),
    ],
)
def test_one_patients_rows_must_agree(read_cases, heading, first, second, cause):
    rows = f"Centre,Patient ID,{heading}", f"A,1,{first}", f"B,1,{second}"
    with pytest.raises(InputError, match=f"the patient '1' has conflicting {cause}"):
        read_cases(*rows)
    assert read_cases(*rows, columns={"patient": "Centre+Patient ID"})["group"].nunique() == 2


def test_two_spellings_of_one_date_of_birth_agree(read_cases):
    assert read_cases("Patient,DOB", "P1,15/03/2010", "P1,15 Mar 2010")["group"].nunique() == 1


@pytest.mark.parametrize("heading", ["Patient ID", "Study ID"])
@pytest.mark.parametrize("cell", ["2.02401E+12", '"2,02E+12"', "2E+12"])
def test_a_rounded_id_is_an_error(read_cases, heading, cell):
    with pytest.raises(InputError, match=f"column '{heading}', the id .* was rounded"):
        read_cases(heading, cell)


def test_a_qualified_heading_is_asked_about_and_not_dropped(read_cases):
    rows = "Patient ID (anon),Name", "a,Al", "a,Bo"
    with pytest.raises(InputError, match=r"--column 'patient=Patient ID \(anon\)'"):
        read_cases(*rows)
    assert read_cases(*rows, columns={"patient": "Patient ID (anon)"})["group"].nunique() == 1
    assert read_cases(*rows, columns={"patient": ""})["group"].nunique() == 2
