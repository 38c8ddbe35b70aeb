"""Run the benchmarks and print their tables in Markdown."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.inputs import copy_cohort, list_films

HEADER = "| Work | Ours | Baseline | Times faster |\n|---|--:|--:|--:|"
CVM = ("-c", "from cvmlib.cli import app; app()")


def run_python(*arguments: object) -> tuple[float, float, str]:
    """Run Python; return its wall seconds, its peak memory in MB and its output."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        if status and "Traceback" in (text := errors.read()):
            sys.exit(text)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, megabytes, output


def time_job(*arguments: object) -> float:
    """Return the seconds that one of benchmarks.jobs took, without its set-up."""
    return float(run_python("-m", "benchmarks.jobs", *arguments)[2].split()[-1])


def format_row(label: str, ours: float, baseline: float, unit: str = "s") -> str:
    """Format one line of the table of ratios."""
    return f"| {label} | {ours:.3g} {unit} | {baseline:.3g} {unit} | {baseline / ours:.2f} |"


def benchmark_staging(work_directory: Path) -> Iterator[str]:
    """Time a directory of films, and one film from a cold start."""
    for kind in ("mixed", "large"):
        directory = copy_cohort(kind, 60, work_directory / f"stage-{kind}")
        ours, plain, decode = (
            time_job(n, directory) / 0.06 for n in ("stage", "plain_stage", "decode")
        )
        yield format_row(f"`cvm stage`, a film, {kind}: against CVnet", ours, plain, "ms")
        yield format_row(f"`cvm stage`, a film, {kind}: against decoding alone", ours, decode, "ms")
    commands = [(*CVM, "stage", list_films("large")[0]), ("-c", "import torch")]
    cold, torch = (median(run_python(*command)[0] for _ in range(5)) for command in commands)
    yield format_row("`cvm stage`, cold start: against `import torch`", cold, torch)


def benchmark_preparation(work_directory: Path) -> Iterator[str]:
    """Time decoding, locating, cropping and filtering."""
    for kind in ("mixed", "large"):
        directory = copy_cohort(kind, 60, work_directory / f"prepare-{kind}")
        yield format_row(
            f"Preparing 60 films, {kind}",
            time_job("prepare", directory),
            time_job("plain_prepare", directory),
        )


def benchmark_training(work_directory: Path) -> Iterator[str]:
    """Time five folds on the Aariz films."""
    for model, epochs in (("CNNDF", 12), ("TripodNet", 4), ("Keras CNN", 15)):
        times = time_job("train", model, epochs), time_job("plain_train", model, epochs)
        yield format_row(f"Five folds of {model}, {epochs} epochs", *times)


def benchmark_statistics(work_directory: Path) -> Iterator[str]:
    """Time intervals and paired tests."""
    for cases in (100, 5000):
        times = time_job("bootstrap", cases), time_job("plain_bootstrap", cases)
        yield format_row(f"Paired bootstrap, {cases} cases, 200 resamples", *times)


def benchmark_dragging(work_directory: Path) -> Iterator[str]:
    """Time the kernel's work for one step of a drag in the landmark editor."""
    from benchmarks.dragging import time_drag

    ours, plain = (1000 * median(time_drag(list_films("large")[0], plain=p)) for p in (False, True))
    yield format_row(
        "A step of dragging a landmark: against resampling the picture", ours, plain, "ms"
    )


def benchmark_scaling(work_directory: Path) -> Iterator[str]:
    """Time whole commands, on 500 and on 5,000 films."""
    yield "\n| Work | Films | Seconds | ms a film | Peak memory, MB |\n|---|--:|--:|--:|--:|"
    for count in (500, 5000):
        directory = copy_cohort("mixed", count, work_directory / str(count))
        os.environ["CVM_HOME"] = str(work_directory / f"home-{count}")
        for label, command in {
            "`cvm stage`": (*CVM, "stage", directory, "--csv", work_directory / f"{count}.csv"),
            "`cvm check`": (*CVM, "check", directory / "cohort.csv"),
            "Preparing": ("-m", "benchmarks.jobs", "prepare", directory),
        }.items():
            seconds, memory, _ = run_python(*command)
            per_film = 1000 * seconds / count
            yield f"| {label} | {count} | {seconds:.0f} | {per_film:.1f} | {memory:.0f} |"
    yield f"\n{HEADER}"


# Dragging comes last: it loads libraries here, and a child's peak memory starts from its parent's.
PARTS = {
    "staging": benchmark_staging,
    "preparing": benchmark_preparation,
    "training": benchmark_training,
    "statistics": benchmark_statistics,
    "growth": benchmark_scaling,
    "dragging": benchmark_dragging,
}


def main(parts: Annotated[list[str] | None, typer.Argument(help=", ".join(PARTS))] = None) -> None:
    """Time the named parts, or all of them, beside their baselines."""
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"parts must be among {list(PARTS)}, got {sorted(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(HEADER)
    with tempfile.TemporaryDirectory() as work_directory:
        for name in parts or PARTS:
            for line in PARTS[name](Path(work_directory)):
                print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
