"""The cost of `cvm validate` and `cvm adapt` beside `cvm stage`. Prints a table in Markdown."""

import os
import resource
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.__main__ import CVM, run_python
from benchmarks.inputs import DATA
from cvmlib.data.public import read_aariz


def link_cohort(count: int, directory: Path) -> Path:
    """Hard-link `count` Aariz films, and write their table. Its ages and sexes are synthetic."""
    rows = ["file,stage,device,age,sex"]
    cases = read_aariz(DATA / "aariz").cases
    for index, case in enumerate(islice(cycle(cases.itertuples()), count)):
        os.link(case.image, directory / f"{index}.jpg")
        rows.append(f"{index}.jpg,{case.stage},{case.device},{8 + index % 11},{'FM'[index % 2]}")
    (directory / "cohort.csv").write_text("\n".join(rows), encoding="utf-8")
    return directory / "cohort.csv"


def get_cpu_seconds() -> float:
    """Return the CPU time of all the child processes that have ended."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(counts: list[int]) -> None:
    """Run each whole command once on each number of films."""
    print("| Command | Films | CPU seconds | Against `cvm stage` | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|")
    for count in counts:
        with tempfile.TemporaryDirectory(
            dir=DATA.parent
        ) as work_directory:  # a link stays on its disk
            table, costs = link_cohort(count, Path(work_directory)), []
            for command, *arguments in (
                ("stage", work_directory, "--csv", f"{work_directory}/stages.csv"),
                ("validate", table, "--out", f"{work_directory}/validation"),
                ("adapt", table, "--out", f"{work_directory}/adapted"),
            ):
                start = get_cpu_seconds()
                memory = run_python(*CVM, command, *arguments)[1]
                costs.append(get_cpu_seconds() - start)
                assert Path(str(arguments[-1])).exists(), f"cvm {command} wrote nothing"
                cells = f"{costs[-1]:.1f} | {costs[-1] / costs[0]:.2f} | {memory:.0f}"
                print(f"| `cvm {command}` | {count} | {cells} |", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [100, 5000])
