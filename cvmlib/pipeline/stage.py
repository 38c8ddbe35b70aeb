"""One DVC stage, run in a directory with a params.yaml. dvc.yaml gives the arguments."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import nbformat
import pandas as pd
from pydantic import ValidationError

from cvmlib.data.outputs import replace_file
from cvmlib.errors import InputError
from cvmlib.evaluation.files import PREDICTION_COLUMNS
from cvmlib.pipeline.notebooks import execute_notebook, make_publishable
from cvmlib.reporting.downloads import write_downloads
from cvmlib.study.params import read_yaml
from cvmlib.study.run import RECORD, Run

SKIPPED = "This study needs staged films, and the cohort has none."
#: The tables that later stages read, which a skipped study leaves with no rows.
EMPTY_TABLES = {
    "predictions": PREDICTION_COLUMNS,
    "repeats": (*PREDICTION_COLUMNS, "seed"),
    "landmarks": ("cohort", "case", "reason"),
    "crops": ("cohort", "checksum"),
}


def download_data(run: Run) -> None:
    """Fetch the data of a public run."""
    from cvmlib.pipeline.download import fetch_public_data, write_marker

    if run.cohort == "public" and "aariz" in fetch_public_data():
        raise InputError("the Aariz films could not be fetched; see docs/public-data.md")
    write_marker(Path.cwd())


def train_study(study: str, source: Path, run: Run) -> None:
    """Run a prepare or train notebook with its section of params.yaml, replacing its results."""
    for directory in (run.results / study, run.get_notebook_copy(study).parent):
        shutil.rmtree(directory, ignore_errors=True)
    if execute_notebook(source, study, run, run.read_parameters(study)) is None:
        from cvmlib.study.study import Study

        skipped = Study(study, run)
        for name, columns in EMPTY_TABLES.items():
            skipped.save(name, pd.DataFrame(columns=columns))
        skipped.note(skipped=True)


def report_study(study: str, source: Path, run: Run) -> None:
    """Run a report notebook, and publish it with its tables and figures."""
    record = run.results / study / RECORD
    if record.exists() and json.loads(record.read_bytes())["facts"].get("skipped"):
        from cvmlib.reporting.report import Report

        Report(study, run).finish()
        executed = nbformat.read(source, 4)
        executed.cells[1:] = [nbformat.v4.new_markdown_cell(SKIPPED, id="skipped")]
    else:
        executed = execute_notebook(source, study, run, {})
    notebook = make_publishable(executed, run)
    write_downloads(notebook, study, run.results)
    run.get_notebook_copy(study).parent.mkdir(parents=True, exist_ok=True)
    replace_file(run.get_notebook_copy(study), nbformat.writes(notebook).encode() + b"\n")


def build_site(run: Run) -> None:
    """Write the pages of the studies that have been reported."""
    from cvmlib.reporting.site import write_site

    pages = read_yaml(Path("params.yaml"))["pages"]
    in_order = sorted(pages, key=lambda study: pages[study]["notebooks"])
    titles = {study: pages[study]["title"] for study in in_order}
    titles["comparison"] = "Comparison"
    copies = {study: run.get_notebook_copy(study) for study in titles}
    write_site(
        run, titles, {k: nbformat.read(copy, 4) for k, copy in copies.items() if copy.exists()}
    )


def run_stage(*arguments: str) -> None:
    """Run a stage. A failure prints a short message, and exits with status 1."""
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")  # our kernel, not the user's own
    start, name = time.monotonic(), " ".join(arguments[:2])
    try:
        run = Run.from_file(Path.cwd() / "params.yaml").model_copy(update={"pipeline": True})
        match arguments:
            case ["download"]:
                download_data(run)
            case ["prepare" | "train", study, source]:
                train_study(study, Path(source), run)
            case ["report", study, source]:
                report_study(study, Path(source), run)
            case ["site"]:
                build_site(run)
            case _:
                raise InputError("there is no such stage; see dvc.yaml")
    except (InputError, ValidationError) as error:
        sys.exit(f"{name} failed: {error}")
    except KeyboardInterrupt:
        sys.exit(f"{name}: stopped")
    print(f"{name}: done in {time.monotonic() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    run_stage(*sys.argv[1:])
