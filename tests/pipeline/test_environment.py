"""run.sh and scripts/environment, with stub installers that record their calls."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer
from packaging.specifiers import SpecifierSet

from cvmlib.pipeline import launch

ROOT = Path(__file__).parents[2]
STUB = """#!/bin/sh
[ "$1" != --version ] || exec echo Python 3.14.2
echo "${0##*/} $*" >>calls
case "$1 $2" in create* | "-m venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python ;; esac
"""
INSTALL_ARGUMENTS = "--requirement requirements.lock --editable .\n"


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "my studies"
    shutil.copytree(ROOT / "scripts", root / "scripts")
    for name in (".python-version", "pyproject.toml", "requirements.lock"):
        (root / name).write_text("3.14\n")
    (root / "bin").mkdir()
    for tool in ("bash", "cat", "cksum", "cp", "dirname", "echo", "grep", "mkdir"):
        (root / "bin" / tool).symlink_to(shutil.which(tool))
    return root


def build_environment(root, *installers, **variables):
    """Return the calls that the script made, or its message if it failed."""
    for name in installers:
        (root / "bin" / name).write_text(STUB)
        (root / "bin" / name).chmod(0o755)
    (root / "calls").write_text("")
    options = {
        "env": {"PATH": str(root / "bin"), **variables},
        "capture_output": True,
        "text": True,
    }
    process = subprocess.run([root / "scripts/environment"], **options)
    return process.stderr if process.returncode else (root / "calls").read_text()


@pytest.mark.parametrize(
    "installers", [("python3.14", "conda"), ("micromamba", "mamba"), ("conda", "python3.12")]
)
def test_the_preferred_installer_builds_the_lock_once(root, installers):
    calls = build_environment(root, *installers)
    assert calls.startswith(f"{installers[0]} ")
    assert f" {root}/.venv" in calls.splitlines()[0]
    assert calls.endswith(INSTALL_ARGUMENTS)
    assert build_environment(root) == ""


def test_a_changed_lock_is_installed_in_place(root):
    build_environment(root, "micromamba")
    (root / "requirements.lock").write_text("changed")
    calls = build_environment(root)
    assert "micromamba" not in calls
    assert calls.endswith(INSTALL_ARGUMENTS)


def test_an_environment_of_another_python_is_reported_and_not_modified(root):
    build_environment(root, "python3.14")
    (root / ".python-version").write_text("3.15\n")
    assert "needs Python 3.15, and .venv has another" in build_environment(root)
    assert (root / ".venv/bin/python").exists()


def test_the_error_for_no_installer_names_the_alternatives(root):
    assert build_environment(root, "python3.12").startswith("Install Python 3.14, or micromamba")


def test_cuda_libraries_can_be_left_out_and_the_choice_is_kept(root):
    lock = (ROOT / "requirements.lock").read_text()
    (root / "requirements.lock").write_text(lock)
    assert "--torch-backend cpu --no-deps" in build_environment(root, "python3.14", CVM_CUDA="0")
    cpu_lock = (root / ".venv/cpu.lock").read_text()
    assert not any(name in cpu_lock for name in ("nvidia", "cuda", "triton"))
    assert all(f"\n{name}==" in cpu_lock for name in ("torch", "torchvision", "xgboost"))
    assert build_environment(root) == ""
    assert "--requirement requirements.lock --reinstall-package torch" in build_environment(
        root, CVM_CUDA="1"
    )
    assert "must be 0 or 1, got 'no'" in build_environment(root, CVM_CUDA="no")


def test_locking_refreshes_the_training_pins(root):
    build_environment(root, "python3.14")
    (root / "requirements.lock").write_text("numpy==9\ntorch==8\ntorchvision==7\n")
    pins = root / "cvmlib/training/libraries.txt"
    pins.parent.mkdir(parents=True)
    pins.write_text("# A comment.\ntorch==1\n")
    subprocess.run([root / "scripts/environment", "lock"], check=True)
    assert pins.read_text() == "# A comment.\ntorch==8\n"


@pytest.mark.parametrize("arguments", [["--help"], ["-h"], ["full", "--force", "--help"]])
def test_help_lists_every_option_and_installs_nothing(tmp_path, arguments):
    script = shutil.copy(ROOT / "run.sh", tmp_path)  # there is no installer beside this copy
    help_text = subprocess.check_output([script, *arguments], text=True)
    parameters = typer.main.get_command(launch.app).params
    options = [name for parameter in parameters for name in parameter.opts if name[0] == "-"]
    assert "--cohort" in options
    assert [option for option in options if option not in help_text] == []


def test_the_package_requires_exactly_the_pinned_python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    versions = (f"3.{minor}" for minor in range(10, 20))
    pinned = (ROOT / ".python-version").read_text().strip()
    assert list(SpecifierSet(project["requires-python"]).filter(versions)) == [pinned]
    assert f"uv tool install --python {pinned} " in (ROOT / "README.md").read_text("utf-8")
