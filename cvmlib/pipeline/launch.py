"""What ./run.sh does once the environment is built. That script holds the help text."""

import contextlib
import json
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer
from dvc.exceptions import DvcException, ReproductionError
from dvc.repo import Repo

from cvmlib.clinic.options import parse_columns
from cvmlib.data.outputs import lock_file
from cvmlib.errors import InputError
from cvmlib.pipeline import servers, workspace
from cvmlib.pipeline.download import fetch_public_data
from cvmlib.pipeline.settings import apply_settings
from cvmlib.study import paths
from cvmlib.study.params import read_profile
from cvmlib.study.run import BUILT_IN, PUBLISHED, Run

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def choose_cohort(requested: str | None, default: str, profile: str) -> str:
    """Choose the run's cohort, and fetch its data if it is the public one.

    Returns:
        A built-in cohort's name, or the full path of the user's.

    Raises:
        InputError: If the path does not exist, or the public films cannot be fetched.
    """
    if requested is not None and requested not in BUILT_IN:
        path = Path(requested).expanduser()
        if not requested or not path.exists():
            raise InputError(f"there is no table or directory {requested!r}")
        return str(path.resolve())
    if requested is not None and Path(requested).exists():
        raise InputError(f"{requested} is a built-in cohort; for your own, write ./{requested}")
    cohort = requested or default
    missing = fetch_public_data() if cohort == "public" else set()
    if "aariz" in missing:
        if requested or profile != "quick":
            raise InputError("the Aariz films could not be fetched; see docs/public-data.md")
        print("No public films could be had. Running on SYNTHETIC phantoms.", file=sys.stderr)
        return "phantom"
    if missing:
        print(f"Going on without {', '.join(sorted(missing))} for this run.", file=sys.stderr)
    return cohort


def reproduce_stages(directory: Path, *, only: list[str], force: bool) -> None:
    """Run `dvc repro` in a directory, without its advice to commit and push.

    Args:
        directory: Holds dvc.yaml and params.yaml.
        only: The studies to bring up to date; all if empty.
        force: Whether to rerun every stage.
    """
    try:
        with contextlib.chdir(directory), Repo() as repo:
            repo.scm_context.quiet = True
            if only:
                repo.reproduce([f"report@{study}" for study in dict.fromkeys(["data", *only])])
                workspace.remove_outdated_studies(Run.from_file(directory / "params.yaml"))
                repo.reproduce(["comparison", "site"], single_item=True)
            else:
                repo.reproduce(force=force)
    except ReproductionError as error:
        cause = f"{error}: {error.__cause__}"
        raise InputError(f"{cause}\nThe same command resumes the run.") from None
    except DvcException as error:
        raise InputError(str(error)) from None


def run_profile(
    profile: str, cohort: str | None, settings: list[str], *, only: list[str], force: bool
) -> Path:
    """Bring a run up to date through DVC. The arguments are the options of ./run.sh.

    Returns:
        The report's front page.

    Raises:
        InputError: If an option is wrong, another process has the run, or a stage fails.
    """
    params = read_profile(profile)
    apply_settings(params, settings)
    for study in only:
        if study not in params["pages"]:
            raise InputError(
                f"there is no study {study!r}; there are: {', '.join(params['pages'])}"
            )
    if only and force:
        raise InputError("--force drops the fits of every study, so it cannot go with --only")
    cohort = choose_cohort(cohort, params["run"]["cohort"], profile)
    name = workspace.choose_run_name(cohort, profile)
    if name == PUBLISHED and settings:
        name += "-modified"
    params["run"] |= {"cohort": cohort, "name": name}
    run = Run(**params["run"])
    run.directory.parent.mkdir(exist_ok=True)
    with lock_file(run.directory, timeout=0):
        directory = paths.ROOT if name == PUBLISHED else workspace.prepare_workspace(params)
        if force:
            shutil.rmtree(run.cache, ignore_errors=True)
        reproduce_stages(directory, only=only, force=force)
        if name != PUBLISHED:
            workspace.commit_workspace(directory)
            workspace.publish_workspace(directory)
    if run.galleries:
        print("These pages show radiographs, and are not safe to publish.", file=sys.stderr)
    if cohort == "phantom":
        print("These results are SYNTHETIC, and say nothing about patients.", file=sys.stderr)
    return paths.ROOT / "reports" / name / "index.html"


@app.command()
def main(
    profile: Annotated[str, typer.Argument()] = "quick",
    cohort: str | None = None,
    settings: Annotated[list[str] | None, typer.Option("--set", "-S")] = None,
    column: list[str] | None = None,
    only: list[str] | None = None,
    force: Annotated[bool, typer.Option("--force")] = False,
) -> None:
    """Run every study and print the report's path. See ./run.sh --help."""
    try:
        if profile == "data":
            if cohort or settings or column or only or force:
                raise InputError("data takes no options")
            sys.exit(1 if fetch_public_data() else 0)
        settings = settings or []
        if column:
            settings.insert(
                0, f"run.columns={json.dumps(parse_columns(column), ensure_ascii=False)}"
            )
        print(f"Report: {run_profile(profile, cohort, settings, only=only or [], force=force)}")
    except InputError as error:
        sys.exit(f"Error: {error}")


def expand_only(arguments: list[str]) -> list[str]:
    """Rewrite `--only a b` as `--only a --only b`, since Typer's options take one value each."""
    expanded: list[str] = []
    for argument in arguments:
        if expanded[-2:-1] == ["--only"] and not argument.startswith("-"):
            expanded.append("--only")
        expanded.append(argument)
    return expanded


if __name__ == "__main__":
    if sys.argv[1:2] == ["lab"]:
        fetch_public_data()  # the notebooks run on phantoms too, so a failure does not stop it
        servers.open_lab(sys.argv[2:])
    if sys.argv[1:2] == ["readers"]:
        servers.open_reading_page(sys.argv[2:])
    app(expand_only(sys.argv[1:]), prog_name="./run.sh")
