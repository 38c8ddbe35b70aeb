"""The README, against the published run."""

import numpy as np
import pandas as pd

from cvmlib.study.paths import ROOT

PUBLISHED = ROOT / "reports" / "public-full"


def test_the_readmes_table_is_the_published_leaderboard():
    lines = (ROOT / "README.md").read_text(encoding="utf-8").replace("**", "").splitlines()
    board = pd.read_csv(PUBLISHED / "comparison/tables/leaderboard.csv", index_col="Method")
    for method, row in board.iterrows():
        [line] = (line for line in lines if line.startswith((f"| {method} |", f"| {method} (")))
        expected = []
        for column in ("Six: kappa", "Six: accuracy", "Three: accuracy"):
            value, low, high = (row[f"{column}{end}"] for end in ("", " low", " high"))
            if np.isnan(value):
                expected.append("")
            elif column.endswith("accuracy"):
                expected.append(f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})")
            else:
                expected.append(f"{value:.2f}" + f" ({low:.2f} to {high:.2f})" * bool(low < high))
        assert [cell.strip() for cell in line.split("|")[2:5]] == expected
