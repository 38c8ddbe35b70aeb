import json
import shutil

import pytest

from cvmlib.errors import InputError
from cvmlib.pipeline import launch, workspace
from cvmlib.study.params import format_yaml, read_yaml
from cvmlib.study.paths import ROOT
from cvmlib.study.run import Run


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    for name in ("dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(ROOT / name, tmp_path / name)
    monkeypatch.setattr("cvmlib.study.paths.ROOT", tmp_path)
    return tmp_path


def build_params(cohort="phantom", name="phantom-quick"):
    return {"run": {"cohort": cohort, "name": name, "rater": None}, "cnndf": {"epochs": 3}}


def test_a_run_is_named_after_its_cohort():
    assert workspace.choose_run_name("public", "quick") == "public-quick"
    assert workspace.choose_run_name("/x/My Clinic (2024).xlsx", "full") == "my-clinic-2024-full"
    assert workspace.choose_run_name("/x/$().csv", "full") == "cohort-full"


@pytest.mark.parametrize("path", ["/x/public.csv", "/x/Public", "/x/phantom.xlsx"])
def test_a_users_cohort_never_takes_a_built_in_name(path):
    assert workspace.choose_run_name(path, "full") not in {"public-full", "phantom-full"}


def test_two_cohorts_with_one_name_keep_their_own_directories(root):
    (root / "runs/labels-quick").mkdir(parents=True)
    (root / "runs/labels-quick/profile.yaml").write_text(format_yaml(build_params("/a/labels.csv")))
    assert workspace.choose_run_name("/a/labels.csv", "quick") == "labels-quick"
    second = workspace.choose_run_name("/b/labels.csv", "quick")
    assert second != "labels-quick"
    (root / "runs/labels-quick").rename(root / "runs" / second)
    assert workspace.choose_run_name("/b/labels.csv", "quick") == second


def test_edited_parameters_are_reported_and_kept_aside(capsys):
    directory = workspace.prepare_workspace(build_params())
    (directory / "params.yaml").write_text(
        (directory / "params.yaml").read_text().replace("3", "9")
    )
    workspace.prepare_workspace(build_params())
    assert "cnndf.epochs: 9 -> 3" in capsys.readouterr().err
    assert read_yaml(directory / "params.yaml")["cnndf"] == {"epochs": 3}
    assert read_yaml(directory / "params.edited.yaml")["cnndf"] == {"epochs": 9}
    workspace.prepare_workspace(build_params() | {"cnndf": {"epochs": 4}})
    assert capsys.readouterr().err == ""


def test_a_faulty_cohort_stops_before_anything_is_made(root, capsys):
    (root / "labels.csv").write_text("image,stage\nabsent.png,3\n")
    with pytest.raises(InputError, match="errors above"):
        workspace.prepare_workspace(build_params(str(root / "labels.csv"), "labels-quick"))
    assert "absent.png" in capsys.readouterr().err
    assert not (root / "runs").exists()


@pytest.fixture
def reproduced(monkeypatch):
    """The directories in which DVC would have run, with `force`."""
    calls = []

    def reproduce(directory, *, only, force):
        calls.append((directory, force))
        (directory / "report").mkdir(exist_ok=True)

    monkeypatch.setattr(launch, "fetch_public_data", set)
    monkeypatch.setattr(launch, "reproduce_stages", reproduce)
    return calls


def test_only_the_plain_full_run_writes_the_published_results(root, reproduced):
    published = root / "reports/public-full/index.html"
    assert launch.run_profile("full", None, [], only=[], force=False) == published
    assert launch.run_profile("full", None, ["run.seed=1"], only=[], force=False) != published
    assert [directory for directory, _ in reproduced] == [root, root / "runs/public-full-modified"]


def test_force_drops_this_runs_fits_only(root, reproduced):
    own, other = (root / "runs" / name / "cache" for name in ("public-quick", "public-full"))
    for cache in (own, other):
        cache.mkdir(parents=True)
    launch.run_profile("quick", None, [], only=[], force=False)
    assert own.exists()
    launch.run_profile("quick", None, [], only=[], force=True)
    assert (own.exists(), other.exists(), reproduced[-1][1]) == (False, True, True)


def test_only_takes_several_studies_and_names_an_unknown_one(reproduced):
    typed = ["full", "--only", "cnndf", "cvnet", "stacking", "-S", "a.b=1"]
    expanded = ["full", "--only", "cnndf", "--only", "cvnet", "--only", "stacking", "-S", "a.b=1"]
    assert launch.expand_only(typed) == expanded
    with pytest.raises(InputError, match=r"no study 'cnn'; there are: .*cnndf"):
        launch.run_profile("quick", None, [], only=["cnn"], force=False)


def test_publishing_keeps_the_users_files_and_leaves_out_empty_ones(root):
    directory = workspace.prepare_workspace(build_params())
    files = {"a/scores.csv": "x\n1\n", "a/empty.csv": "x\n"}
    for name, text in files.items():
        (directory / "report" / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / "report" / name).write_text(text)
    target = workspace.publish_workspace(directory)
    (target / "a/my notes.txt").write_text("mine")
    workspace.publish_workspace(directory)
    assert sorted(file.name for file in target.rglob("[!.]*.*")) == ["my notes.txt", "scores.csv"]
    (target / "a/scores.csv").write_text("x,my column\n1,2\n")
    with pytest.raises(InputError, match=r"scores\.csv has been changed"):
        workspace.prepare_workspace(build_params())


def test_a_second_run_is_refused_before_it_rewrites_the_parameters(root, monkeypatch):
    def start_second_run(directory, **_):
        before = (directory / "params.yaml").read_bytes()
        with pytest.raises(InputError, match="another run is writing"):
            launch.run_profile("smoke", None, ["run.seed=5"], only=[], force=False)
        assert (directory / "params.yaml").read_bytes() == before
        (directory / "report").mkdir()

    monkeypatch.setattr(launch, "reproduce_stages", start_second_run)
    launch.run_profile("smoke", None, [], only=[], force=False)


def test_results_of_other_cases_or_folds_are_removed_with_their_pages_and_models():
    run = Run(name="clinic")
    current = {"data": "new", "run": run.fit_settings}
    records = {"data": current, "stacking": current, "cnndf": current | {"data": "old"}}
    records["cvnet"] = current | {"run": run.fit_settings | {"folds": 3}}
    for study, record in records.items():
        private = run.get_private_directory(study, by_hand=False) / "main.pkl"
        files = [run.results / study / "train/record.json", run.results / f"{study}.html", private]
        for file in [*files, run.get_notebook_copy(study)]:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(record))
    (run.results / "data/digest.txt").write_text("new\n")
    workspace.remove_outdated_studies(run)
    remaining = " ".join(str(file.relative_to(run.directory)) for file in run.directory.rglob("*"))
    assert [study for study in records if study in remaining] == ["data", "stacking"]
