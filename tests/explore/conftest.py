"""A repository root of the tests' own, with a clinic of phantoms, a run, and a stub stager."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cvmlib.anatomy.landmarks import COLUMNS
from cvmlib.anatomy.stages import SIX, STAGES, THREE
from cvmlib.clinic.cohort import read_cohort
from cvmlib.data.phantom import draw_phantom
from cvmlib.evaluation.files import write_csv, write_json
from cvmlib.regions.locator import NO_NECK, Neck
from cvmlib.regions.necks import locate_films
from cvmlib.staging.appearance import CHANNELS, SITES
from cvmlib.staging.scorer import INPUTS, Scorer
from cvmlib.staging.stager import Stager

FILM_NAMES = [
    "a.png",
    "b <img src=x onerror=alert(1)> $x^$.png",
    "c.png",
    "d.png",
    "e.png",
    "f.png",
]


@cache
def draw_phantoms():
    return [draw_phantom(stage, seed=stage) for stage in range(1, 7)]


class StubLocator:
    """Replaces the networks, which refuse phantoms, with a lookup of the six films."""

    def locate(self, pixels):
        for film, points in draw_phantoms():
            if film.shape == pixels.shape:
                match = np.corrcoef(film.ravel(), pixels.ravel())[0, 1]
                if abs(match) > 0.999:
                    return Neck(points[:13], negative=bool(match < 0))
        return Neck(reason=NO_NECK)


def create_stub_stager():
    """The real stager, with a scorer that gives a stage for every 4 degrees of C2's concavity."""
    weights, angles = np.zeros((len(INPUTS), 6)), 4.0 * np.arange(6)
    weights[INPUTS.index("measured_C2_concavity")] = 100 * angles / 4
    scorer = Scorer(
        trained_on="nothing",
        mean=[0] * len(INPUTS),
        scale=[100] * len(INPUTS),
        weights=weights.tolist(),
        appearance=[0] * (SITES * CHANNELS),
        appearance_weights=[0] * 6,
        bias=(-(angles**2) / 8).tolist(),
        range_level=0.9,
    )
    return Stager(StubLocator(), b"", scorer)


def install_stubs(root, patch=setattr):
    """Point cvmlib at another root and at the stub. The browser test's kernel calls it too."""
    import cvmlib.explore.correction_paths
    import cvmlib.staging.stager
    import cvmlib.study.paths

    for module in (cvmlib.explore.correction_paths, cvmlib.study.paths):
        patch(module, "ROOT", Path(root))
    patch(cvmlib.staging.stager, "_load_shipped_stager", create_stub_stager)
    patch(cvmlib.staging.stager, "compute_feature_map", lambda *_: np.zeros((56, 40, CHANNELS)))


@pytest.fixture
def root(tmp_path, monkeypatch):
    install_stubs(tmp_path / "repository", monkeypatch.setattr)
    (tmp_path / "repository").mkdir()
    return tmp_path / "repository"


@pytest.fixture(scope="session")
def films(tmp_path_factory):
    directory = tmp_path_factory.mktemp("films")
    for name, (pixels, _) in zip(FILM_NAMES, draw_phantoms(), strict=True):
        Image.fromarray(pixels).save(directory / name, compress_level=1)
    return directory


@pytest.fixture
def clinic(root, films):
    """The table of six films, CS1 to CS6, outside the repository."""
    table = root.parent / "clinic" / "labels.csv"
    shutil.copytree(films, table.parent / "films")
    pd.DataFrame({"file": FILM_NAMES, "stage": STAGES}).to_csv(table, index=False)
    return table


@pytest.fixture
def restore_release(root):
    """Restores what a commit wrote, from phantoms. Users have such files: never edit these."""

    def restore(commit):
        stored = Path(__file__).with_name("stored") / commit
        shutil.copytree(stored / "private", root / "runs" / "explore")
        return Path(shutil.copytree(stored / "clinic", root.parent / "earlier"))

    return restore


@pytest.fixture
def run(root, clinic):
    """A run's directory. CNNDF calls CS2 and CS3 films CS4, and has no answer for the CS1 film."""
    directory, cohort = root / "runs" / "labels-quick", read_cohort(clinic)
    cases, stages = cohort.cases.index, cohort.stages

    def write(study, name, table):
        (directory / "report" / study).mkdir(parents=True, exist_ok=True)
        write_csv(table, directory / "report" / study / name)
        record = {"tables": ["predictions", "landmarks"]}
        write_json(record, directory / "report" / study / "train/record.json")

    def predict(study, scheme, predicted):
        classes = np.array([*scheme.classes, None])
        table = pd.DataFrame({"variant": "main", "cohort": "clinic", "case": cases, "fold": 0})
        table["true"], table["predicted"] = classes[scheme.encode(stages)], classes[predicted]
        for k, name in enumerate(scheme.classes):
            table[name] = np.where(predicted == k, 0.5 + stages / 20, 0.01)
        write(study, "predictions.csv", table)

    predict("cnndf", SIX, np.array([-1, 3, 3, 3, 4, 5])[stages - 1])
    predict("stacking", THREE, THREE.encode(stages))
    predict("cvnet", SIX, np.full(6, 4))
    points = np.array([draw_phantoms()[stage - 1][1][:13] for stage in stages])
    necks = locate_films(cohort, StubLocator())[0].table
    write("region", "landmarks.csv", necks.assign(cohort="clinic").reset_index())
    write(
        "data", "cases.csv", cohort.cases[["group", "stage"]].assign(cohort="clinic").reset_index()
    )
    landmarks = pd.DataFrame(points.reshape(6, -1) + 3, cases, COLUMNS)
    write("cvnet", "landmarks.csv", landmarks.reset_index())
    maps = np.zeros((6, 20, 9), np.float16)
    maps[:, 8:12, 3:6] = 1
    (private := directory / "models" / "cnndf").mkdir(parents=True)
    np.savez(private / "saliency.npz", cases=cases.to_numpy(str), maps=maps, shape=(77, 35))
    settings = f"run: {{cohort: '{clinic}', name: labels-quick}}\npaths: {{results: report}}\n"
    (directory / "params.yaml").write_text(settings)
    return directory
