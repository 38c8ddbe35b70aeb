"""The stage runner, on notebooks of a few lines."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from cvmlib import Study
from cvmlib.errors import InputError
from cvmlib.pipeline import stage
from cvmlib.pipeline.notebooks import METADATA, WIDGET_MIME_TYPE, make_publishable
from cvmlib.regions.necks import Necks
from cvmlib.study.params import format_yaml
from cvmlib.study.paths import ROOT
from cvmlib.study.run import Run


def build_notebook(*cells):
    parameters = new_code_cell("run = {}\nepochs = 1", metadata={"tags": ["parameters"]})
    return new_notebook(cells=[new_markdown_cell("# Title"), parameters, *cells], metadata=METADATA)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr("cvmlib.study.paths.ROOT", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "1")

    def train_source(source, **parameters):
        nbformat.write(build_notebook(new_code_cell(source)), "train.ipynb")
        (tmp_path / "params.yaml").write_text(format_yaml({"region": parameters}))
        files = {"output": "report", "params_file": "params.yaml"}
        run = Run(name="x", cohort="phantom", phantoms=6, folds=2, pipeline=True, **files)
        stage.train_study("region", tmp_path / "train.ipynb", run)
        return run

    return train_source


def test_an_unknown_parameter_is_an_error(train):
    with pytest.raises(InputError, match="no parameter 'epoch'; it has: epochs"):
        train("", epoch=5)


def test_a_failure_is_short_and_points_at_the_traceback(train):
    with pytest.raises(InputError) as error:
        train("1 / (epochs - 5)", epochs=5)
    assert str(error.value).splitlines() == [
        "ZeroDivisionError: division by zero",
        "The traceback is in cell 3 of runs/x/notebooks/region/train.ipynb",
    ]


def test_only_a_lack_of_films_skips_a_study(train, tmp_path):
    with pytest.raises(InputError, match=r"^a bad setting$"):
        train("from cvmlib.errors import InputError\nraise InputError('a bad setting')")
    run = train("from cvmlib.study.study import NoFilmsError\nraise NoFilmsError('none')")
    assert Necks.read(tmp_path / "report/region/landmarks.csv", "clinic").table.empty
    Study("data", run).note()
    stage.report_study("region", tmp_path / "train.ipynb", run)
    assert "needs staged films" in run.get_notebook_copy("region").read_text()


@pytest.mark.parametrize("path", ["/srv/Jane Roe/films", r"C:\Users\Jane Roe", "Jane Roe/x.csv"])
def test_a_published_notebook_has_no_path_name_or_warning(path):
    outputs = [
        new_output("stream", name="stderr", text="UserWarning: noisy"),
        new_output("stream", name="stdout", text="WARNING:tensorflow: noisy"),
        new_output("display_data", {"text/plain": "noisy 0%", WIDGET_MIME_TYPE: {"model_id": "1"}}),
        new_output("display_data", {"text/plain": f"read 3 of 4 from {path}\nin {ROOT}/runs"}),
    ]
    executed = build_notebook(
        new_code_cell(f"run = {path!r}", metadata={"tags": ["injected-parameters"]}),
        new_markdown_cell("Aariz", metadata={"tags": ["public"]}),
        new_markdown_cell("Aariz again", metadata={"tags": ["published"]}),
        new_code_cell("work()", outputs=outputs),
    )
    executed.metadata["papermill"] = {"parameters": {"run": {"rater": "Dr Roe"}}}
    text = nbformat.writes(make_publishable(executed, Run(cohort=path, name="jane")))
    assert "read 3 of 4" in text
    for hidden in ("Jane", "jane", "Roe", "noisy", "Aariz", str(ROOT)):
        assert hidden not in text
