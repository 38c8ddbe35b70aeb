import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from typer.testing import CliRunner

from cvmlib.cli import app
from cvmlib.clinic.check import check_cohort, describe_roles
from cvmlib.clinic.cohort import list_cohort_files, read_cohort
from cvmlib.errors import InputError

PRIVATE = ("image", "private_id")
EXPECTED = [("films/007.png", "CS3", "12.5", "F"), ("films/Zoë B.PNG", "CS5", "14", "M")]
TABLES = {
    "clean": "image,stage,age,sex\nfilms/007.png,CS3,12.5,F\nfilms/Zoë B.PNG,CS5,14,M\n",
    "european": "\ufeffFile name;CVM stage;Age (years);Gender\r\n"
    "007;III;12,5;female\r\nZoë\xa0B.png;V;14;male",
    "titled": "Patient list, 2024\n\n,,,\nfile,stage,age,sex\n\n"
    "7,cs 3,12.5,f\n,,,\nzoë b.png,5,14,m\n",
    "tabs": "Sex\tAge (months)\tCVMS\tPath\n"
    "F\t150\tII\tfilms\\007.png\nM\t168\tIV\t.\\films\\Zoë B\n",
    "ids for names": "ID,Dental stage,CVM,Age,Sex\n7.0,1,3,12y 6m,girl\nZoë B,2,5,14,boy\n",
    "names of files": "ID,Name,stage,age,sex\n1,007.png,3,12.5,F\n2,Zoë B.png,5,14,M\n",
    "units": "file,stage,age,sex\n,,(years),[F/M]\n007,3,12.5,F\nZoë B,5,14,M\n",
    "unused dates": "file,CVM,age,sex,DOB,Date (T1),Date (T2)\n007,3,12.5,F,x,1,2\nZoë B,5,14,M\n",
    "other stages": "file,Growth stage,CVM,age,sex\n007,peak,3,12.5,F\nZoë B,late,5,14,M\n",
    "unknown heading": "file,Befund,age,sex\n007,CS3,12.5,F\nZoë B,CS5,14,M\n",
    "decomposed": unicodedata.normalize("NFD", "file,stage,age,sex\n007,3,12.5,F\nZoë B,5,14,M"),
    "raters share films": "file,Examiner,stage,age,sex\n007,Al,3,12.5,F\nZoë B,Bo,5,14,M\n",
}


def get_fields(rows, *names):
    return [tuple(row[name] for name in names or ("image", "stage", "age", "sex")) for row in rows]


@pytest.mark.parametrize("kind", TABLES)
def test_tables_as_people_write_them(write_films, write_table, run_check, kind):
    write_films("films/007.png", "films/Zoë B.PNG")
    status, rows, _ = run_check(write_table(TABLES[kind]))
    assert (status, get_fields(rows)) == (0, EXPECTED)


def test_a_workbook_with_a_cover_sheet_and_merged_cells(tmp_path, write_films, run_check):
    write_films("films/007.png", "films/Zoë B.PNG")
    workbook = Workbook()
    workbook.active.append(["Read me"])
    worksheet = workbook.create_sheet("Cases")
    worksheet.append(["CVM study"])
    worksheet.append(["Device", "File name", "CVM stage", "Age", "Sex"])
    worksheet.append(["Sirona", 7, 3.0, 12.5, "F"])
    worksheet.append([None, "Zoë B", "V", 14, "M"])
    worksheet.merge_cells("A3:A4")
    workbook.save(tmp_path / "study.xlsx")
    status, rows, _ = run_check(tmp_path)
    assert (status, get_fields(rows)) == (0, EXPECTED)
    assert read_cohort(tmp_path).cases["device"].tolist() == ["device-1"] * 2


def test_every_problem_is_listed_at_once_by_row(tmp_path, write_films, write_table, run_check):
    write_films("a.png", "b.png", "c.png", "c.jpg", "d.png", "e.png", "spare.png")
    write_films("blank.png", store=np.zeros_like)
    (tmp_path / "bad.png").write_text("no")
    path = write_table(
        "Title\nfile,stage,age\na,1,9\ngone,2,9\nbad,3,9\n\nb,9,900\na,2,9\nc,1,9\nd,,9\n"
        "e,1,9,5\nblank,1,9\n,3,9\n"
    )
    status, _, messages = run_check(path)
    causes = [(4, "missing"), (5, "unreadable"), (7, "unknown stage"), (7, "an age")]
    causes += [(8, "conflicts with labels.csv row 3"), (9, "could be any"), (10, "no stage")]
    causes += [(11, "more cells"), (12, "blank"), (13, "neither")]
    errors = [line for line in messages.splitlines() if line.startswith("error")]
    assert (status, len(errors)) == (1, len(causes))
    for (row, cause), error in zip(causes, errors, strict=True):
        assert f"row {row}: " in error and cause in error
    assert "spare.png" in messages
    with pytest.raises(InputError, match=r"(?s)missing.*unreadable"):
        read_cohort(path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "no header"),
        (b"a.png,3\n", "no header"),
        (b"file,stage\n", "no stages or landmarks"),
        (b"file,age\na,12\n", "no stages or landmarks"),
        ("file,stage\nAyşe,3\n".encode("cp1254"), "save it as 'CSV UTF-8'"),
        (b"PK\3\4 and no more", "damaged"),
        (b"file,stage,sex,gender\na,3,F,M\n", "--column sex=sex or --column sex=gender"),
        (b'file,stage,note\na,3,"tall\nb,4,short\n', "quote is left open"),
        (b"file,stage,reason,p_CS1\na,CS3,,0.1\n", "model-labelled"),
    ],
)
def test_an_invalid_table_names_the_cause(tmp_path, write_films, run_check, contents, cause):
    write_films("a.png", "b.png")
    (tmp_path / "t.csv").write_bytes(contents)
    for path in (tmp_path / "t.csv", tmp_path):
        status, _, messages = run_check(path)
        assert status == 1 and cause in messages


def test_only_an_added_column_of_the_stagers_table_is_read(write_films, write_table):
    write_films("a.png")
    text = "file,stage,reason,p_CS1,C2p_x,C2p_y,Expert stage\na.png,CS3,,0.1,5,6,CS4\n"
    cohort = read_cohort(write_table(text))
    assert cohort.stages.tolist() == [4] and cohort.ratings is None
    assert np.isnan(cohort.landmarks).all()


def test_duplicates_and_patients_share_a_group_and_only_warn(write_films, write_table, run_check):
    write_films("a.png", "b.bmp", seed=1)
    write_films("c.png", "d.png")
    path = write_table("file,stage,patient\na,1,\nb,2,P 1\nc,3,p 1\nd,4,P2\nd,4,P2\n")
    status, rows, messages = run_check(path)
    assert (status, len(rows)) == (0, 4)
    for warning in ("conflicting stages (CS1, CS2)", "row 6: a duplicate", "too few", "CS5, CS6"):
        assert warning in messages
    groups = read_cohort(path).cases.set_index("private_id")["group"]
    assert groups["a"] == groups["b"] == groups["c"] != groups["d"]


@pytest.mark.parametrize(
    "text",
    [
        "file,Stage (Dr Quill),Stage (Dr Ames)\na,1,2\nb,3,\n",
        "file,rater,stage\na,Dr Quill,1\nb,Dr Quill,3\na,Dr Ames,2\n",
    ],
)
def test_several_raters(write_films, write_table, text):
    write_films("a.png", "b.png")
    for rater, expected in ((None, [[1, 2], [3, 0]]), ("ames", [[2, 1], [0, 3]])):
        cohort = read_cohort(write_table(text), rater=rater)
        ratings = cohort.ratings.fillna(0).set_index(cohort.cases["private_id"]).sort_index()
        assert (list(ratings), ratings.to_numpy().tolist()) == (["rater-1", "rater-2"], expected)
        assert cohort.cases["stage"].equals(cohort.ratings["rater-1"])
    with pytest.raises(InputError, match=r"Quill.*Ames.*'Lee'"):
        read_cohort(write_table(text), rater="Lee")


@pytest.mark.parametrize("directory", ["CS3", "3", "train/stage 3", "III", "CVMS II", "CS3/1"])
def test_stage_directories(tmp_path, write_films, run_check, directory):
    write_films(f"{directory}/a.png", "CS5/a.png")
    status, rows, _ = run_check(tmp_path)
    assert status == 0
    assert dict(get_fields(rows, "image", "stage")) == {
        f"{directory}/a.png": "CS3",
        "CS5/a.png": "CS5",
    }


def test_a_table_adds_to_stage_directories_and_an_unstaged_film_is_an_error(
    tmp_path, write_films, write_table, run_check
):
    write_films("CS1/a.png", "CS2/b.png", "CS7/c.png")
    write_table("file,age,stage\na,9,\nb,10,3\n")
    status, rows, messages = run_check(tmp_path)
    assert (status, get_fields(rows, "stage", "age")) == (
        1,
        [("CS1", "9"), ("CS3", "10"), ("", "")],
    )
    assert "CS7/c.png: it has no stage" in messages and "CS3 against CS2" in messages


@pytest.mark.parametrize("directories", [("1", "2"), ("S1", "S2"), ("I", "II")])
def test_other_directories_beside_a_table_are_not_stages(
    tmp_path, write_films, write_table, run_check, directories
):
    write_films(f"{directories[0]}/a.png", f"{directories[1]}/b.png")
    write_table("file,Rater 1,Rater 2\na,5,5\nb,6,5\n")
    status, rows, _ = run_check(tmp_path)
    assert (status, get_fields(rows, "stage")) == (0, [("CS5",), ("CS6",)])


def test_subject_directories_alone_are_not_stages(tmp_path, write_films):
    write_films("S1/a.png", "S2/b.png")
    with pytest.raises(InputError, match="no stages"):
        read_cohort(tmp_path)


def test_a_directory_must_agree_with_the_reference(tmp_path, write_films, write_table):
    write_films("CS2/a.png")
    labels = write_table("file,Rater 1,Rater 2\na,3,2\n")
    for path in (tmp_path, labels):
        with pytest.raises(InputError, match="'Rater 1' conflicts with the directory 'CS2'"):
            read_cohort(path)
        assert read_cohort(path, rater="Rater 1").stages.tolist() == [3]


def test_every_unused_file_that_could_hold_a_film_is_listed(
    tmp_path, write_films, write_table, run_check
):
    write_films("films/a.png", "later/2025/b.png")
    write_table("%PDF-1.4", "films/c.pdf")
    for path in (write_table("file,stage\na,3\n"), tmp_path):
        status, _, messages = run_check(path)
        assert status == 0 and "later/2025/b.png" in messages and "films/c.pdf" in messages


def test_the_roles_are_printed_first(write_films, write_table, run_check):
    write_films("a.png")
    path = write_table("Image,Rater 1,Rater 2,Class\na,3,4,II\n")
    expected = [
        "labels.csv: file from 'Image'; stage from 'Rater 1', 'Rater 2'; not read: 'Class'",
        "the reference is rater-1 'Rater 2'; also rater-2 'Rater 1'",
    ]
    assert describe_roles(path, rater="2") == expected
    assert run_check(path, rater="2")[2].splitlines()[:2] == expected


def test_aariz_layout(tmp_path, write_films, write_table, run_check):
    write_films("train/Cephalograms/a.png", "train/Cephalograms/b.png")
    (tmp_path / "train/Annotations").mkdir()
    write_table(json.dumps({"cvm_stage": {"value": 4}}), "train/Annotations/CVM Stages/a.json")
    write_table("cephalogram_id,machine\na,Zed\nb,Zed\n", "cephalogram_machine_mappings.csv")
    assert "b.png: it has no stage" in run_check(tmp_path)[2]
    write_table("{", "train/Annotations/CVM Stages/b.json")
    assert "b.json: the JSON is damaged" in run_check(tmp_path)[2]
    write_table(json.dumps({"cvm_stage": {"value": 4}}), "train/Annotations/CVM Stages/b.json")
    cases = read_cohort(tmp_path).cases
    assert cases[["stage", "device", "split"]].to_numpy().tolist() == [[4, "device-1", "train"]] * 2
    assert len(list_cohort_files(tmp_path)) == 5


def test_no_name_is_left_outside_the_private_columns(write_films, write_table):
    write_films("Zelda Quill.png")
    text = "case,file,patient,device,Dr Quill,Dr <script>,note\n"
    cohort = read_cohort(write_table(text + "Quill 1,Zelda Quill,Quill,Quill's,3,4,Quill\n"))
    public = cohort.cases.drop(columns=list(PRIVATE)).to_csv() + cohort.ratings.to_csv()
    public += cohort.name + cohort._repr_html_()
    assert "quill" not in public.lower() and "script" not in public
    assert cohort.cases["private_id"].tolist() == ["Quill 1"]


def test_pseudonyms_and_order_do_not_depend_on_names_rows_or_format(write_films, write_table):
    for seed in range(3):
        write_films(f"a{seed}.png", f"other/b{seed}.tif", seed=seed)
    first = read_cohort(write_table("file,stage,patient\na0,1,x\na1,2,y\na2,3,x\n")).cases
    other = read_cohort(write_table("file,stage,patient\nb1,2,k\nb2,3,m\nb0,1,m\n")).cases
    pd.testing.assert_frame_equal(
        first.drop(columns=list(PRIVATE)), other.drop(columns=list(PRIVATE))
    )


def test_formulas_and_escapes_stay_text(write_films, write_table, run_check):
    write_films("=cmd().png")
    status, rows, messages = run_check(
        write_table("file,stage,patient\n=cmd().png,3,@SUM(1)\n"), rater="\x1b[2J"
    )
    assert get_fields(rows, "image", "patient") == [("'=cmd().png", "'@SUM(1)")]
    assert status == 1 and "\x1b" not in messages


def test_the_written_table_reads_back_and_never_overwrites_the_cohort(
    tmp_path, write_films, write_table, run_check
):
    write_films("=a.png")
    path = write_table("file,stage,age\n=a.png,3,12.5\n")
    (tmp_path / "out").mkdir()
    for target in ("checked.csv", "checked.csv", "out/checked.csv"):
        assert check_cohort(tmp_path, csv=str(tmp_path / target)) == 0
        assert read_cohort(tmp_path / target).cases.index.equals(read_cohort(path).cases.index)
    for target in (path, tmp_path / "=a.png"):
        assert check_cohort(tmp_path, csv=str(target)) == 1
    assert read_cohort(path).cases["age"].tolist() == [12.5]


def test_cohort_files_reach_outside_the_tables_directory(write_films, write_table):
    image = write_films("films/a.png")
    path = write_table("file,stage\n../films/a.png,3\n", "study/labels.csv")
    marks = write_table('{"C2p": [1, 2]}', "films/a.json")
    assert list_cohort_files(path) == sorted([image, path, marks])


def test_the_command(tmp_path, write_films):
    write_films("CS2/a.png")
    result = CliRunner().invoke(app, ["check", str(tmp_path), "--csv", "-"])
    assert result.exit_code == 0
    assert result.stdout.startswith("case,patient,image,stage,age,sex\ncase-")
    assert result.stdout.endswith(",,CS2/a.png,CS2,,\n")
    assert CliRunner().invoke(app, ["check", str(tmp_path / "none")]).exit_code == 1


def test_the_extra_columns_are_kept_beside_the_cases(write_films, write_table):
    write_films("a.png", "b.png")
    text = "file;Rater 1;Rater 2;age;Class;ANB;Appliance\na;3;4;9;II;4,5;None\nb;5;5;9;;n/a;RME\n"
    cohort = read_cohort(write_table(text))
    assert cohort.extra.index.equals(cohort.cases.index)
    first, second = (cohort.select(cohort.stages == stage).extra for stage in (3, 5))
    assert first.to_dict("records") == [{"Class": "II", "ANB": 4.5, "Appliance": "None"}]
    assert second.isna().to_numpy().tolist() == [[True, True, False]]


def test_an_extra_column_of_ambiguous_numbers_stays_text(write_films, write_table):
    write_films("a.png", "b.png")
    extra = read_cohort(write_table("file;stage;Dose\na;3;4.5\nb;3;1,200\n")).extra
    assert sorted(extra["Dose"]) == ["1,200", "4.5"]


def test_no_stage_is_among_the_extra_columns(write_films, write_table):
    write_films("a.png")
    for text, columns in (
        (
            "file,stage,p_CS1,range_to,C2_concavity,Expert stage,Site\na,CS3,0,CS4,9,4,x\n",
            {},
        ),
        ("file,Rater 1,Rater 2,Site\na,3,4,x\n", {"stage": "Rater 1"}),
    ):
        assert list(read_cohort(write_table(text), columns=columns).extra) == ["Site"]


def test_an_extra_value_on_which_a_cases_rows_differ_is_missing(write_films, write_table):
    write_films("a.png")
    cohort = read_cohort(write_table("file,rater,stage,Seconds,Site\na,x,3,20,\na,y,4,31,North\n"))
    assert cohort.extra.fillna({"Seconds": 0}).to_numpy().tolist() == [[0, "North"]]


def test_device_names_are_normalized(write_films, write_table):
    for name in "abc":
        write_films(f"{name}.png")
    cohort = read_cohort(write_table("file,stage,device\na,3,Sirona\nb,4,SIRONA.\nc,5,Planmeca\n"))
    assert sorted(cohort.cases["device"].value_counts()) == [1, 2]
