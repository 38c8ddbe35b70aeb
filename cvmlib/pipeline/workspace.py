"""A run's own directory under runs/: a small git and DVC repository that git ignores."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from cvmlib.data.outputs import check_directory, read_directory, replace_file, update_directory
from cvmlib.errors import InputError
from cvmlib.pipeline.settings import list_differences
from cvmlib.reporting.downloads import is_empty
from cvmlib.study import paths
from cvmlib.study.params import Params, format_yaml, read_yaml
from cvmlib.study.run import BUILT_IN, RECORD, Run

#: Pages and figures may show radiographs, so they stay out of this repository too.
GITIGNORE = """\
/*
!/.dvc/
!/.dvcignore
!/.gitignore
!/dvc.*
!/inputs.txt
!/params.yaml
!/report/
/report/*.*
/report/*/*/
/report/*/*.ipynb
"""


def choose_run_name(cohort: str, profile: str) -> str:
    """Name a run `<cohort>-<profile>`. A name that another cohort has gains a hash of the path."""
    if cohort in BUILT_IN:
        return f"{cohort}-{profile}"
    path, runs = Path(cohort), paths.ROOT / "runs"
    stem = re.sub(r"\W+", "-", (path.name if path.is_dir() else path.stem).lower()).strip("-")
    plain = f"{stem[:40] or 'cohort'}-{profile}"
    hashed = f"{stem[:40] or 'cohort'}-{hashlib.sha256(bytes(path)).hexdigest()[:6]}-{profile}"
    if stem in BUILT_IN or (runs / hashed).exists():
        return hashed
    owner = runs / plain / "profile.yaml"
    if owner.exists():
        return plain if read_yaml(owner)["run"]["cohort"] == cohort else hashed
    return hashed if owner.parent.exists() or (paths.ROOT / "reports" / plain).exists() else plain


def _run_git(directory: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=directory, text=True)


def commit_workspace(directory: Path) -> None:
    """Make the directory's state the baseline that `dvc exp` compares with."""
    _run_git(directory, "add", "--all")
    if _run_git(directory, "status", "--porcelain"):
        _run_git(directory, "commit", "--quiet", "--no-verify", "--message", "Run the profile")


def check_cohort(run: Run) -> str:
    """Print which column fills each role, and check a user's cohort if a file of it has changed.

    Returns:
        A key that changes with the cohort's files.

    Raises:
        InputError: If the cohort has errors.
    """
    from cvmlib.clinic import check
    from cvmlib.study.sources import list_input_files
    from cvmlib.training.keys import compute_key

    key = compute_key([list_input_files(run), run.rater, run.columns])
    last = run.directory / "inputs.txt"
    if last.exists() and last.read_text(encoding="utf-8") == key:
        check.print_lines(
            check.describe_roles(run.cohort, rater=run.rater, columns=run.columns), sys.stderr
        )
    elif check.check_cohort(run.cohort, rater=run.rater, columns=run.columns):
        raise InputError("the cohort cannot be used until the errors above are mended")
    return key


def prepare_workspace(params: Params) -> Path:
    """Create or refresh the run's directory, and return it.

    params.yaml is written again: where it was edited, the edits are listed and kept in a copy.
    """
    run = Run(**params["run"])
    directory, cohort = run.directory, run.cohort
    check_directory(paths.ROOT / "reports" / run.name)
    inputs = cohort if cohort in BUILT_IN else check_cohort(run)
    (directory / ".dvc").mkdir(parents=True, exist_ok=True)
    _run_git(directory, "init", "--quiet")
    settings = {"user.name": "cvmlib", "user.email": "cvmlib@localhost", "commit.gpgsign": "false"}
    for setting in settings.items():
        _run_git(directory, "config", *setting)
    for name in ("dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copyfile(paths.ROOT / name, directory / name)

    data = "../../data" if cohort == "public" else "inputs.txt"
    params = params | {"paths": {"root": "../..", "data": data, "results": "report"}}
    current, written = directory / "params.yaml", directory / "profile.yaml"
    if current.exists() and written.exists() and current.read_bytes() != written.read_bytes():
        shutil.copyfile(current, directory / "params.edited.yaml")
        if reverted := [*list_differences(read_yaml(current), params)]:
            print(
                f"{current.relative_to(paths.ROOT)} was edited, and goes back to the profile:",
                *(f"  {line}" for line in reverted),
                "Your version is kept as params.edited.yaml. To set a value, use -S KEY=VALUE.",
                sep="\n",
                file=sys.stderr,
            )
    text = format_yaml(params)
    files = {
        "params.yaml": text,
        "profile.yaml": text,
        "inputs.txt": inputs,
        ".gitignore": GITIGNORE,
    }
    for name, contents in files.items():
        replace_file(directory / name, contents.encode())
    if not _run_git(directory, "branch"):
        commit_workspace(directory)
    return directory


def remove_outdated_studies(run: Run) -> None:
    """Remove the results that rest on other cases or shared settings than the run has now."""
    digest = (run.results / "data/digest.txt").read_text(encoding="utf-8").strip()
    for file in run.results.glob(f"*/{RECORD}"):
        record, study = json.loads(file.read_bytes()), file.parents[1].name
        if record["data"] == digest and record.get("run") == run.fit_settings:
            continue
        print(f"Removing the outdated results of {study}.", file=sys.stderr)
        shutil.rmtree(run.results / study)
        shutil.rmtree(run.get_private_directory(study, by_hand=False), ignore_errors=True)
        shutil.rmtree(run.get_notebook_copy(study).parent, ignore_errors=True)
        (run.results / f"{study}.html").unlink(missing_ok=True)


def publish_workspace(directory: Path) -> Path:
    """Copy a finished run's pages, and the results that hold anything, to reports/.

    Returns:
        The directory in reports/.
    """
    files = {
        name: contents
        for name, contents in read_directory(directory / "report").items()
        if not (name.endswith((".csv", ".json", ".gitkeep")) and is_empty(contents))
    }
    target = paths.ROOT / "reports" / directory.name
    update_directory(target, files)
    return target
