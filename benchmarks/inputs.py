"""The benchmarks' inputs: public films at their own sizes, which no speed work was tuned to."""

import shutil
from itertools import cycle, islice
from pathlib import Path

from cvmlib.study.paths import ROOT

DATA = ROOT / "data"


def list_films(kind: str) -> list[Path]:
    """List the "large" ISBI films (4.6 megapixels), or the "mixed" Aariz ones (0.4 to 4.7)."""
    directory = DATA / ("isbi2015/images" if kind == "large" else "aariz/test/Cephalograms")
    return sorted(directory.iterdir())


def copy_cohort(kind: str, count: int, directory: Path) -> Path:
    """Copy `count` films of a `kind` to `directory`, repeated as needed, with their table.

    The table's stages are placeholders: nothing is trained or scored on them.
    """
    directory.mkdir()
    rows = ["file,stage"]
    for index, film in enumerate(islice(cycle(list_films(kind)), count)):
        name = f"{index:05}{film.suffix}"
        shutil.copyfile(film, directory / name)
        rows.append(f"{name},{1 + index % 6}")
    (directory / "cohort.csv").write_text("\n".join(rows), encoding="utf-8")
    return directory
