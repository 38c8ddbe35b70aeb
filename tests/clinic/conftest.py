import csv
import io

import numpy as np
import pytest
from PIL import Image

from cvmlib.clinic.check import check_cohort


@pytest.fixture
def write_films(tmp_path):
    """Writes distinct 120 x 160 noise films into the test's directory."""

    def write(*names, seed=None, store=lambda pixels: pixels, **options):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            rng = np.random.default_rng(list(name.encode()) if seed is None else seed)
            Image.fromarray(store(rng.integers(0, 256, (160, 120), np.uint8))).save(path, **options)
        return path

    return write


@pytest.fixture
def write_table(tmp_path):
    def write(text, name="labels.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def run_check(capsys):
    """Runs `cvm check PATH --csv -` for its exit status, rows and messages."""

    def run(path, **options):
        status = check_cohort(path, csv="-", **options)
        out, err = capsys.readouterr()
        return status, list(csv.DictReader(io.StringIO(out))), err

    return run
