import re
import shlex

import pytest

from cvmlib.clinic.cohort import list_cohort_files, read_cohort
from cvmlib.clinic.options import parse_columns
from cvmlib.errors import InputError


@pytest.fixture
def read_stages(write_films, write_table):
    """Returns each rater's stage of the one film in a table."""

    def read(headings, row, *, upper_row="", **options):
        write_films("a.png")
        cohort = read_cohort(write_table(f"{upper_row}\nfile,{headings}\na,{row}\n"), **options)
        return list(cohort.stages if cohort.ratings is None else cohort.ratings.iloc[0])

    return read


def extract_options(error):
    """Returns the values of the `--column` options in a message, as a shell would split them."""
    words = shlex.split(re.search(r"Give (.*) or, to read none", str(error))[1])
    return [word for word in words if word not in ("--column", "or")]


@pytest.mark.parametrize(
    "heading",
    [
        *("stage", "CVM stage", "CS", "CVMI", "C.V.M.", "Stage (1-6)", "CVM stage (CS1-CS6)"),
        *("Expert stage", "Consensus", "label", "Stadium", "Stage (Dr Ames)", "Rater 1"),
        *("Cervical vertebral maturation", "Cervical vertebral maturation (CVM) stage"),
    ],
)
def test_known_stage_heading(read_stages, heading):
    assert read_stages(heading, "3") == read_stages(f"Class,{heading},Observer", "II,3,1") == [3]


@pytest.mark.parametrize(
    "other",
    [
        *("Class", "Skeletal class", "Grade", "label", "Observer", "Examiner no", "Orthodontist"),
        *("SMI stage", "Hand-wrist stage", "MP3 stage", "Stage (Fishman)", "Dental stage"),
        *("Growth stage", "CVM confidence", "CVM group", "AI stage", "Automatic CVM", "Visit"),
    ],
)
def test_other_numbers_beside_an_explicit_stage(read_stages, other):
    assert read_stages(f"{other},CVMI", "2,3") == read_stages(f"stage,{other}", "CS3,2") == [3]


@pytest.mark.parametrize("heading", ["Class", "Observer", "CVM (Baccetti 2005)", "CVM T1", ""])
def test_sole_column_whose_cells_name_the_method(read_stages, heading):
    assert read_stages(f"Session,{heading}", "S1,CS3") == [3]


@pytest.mark.parametrize(
    "headings",
    [
        *("Stage (Dr Ames),Stage (Dr Quill)", "rater_a,rater_b", "Examiner 1,Examiner 2"),
        *("CVM R1,CVM R2", "Dr Ames,Dr Quill", "Rater (A),Rater (B)", "Expert CVM,Consensus"),
        *("CVM reading 1,CVM reading 2", "First observer,Second observer"),
        "Dr Ames stage,Stage by Prof Quill",
    ],
)
def test_known_rater_forms(read_stages, headings):
    assert read_stages(headings, "3,4") == [3, 4]


@pytest.mark.parametrize(
    "headings",
    [
        *("CVM stage (0-5)", "CVM (1=pre-peak 2=peak 3=post-peak)", "CVM (Baccetti 2002)"),
        *("Growth stage", "SMI stage", "CVM method", "CVM T1", "Dr Ames class", "Dr O'Neil's CVM"),
        *("Stage,CVM", "Stage,Skeletal maturation", "CVM observer,CVM", "CVM,CVM", "stage,Rater 2"),
        *("CVM T1,CVM T2", "Stage pre,Stage post", "CVM,CVM follow-up", "Initial CVM,Final CVM"),
        *("Rater 1 T1,Rater 1 T2", "Rater 1 (first),Rater 2", "MP3 stage,Observer 1"),
        *("Acme CVM,Expert CVM", "Observer 1,CVM Observer 1", "CVM stage,Examiner AB"),
        "CVM,Human",
    ],
)
def test_ambiguous_headings_give_an_option_for_each_column(read_stages, tmp_path, headings):
    stages = [3, 4][: headings.count(",") + 1]
    row = ",".join(map(str, stages))
    with pytest.raises(InputError, match="could be the stage") as caught:
        read_stages(headings, row)
    assert tmp_path / "a.png" in list_cohort_files(tmp_path)
    options = extract_options(caught.value)
    assert read_stages(headings, row, columns=parse_columns(options)) == stages
    assert read_stages(headings, row, columns=parse_columns(options[-1:])) == stages[-1:]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *(("Class", "III"), ("Automatic CVM", "CS3"), ("Predicted stage", "3")),
        *(("CephX", "CS3"), ("A.I. stage", "CS3"), ("ResNet50", "CS3")),
    ],
)
def test_a_sole_unselected_column_is_offered(run_check, write_films, write_table, heading, cell):
    write_films("a.png")
    status, _, messages = run_check(write_table(f"file,{heading}\na,{cell}\n"))
    assert status == 1 and extract_options(messages) == [f"stage={heading}"]


def test_a_programs_stage_is_never_the_reference(read_stages, write_films, write_table):
    assert read_stages("Automatic CVM,Expert CVM", "CS2,CS3") == [3]
    path = write_table("file,rater,stage\na,AI,2\na,Dr Ames,3\n")
    with pytest.raises(InputError, match="seems to be a program"):
        read_cohort(path)
    assert read_cohort(path, rater="Ames").stages.tolist() == [3]
    with pytest.raises(InputError, match="seems to be a program"):
        read_stages("rater,stage", "CephX,2")
    assert read_stages("AI CVM,Manual CVM", "2,3") == [3]


@pytest.mark.parametrize(
    ("upper_row", "headings", "row", "expected"),
    [
        (",MP3 stage,,CVM stage,", "Observer 1,Observer 2," * 2, "1,2,3,4", [3, 4]),
        (",CVM,,Hand-wrist,", "Observer 1,Observer 2," * 2, "3,4,1,2", [3, 4]),
        (",Observer 1,,Observer 2,", "SMI,CVM,SMI,CVM", "1,3,2,4", [3, 4]),
        (",Software,Expert", "CVM,CVM", "2,3", [3]),
        (",Software,Expert", "CVM stage,Stage", "2,3", [3]),
        (",Demographics,,", "Age,Sex,Stage", "12,F,3", [3]),
        ("Date:,3 March 2024", "Stage", "3", [3]),
        ("Date,2024-03-03", "Stage", "3", [3]),
        ("Thesis data, Cairo University", "Stage", "3", [3]),
    ],
)
def test_group_labels_above_the_header(read_stages, upper_row, headings, row, expected):
    assert read_stages(headings, row, upper_row=upper_row) == expected


def test_headings_split_between_two_rows(write_films, write_table):
    write_films("a.png")
    cohort = read_cohort(write_table("File,Age,CVM stage,\n,,Observer 1,Observer 2\na,12,3,4\n"))
    assert cohort.ratings.to_numpy().tolist() == [[3, 4]] and cohort.cases["age"].tolist() == [12]


def test_observers_of_another_scale_are_not_read(read_stages):
    with pytest.raises(InputError, match="'Hand-wrist Observer 1', 'Hand-wrist Observer 2' could"):
        read_stages("Observer 1,Observer 2", "3,4", upper_row=",Hand-wrist,")


@pytest.mark.parametrize(
    ("upper_row", "headings", "row"),
    [
        ("MP3 staging", "Observer 1,Observer 2", "3,4"),
        ("Image quality scores", "Observer 1,Observer 2", "3,4"),
        ("Hand-wrist films\n", "Stage", "3"),
        ("Key: 1 = early; 2 = middle; 3 = late", "CVM stage", "3"),
        ("I,Pre-pubertal\nII,Pubertal\nIII,Post-pubertal\n", "Stage", "III"),
        ("", "Stage,,Key", "3,,1=pre-peak 2=peak 3=post-peak"),
    ],
)
def test_a_title_or_key_of_another_scale_raises_the_question(read_stages, upper_row, headings, row):
    with pytest.raises(InputError, match="could be the stage") as caught:
        read_stages(headings, row, upper_row=upper_row)
    columns = parse_columns(extract_options(caught.value))
    assert read_stages(headings, row, upper_row=upper_row, columns=columns)[0] == 3


@pytest.mark.parametrize(
    ("upper_row", "heading", "cell"),
    [
        ("CVM staging", "Observer 1", "3"),
        ("Stages", "Observer 1", "3"),
        ("Staging at Smith Dental College", "Stage", "3"),
        ("CVM against MP3", "CVM", "3"),
        ("MP3 study", "Observer 1", "CS3"),
        ("1=CS1 2=CS2 3=CS3 4=CS4 5=CS5 6=CS6", "Stage", "3"),
        ("Side: 1=left 2=right", "Stage", "3"),
    ],
)
def test_an_ordinary_title_or_key_needs_no_option(read_stages, upper_row, heading, cell):
    assert read_stages(heading, cell, upper_row=upper_row) == [3]


def test_an_unreadable_reference_is_not_replaced(read_stages):
    with pytest.raises(InputError, match="'Consensus' is empty"):
        read_stages("Consensus,Rater 1,Rater 2", ",3,4")
    with pytest.raises(InputError, match=r"'Consensus', unknown stage '3\.5'"):
        read_stages("Consensus,Rater 1,Rater 2", "3.5,3,4")
    assert read_stages("Rater 1,Rater 2", "3,") == [3]


def test_options_set_the_order_of_raters(read_stages):
    columns = parse_columns(["stage=Quill", "stage = Ames"])
    assert read_stages("Ames,Quill", "3,4", columns=columns) == [4, 3]


def test_options_name_any_column(write_films, write_table):
    write_films("a.png")
    path = write_table("Hasta listesi\nDosya;Evre;Yaş;Age\na;3;12,5;40\n")
    cohort = read_cohort(path, columns={"file": "Dosya", "stage": "Evre", "age": "Yaş"})
    assert cohort.cases[["stage", "age"]].to_numpy().tolist() == [[3, 12.5]]


@pytest.mark.parametrize(
    ("pair", "cause"),
    [("stage=CVN", "no column 'CVN'"), ("stag=CVM", "got 'stag'"), ("CVM", "ROLE=HEADING")],
)
def test_an_invalid_option_is_an_error(read_stages, pair, cause):
    with pytest.raises(InputError, match=cause):
        read_stages("CVM", "3", columns=parse_columns([pair]))


def test_our_models_stage_cannot_be_named(read_stages):
    with pytest.raises(InputError, match="model-labelled"):
        read_stages("stage,p_CS1", "CS3,0.1", columns={"stage": "stage"})
