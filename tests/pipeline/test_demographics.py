"""What the train notebooks do with ages and sexes. They run on a small table, up to their fits."""

from pathlib import Path
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest

from cvmlib import Study
from cvmlib.models import BySex
from cvmlib.reporting import draw_phantom_case

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
RUNS = [
    ({"cohort": "clinic.csv", "pipeline": True}, False),
    ({"cohort": "clinic.csv", "pipeline": True, "galleries": True}, True),
    ({"cohort": "clinic.csv"}, True),
    ({"cohort": "phantom", "pipeline": True}, True),
]


@pytest.fixture(scope="module")
def cases():
    table = pd.concat([draw_phantom_case(stage) for stage in (1, 3, 6)], ignore_index=True)
    return table.assign(cohort="x", reason="", stage=[1, 3, 6], age=[8, 12, 17], sex=list("FMF"))


@pytest.fixture
def run_until_fits(cases, monkeypatch):
    facts = {}
    for name, value in {"cases": cases, "films": cases, "shapes": None}.items():
        monkeypatch.setattr(Study, name, value)
    monkeypatch.setattr(Study, "save", lambda *_: None)
    monkeypatch.setattr(Study, "note", lambda _, **values: facts.update(values))

    def run_cells(directory, run):
        namespace = {}
        for cell in nbformat.read(NOTEBOOKS / directory / "train.ipynb", 4).cells:
            if cell.cell_type == "code":
                source, fits, _ = cell.source.partition("results = study.cross_validate")
                exec(source, namespace)
                namespace["run"] = run
                if fits:
                    break
        return SimpleNamespace(variants=namespace["variants"], facts=facts)

    return run_cells


@pytest.mark.parametrize(("run", "expected"), RUNS)
def test_tripodnet_has_a_model_for_each_sex_only_if_private(run_until_fits, run, expected):
    variants = run_until_fits("05_tripodnet", run).variants
    assert isinstance(variants["main"], BySex) == expected


@pytest.mark.parametrize(("run", "expected"), RUNS)
def test_stacking_records_correlations_with_age_and_sex_only_if_private(
    run_until_fits, run, expected
):
    correlations = run_until_fits("06_stacking", run).facts["correlations"]["x"]
    assert ("Age" in correlations, "Male" in correlations) == (expected, expected)
