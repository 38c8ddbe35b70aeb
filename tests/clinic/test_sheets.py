import datetime
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from openpyxl.styles import Font

from cvmlib.clinic.cohort import read_cohort
from cvmlib.clinic.findings import Findings
from cvmlib.clinic.options import CohortOptions
from cvmlib.clinic.sheets import decode_text, read_sheet
from cvmlib.data.file_size import MAX_DOCUMENT_BYTES
from cvmlib.errors import InputError

ROWS = [["file", "stage", "DOB", "Date of film"], ["Zoë", "3", "2012-03-04", "2023-09-04"]]


def read_cells(path):
    sheet = read_sheet(path, CohortOptions(), Findings())
    return [sheet.headings, *sheet.rows.values()]


@pytest.fixture
def workbook():
    workbook = Workbook()
    workbook.active.append(ROWS[0])
    workbook.active.append(["Zoë", 3, datetime.date(2012, 3, 4), datetime.datetime(2023, 9, 4)])
    return workbook


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Zoë"]),
        ("cp1252", ["José Muñoz", "Hélène Lefèvre", "Søren Åberg"]),
        ("cp1251", ["Иванов Пётр", "Смирнова Анна", "Кузнецов Олег"]),
        ("utf-16", ["Ayşe Yılmaz", "Łukasz Wójcik", "王小明"]),
    ],
)
def test_text_as_excel_saves_it(tmp_path, write_films, run_check, encoding, names):
    write_films(*(f"{name}.png" for name in names))
    text = "file\tstage\tpatient\r\n" + "".join(f"{name}\t3\t{name}\r\n" for name in names)
    (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    (tmp_path / "notes.txt").write_text("Name\nAsk about the scanner\n")
    for path in (tmp_path / "labels.txt", tmp_path):
        status, cases, _ = run_check(path)
        assert (status, [case["patient"] for case in cases]) == (0, names)


@settings(derandomize=True, deadline=None)
@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_always_detected(text, encoding):
    text = f"file,stage\n{text}"
    assert decode_text("", text.encode(encoding), Findings()) == text


def test_a_format_is_detected_by_content(tmp_path, workbook):
    workbook.save(tmp_path / "a.csv")
    (tmp_path / "b.xls").write_text("\n".join(map("\t".join, ROWS)), "utf-8")
    assert read_cells(tmp_path / "a.csv") == read_cells(tmp_path / "b.xls") == ROWS


def test_xls():
    assert read_cells(Path(__file__).with_name("labels.xls")) == ROWS


def test_ods(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(map(cell.format, r))}</table:table-row>" for r in ROWS
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="A">{body}</table:table>')
    assert read_cells(tmp_path / "a.ods") == ROWS


def test_a_workbooks_dates_and_a_styled_last_row(tmp_path, write_films, workbook):
    write_films("Zoë.png")
    workbook.active["E1048576"].font = Font(bold=True)
    hidden = workbook.create_sheet("Old", 0)
    hidden.append(["file", "stage"])
    hidden.append(["Zoë", 1])
    hidden.sheet_state = "hidden"
    workbook.save(tmp_path / "a.xlsx")
    assert read_cohort(tmp_path).cases[["stage", "age"]].to_numpy().tolist() == [[3, 11.5]]


def test_a_sheet_past_the_limit_is_refused(tmp_path, workbook, monkeypatch):
    monkeypatch.setattr("cvmlib.clinic.sheets.MAX_CELLS", 7)
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="over 7 cells"):
        read_cells(tmp_path / "a.xlsx")


def test_other_size_limits(tmp_path, workbook, write_table, monkeypatch):
    monkeypatch.setattr("cvmlib.clinic.sheets.MAX_CELLS", 3)
    monkeypatch.setattr("cvmlib.clinic.sheets.MAX_UNZIPPED_BYTES", 1000)
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="unzipped, the workbook has over 1,000 bytes"):
        read_cells(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="over 3 cells"):
        read_cells(write_table("file,stage\na,3\n"))


@pytest.mark.parametrize("name", ["labels.csv", "landmarks.csv", "scan.json", "scan.xml"])
def test_an_oversized_file_is_refused_by_name(tmp_path, write_films, write_table, name):
    write_films("a.png")
    path = write_table("file,stage\na,3\n")
    with (tmp_path / name).open("wb") as stream:
        stream.truncate(MAX_DOCUMENT_BYTES + 1)
    with pytest.raises(InputError, match=f"{name}: .* over the limit of 100 MB"):
        read_cohort(path)


@pytest.mark.parametrize("heading", ["Patient ID", "Consensus"])
def test_a_column_of_uncached_formulas_is_an_error(tmp_path, write_films, heading):
    write_films("a.png")
    workbook = Workbook()
    workbook.active.append(["file", "Rater 1", heading, "Notes"])
    workbook.active.append(["a", 3])
    workbook.save(tmp_path / "a.xlsx")
    assert read_cohort(tmp_path).stages.tolist() == [3]
    workbook.active["C2"] = "=B2"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=f"'{heading}' is empty"):
        read_cohort(tmp_path)


def test_a_later_sheet_named_cvm_is_an_error(tmp_path):
    workbook = Workbook()
    for sheet in (workbook.active, workbook.create_sheet("CVM")):
        sheet.append(["file", "Observer 1"])
        sheet.append(["a", 3])
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="sheet 'Sheet' or 'CVM'"):
        read_cells(tmp_path / "a.xlsx")


def test_a_ditto_mark_does_not_hide_the_next_row(write_films, write_table):
    write_films("a.png", "b.png", "c.png")
    with pytest.raises(InputError, match="row 3: a quote is left open"):
        read_cohort(write_table('file,stage,patient\na,2,P1\nb,3,"\nc,4,P2\n'))


def test_sd_is_a_summary_only_after_another(write_films, write_table):
    write_films("a.png")
    path = write_table("Patient's name,file,stage\nSD,a,2\nMean,,2\nSD,,0\n")
    assert read_cohort(path).cases[["patient", "stage"]].to_numpy().tolist() == [["patient-1", 2]]
