"""dvc.yaml, params.yaml, the profiles, the lock and the notebooks agree with each other."""

import json
import re
import shutil
import tomllib
from itertools import chain

import grimp
import nbformat
import papermill
import pytest
from dvc.repo import Repo
from jupyter_server.services.contents.filemanager import FileContentsManager
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cvmlib.errors import InputError
from cvmlib.pipeline.notebooks import METADATA, reset_metadata_on_save
from cvmlib.pipeline.settings import apply_settings
from cvmlib.study.params import read_profile, read_yaml
from cvmlib.study.paths import ROOT
from cvmlib.study.run import Run
from cvmlib.training.keys import LIBRARIES

PARAMS = read_profile("full")
TRAINED = {
    study: ROOT / "notebooks" / page["notebooks"] / "train.ipynb"
    for study, page in PARAMS["pages"].items()
    if study != "data"
}
NOTEBOOKS = sorted(ROOT.glob("notebooks/0*/*.ipynb"))


@pytest.fixture(scope="module")
def dependencies():
    """By stage, its dependencies and outputs."""
    with Repo(str(ROOT)) as repo:
        return {
            stage.addressing: [ROOT / edge.def_path for edge in stage.deps + stage.outs]
            for stage in repo.index.stages
        }


def find_dependents(dependencies, name):
    file = ROOT / name
    assert file.exists()
    return {stage for stage, paths in dependencies.items() if any(map(file.is_relative_to, paths))}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cvmlib/study/plots.py", []),
        ("cvmlib/reporting/plots.py", []),
        ("cvmlib/evaluation/bootstrap.py", []),
        ("notebooks/01_data/report.ipynb", []),
        ("notebooks/04_cnndf/report.ipynb", []),
        ("reports/public-full/notebooks/cnndf/report.ipynb", []),
        ("cvmlib/data/dicom/display.py", ["locate", "prepare"]),
        ("notebooks/04_cnndf/train.ipynb", ["train@cnndf"]),
        ("cvmlib/models/tripodnet/network.py", ["train@tripodnet"]),
        ("cvmlib/models/cnndf/network.py", ["train@cnndf", "train@tripodnet"]),
        ("cvmlib/weights/stager.json", ["train@shape_stager"]),
        ("cvmlib/weights/cvnet/cascade-1.npz", ["train@cvnet", "train@shape_stager"]),
    ],
)
def test_an_edit_reruns_reports_and_only_these_other_stages(dependencies, name, expected):
    stages = find_dependents(dependencies, name) - {"comparison", "site"}
    assert sorted(stage for stage in stages if not stage.startswith("report@")) == expected


@pytest.mark.parametrize("study", PARAMS["studies"])
def test_a_train_stage_lists_every_model_module_that_its_package_imports(dependencies, study):
    graph = grimp.build_graph("cvmlib", cache_dir=None)
    for module in graph.find_upstream_modules(f"cvmlib.models.{study}", as_package=True):
        if module.startswith(("cvmlib.models.", "cvmlib.anatomy.", "cvmlib.staging.")):
            path = module.replace(".", "/")
            name = path if (ROOT / path).is_dir() else f"{path}.py"
            assert f"train@{study}" in find_dependents(dependencies, name), module


def test_the_training_libraries_are_pinned_as_in_the_lock():
    locked = (ROOT / "requirements.lock").read_text().splitlines()
    assert set(LIBRARIES.read_text().splitlines()) <= set(locked), "run scripts/environment lock"


@pytest.mark.parametrize("study", TRAINED)
def test_a_train_notebook_takes_every_parameter_from_its_run_and_draws_nothing(study):
    defaults = papermill.inspect_notebook(TRAINED[study])
    assert defaults.pop("run")["default"] == '"public-quick"'
    assert {name: defaults[name]["default"] for name in defaults} == dict.fromkeys(
        PARAMS[study], "None"
    )
    assert not re.search(r"matplotlib|seaborn|cvmlib\.reporting", TRAINED[study].read_text())


def test_default_settings_are_those_of_the_quick_profile(runs):
    assert Run.open("public-quick") == Run(name="public-quick")


@pytest.mark.parametrize("profile", ["quick", "full", "paper", "smoke"])
def test_a_profile_names_only_real_parameters(profile):
    params = read_profile(profile)
    assert set(params) == {"paths", "run", "compute", "studies", "pages", *TRAINED}
    for section in ("run", *TRAINED):
        assert set(params[section]) == set(PARAMS[section])


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_notebook_has_no_outputs_and_a_report_links_to_a_copy_that_has(notebook):
    cells = json.loads(notebook.read_bytes())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    if notebook.stem == "report":
        [link] = re.findall(r"\]\(([^)]*public-full[^)]*)\)", "".join(cells[1]["source"]))
        assert "image/png" in (notebook.parent / link).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "notebook", [*TRAINED.values(), ROOT / "reports/public-full/notebooks/cnndf/report.ipynb"]
)
def test_opening_and_saving_a_notebook_in_jupyterlab_changes_no_byte(notebook, tmp_path):
    shutil.copy(notebook, tmp_path / "a.ipynb")
    manager = FileContentsManager(root_dir=str(tmp_path))
    manager.register_pre_save_hook(reset_metadata_on_save)
    manager.notary.store = nbformat.sign.MemorySignatureStore()
    manager.notary.secret = b"test"
    model = manager.get("a.ipynb")
    assert model["content"]["metadata"] == METADATA
    model["content"]["metadata"]["language_info"] = {"name": "python", "version": "3.14.9"}
    manager.save(model, "a.ipynb")
    assert (tmp_path / "a.ipynb").read_bytes() == notebook.read_bytes()


def test_settings_are_read_as_dvc_reads_them():
    params = read_profile("quick")
    apply_settings(params, ["run.galleries=true", "cvnet.stager.learning_rate=1e-4", "run.rater=2"])
    assert params["run"]["galleries"] is True
    assert params["cvnet"]["stager"]["learning_rate"] == 0.0001
    assert params["run"]["rater"] == "2"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cnndf.epoch=5", "no parameter 'epoch'"),
        ("run.seed.x=5", "no parameter 'x'"),
        ("epochs", "the form cnndf.epochs=5"),
        ("run.folds=1", "folds: .*greater than or equal to 2"),
        ("run.seed=[", "not valid YAML"),
        ("run.name=public-full", "cannot be set"),
        ("paths.results=reports/public-full", "cannot be set"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        apply_settings(read_profile("quick"), [setting])


def test_an_unknown_profile_is_named():
    with pytest.raises(InputError, match="full, paper, quick, smoke\\), got 'fast'"):
        read_profile("fast")


def test_the_lock_holds_every_library_and_all_files_name_one_python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    expected = chain(project["dependencies"], *project["optional-dependencies"].values())
    locked = (ROOT / "requirements.lock").read_text().splitlines()
    expected, locked = (
        {canonicalize_name(Requirement(line).name) for line in lines}
        for lines in (expected, locked)
    )
    assert expected <= locked, "run scripts/environment lock"
    version = (ROOT / ".python-version").read_text().strip()
    assert f"python={version}" in read_yaml(ROOT / "environment.yml")["dependencies"]
