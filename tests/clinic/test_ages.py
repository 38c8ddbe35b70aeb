from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.clinic.ages import parse_age, parse_date_candidates
from cvmlib.clinic.cohort import read_cohort
from cvmlib.clinic.columns import Column
from cvmlib.errors import InputError


@pytest.fixture
def read_ages(write_films, write_table):
    """The ages that a table with these further columns gives its films, in the rows' order."""

    def read(headings, *rows, **options):
        write_films(*(f"{n}.png" for n in range(len(rows))))
        lines = "".join(f"{n},CS3,{row}\n" for n, row in enumerate(rows))
        cases = read_cohort(write_table(f"file,stage,{headings}\n{lines}"), **options).cases
        return cases.sort_values("private_id")["age"].fillna(0).tolist()

    return read


@pytest.mark.parametrize(
    "text", ["12.5", "12,5", "12.5 years", "12y 6m", "12 yrs, 6 mos", "150 months"]
)
def test_spellings_of_an_age(text):
    assert parse_age(text) == 12.5


@pytest.mark.parametrize("text", ["150", "0", "-3", "12;6", "12-13", "2012-05-01", "inf", "1_2"])
def test_invalid_ages(text):
    with pytest.raises(InputError, match="expected a"):
        parse_age(text)


@pytest.mark.parametrize(
    ("headings", "row"),
    [
        ("Age (yrs)", "7.5"),
        ("Age (mths)", "90"),
        ("age_in_months", "90"),
        ("Age at film (months)", "90"),
        ("Alter (Monate)", "90"),
        ("Age (yrs/months)", "7/6"),
        ("Age (y;m)", "7;06"),
        ("Age years-months", "7y 6m"),
        ("Age (years),Age (months)", "7,6"),
        ("age_years,age_months", "7.5,90"),
        ("Age (dental),Skeletal age,Age", "9,10,7.5"),
        ("Age at menarche,Age at film", "12,7.5"),
        ("Age,DOB,Date of film", "7.5,01/02/2010,03/08/2017"),
        ("Age at start of treatment,DOB,Date of film", "5,2012-03-15,2019-09-15"),
        ("DOB (yy/mm/dd),Date of film (yy/mm/dd)", "12/03/15,19/09/15"),
        ("Born (YY-MM-DD),Date", "12-03-15,19-09-15"),
        ("DOB (dd/mm/yy),Date (mm/dd/yy)", "01/03/12,09/01/19"),
        ("Date of birth,Date of film", "2012-03-15,2019-09-15"),
        ("DOB,X-ray date,Date", "15/03/2012,14/09/2019,2024-01-01"),
        ("PatientBirthDate,StudyDate", "20120315,20190915"),
        ("Birthdate,Ceph date", "3/15/12,9/15/19 10:30 AM"),
        ("D.O.B.,Date taken", '15-Mar-12,"September 15th, 2019"'),
        ("Geburtsdatum,Aufnahmedatum", "01.03.2012,31.08.2019"),
        ("Born (mm/dd/yyyy),Date", "03/01/2012,09/01/2019"),
        ("DOB,Exam date", "40983,43723"),
    ],
)
def test_age_sources(read_ages, headings, row):
    assert read_ages(headings, row) == [7.5]


@pytest.mark.parametrize(
    ("headings", "rows", "cause"),
    [
        ("Age (yrs/months)", ["9.6"], "years and months or decimal years"),
        ("Age (yy.mm)", ["9.10"], "years and months or decimal years"),
        ("Age at T1,Age at T2", ["9,11"], "--column 'age=Age at T1' or --column 'age=Age at T2'"),
        ("Age at start of treatment", ["9"], "--column 'age=Age at start of treatment'"),
        ("Age,DOB,Date of film", ["10,2008-03-15,2023-03-20"], "15.0 years, but the age is 10"),
        ("Age,DOB,Date of film", ["7.5,01/02/2010,03/04/2020"], "but the age is 7.5"),
        ("Age (years),Age (months)", ["7,150"], "150 months is not the age of 7 years"),
        ("DOB,Date of film", ["01/02/2012,03/04/2024"], "cannot be told apart"),
        ("DOB,Date of film", ["2012-02-20,03/04/2024"], "cannot be told apart"),
        ("DOB,Date of film", ["20/02/2012,03/04/2024", "02/20/2012,2024-01-01"], "told apart"),
        ("DOB,Date of film", ["20/02/2012,2024-01-21", "2012-04-03,2024-01-21"], "swapped"),
        ("DOB,Date of film", ["2012-02-30,2024-01-01"], "expected a date"),
        ("DOB,Date of film", ["2012,2024-01-01"], "expected a date"),
        ("DOB,Date of film", ["2024-01-01,2012-01-01"], "-12.0 years"),
    ],
)
def test_an_ambiguous_age_is_refused(read_ages, headings, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_ages(headings, *rows)


def test_years_and_months_under_one_label(write_films, write_table):
    write_films("a.png")
    cohort = read_cohort(write_table("File,Age,,CVM\n,Years,Months,\na,12,6,3\n"))
    assert cohort.cases["age"].tolist() == [12.5]


def test_one_date_determines_the_order_of_all(read_ages):
    rows = "01/03/2012,01/09/2023", "20/01/2011,20/01/2024", ",01/01/2024"
    assert read_ages("DOB,Date of film", *rows) == [11.5, 13, 0]


def test_dates_can_be_left_unread(read_ages):
    assert read_ages("DOB,Date", "01/02/2012,03/04/2024", columns={"birth": ""}) == [0]


def test_a_bare_date_beside_a_rater_may_be_the_ratings(read_ages):
    assert read_ages("DOB,Observer,Date", "2012-03-15,Al,2024-03-15") == [0]


@settings(derandomize=True)
@given(
    st.lists(st.integers(0, 20_000), min_size=1, max_size=4),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%Y%m%d"]),
)
def test_a_date_is_parsed_or_ambiguous(offsets, date_format):
    days = [date(1970, 1, 1) + timedelta(offset) for offset in offsets]
    texts = [day.strftime(date_format) for day in days]
    column = Column("", texts)
    for day, candidates in zip(days, parse_date_candidates(column, [column]), strict=True):
        assert day in {candidate.date() for candidate in candidates}
        if len(candidates) > 1:
            assert all(other.day <= 12 for other in days) and "%Y" not in date_format[:2]


@pytest.mark.parametrize(("unit", "expected"), [("(years)", 96), ("(months)", 8), ("[mo]", 8)])
def test_a_row_of_units_gives_the_unit_of_the_age(unit, expected, write_films, write_table):
    write_films("0.png")
    cohort = read_cohort(write_table(f"file,stage,Age\n,,{unit}\n0,CS3,96\n"))
    assert cohort.cases["age"].tolist() == [expected]
