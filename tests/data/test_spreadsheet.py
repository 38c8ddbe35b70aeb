import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.data.spreadsheet import encode_csv, escape_cell, format_csv, unescape_cell


@pytest.mark.parametrize("text", ["=cmd()", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1"])
def test_a_formula_becomes_text(text):
    assert escape_cell(text) == f"'{text}"


@pytest.mark.parametrize("value", [-1.5, -3, "-1.5", "+2e-3", "a=b", "O'Neill", "", None])
def test_numbers_and_plain_text_are_unchanged(value):
    assert escape_cell(value) == value


@settings(derandomize=True)
@given(st.lists(st.text("=+-@'\",; \t\r\n1a"), min_size=2, max_size=3))
def test_a_written_row_reads_back(cells):
    (row,) = csv.reader(io.StringIO(format_csv([cells]), newline=""))
    assert [unescape_cell(cell) for cell in row] == cells
    assert not any(cell.startswith(("=", "@")) for cell in row)


def test_a_file_gets_a_byte_order_mark_where_excel_needs_one():
    assert encode_csv([["a", 1]]) == b"a,1\n"
    assert encode_csv([["côté", 1]]) == b"\xef\xbb\xbfc\xc3\xb4t\xc3\xa9,1\n"
