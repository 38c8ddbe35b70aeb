import pandas as pd
import pytest

from cvmlib.evaluation.files import read_csv, write_csv


@pytest.mark.parametrize(
    "values", [["0326", "12"], ["NA", "null", "None"], ["=A1", "a", None], [None, None]]
)
def test_a_text_column_is_read_back_as_written(values, tmp_path):
    table = pd.DataFrame({"device": pd.array(values, dtype="str"), "stage": 3})
    write_csv(table, tmp_path / "cases.csv")
    pd.testing.assert_frame_equal(read_csv(tmp_path / "cases.csv"), table)
