"""Cohorts of synthetic landmarks, which need no film and no network."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from cvmlib.anatomy.landmarks import COLUMNS
from cvmlib.cli import app
from cvmlib.data.phantom import phantom_cohort
from cvmlib.staging.stager import load_stager


@pytest.fixture
def run_cvm(tmp_path, monkeypatch):
    """Runs a command line in the test's directory, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, expected_status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == expected_status, result.output
        return result.output

    return run_command


@pytest.fixture(scope="session")
def landmark_table():
    """60 rows of landmarks, whose `stage` is the shipped model's own answer."""
    points, scorer = phantom_cohort(60).landmarks[:, :13].round(2), load_stager().scorer
    table = pd.DataFrame(points.reshape(60, -1), columns=COLUMNS)
    stages = scorer.stages(scorer.probabilities(points)) + 1
    return table.assign(case=[f"id{n}" for n in range(60)], stage=stages)


@pytest.fixture
def write_table(tmp_path):
    def write_csv(table, name="study/labels.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(tmp_path / name, index=False)
        return Path(name)

    return write_csv
