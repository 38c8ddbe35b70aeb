"""Readers for the four public sources, each in its origin's layout."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import NAMES, as_complex
from cvmlib.data.cohort import Cohort

ISBI_LANDMARKS = Path(__file__).with_name("isbi2015-landmarks.csv")


def read_aariz(root: Path) -> Cohort:
    """Read the Aariz films. Their recorded pixel sizes are unreliable, and are not read.

    Args:
        root: The data set's directory.

    Returns:
        Every film that has a stage, with its device and split.
    """
    table = root / "cephalogram_machine_mappings.csv"
    devices = pd.read_csv(table, index_col="cephalogram_id")["machine"] if table.exists() else {}
    rows = {}
    for image in root.glob("*/Cephalograms/[!.]*.*"):
        label = image.parents[1] / "Annotations" / "CVM Stages" / f"{image.stem}.json"
        if label.exists():
            rows[image.stem] = {
                "image": image,
                "stage": json.loads(label.read_bytes())["cvm_stage"]["value"],
                "device": devices.get(image.stem),
                "split": image.parents[1].name,
            }
    return Cohort("aariz", pd.DataFrame.from_dict(rows, orient="index").sort_index())


def read_skull_landmarks(image: Path) -> dict[str, complex]:
    """Read the senior orthodontists' skull landmarks of an Aariz film.

    Args:
        image: The film's path within the data set.

    Returns:
        Pixel coordinates as x + iy, by landmark symbol.
    """
    directory = (
        image.parents[1] / "Annotations" / "Cephalometric Landmarks" / "Senior Orthodontists"
    )
    landmarks = json.loads((directory / f"{image.stem}.json").read_bytes())["landmarks"]
    return {
        point["symbol"]: complex(point["value"]["x"], point["value"]["y"]) for point in landmarks
    }


def read_aariz_crops(root: Path) -> Cohort:
    """Read the Aariz neck crops, which their origin resized to squares.

    Args:
        root: The data set's directory.

    Returns:
        The crops in `<split>/<stage>/`, with that split and stage.
    """
    rows = {
        image.stem: {
            "image": image,
            "stage": int(image.parent.name),
            "split": image.parents[1].name,
        }
        for image in root.glob("*/[1-6]/[!.]*.*")
    }
    return Cohort("aariz-crops", pd.DataFrame.from_dict(rows, orient="index").sort_index())


def read_cvm900(root: Path) -> Cohort:
    """Read CVM-900, which has no films. Its placeholder ages and sexes are not read.

    Args:
        root: The data set's directory.

    Returns:
        Stages, official folds and 13 landmarks. Cases with equal landmarks share a group.
    """
    rows = {
        Path(line).stem: {"stage": int(line[2]), "fold": fold}
        for fold in range(5)
        for line in (root / "annotations/Splits" / f"CVM-900-{fold + 1}.txt").read_text().split()
    }
    cases = pd.DataFrame.from_dict(rows, orient="index").sort_index()
    with zipfile.ZipFile(root / "icvmlabel.zip") as archive:
        lines = {
            Path(name).stem: archive.read(name).splitlines()[: len(NAMES)]
            for name in archive.namelist()
            if name.endswith(".txt")
        }
    points = np.array([[row.split(b",") for row in lines[case]] for case in cases.index], float)
    shape_keys = [shape.tobytes() for shape in as_complex(points)]
    cases["group"] = (
        cases.index.to_series().groupby(np.array(shape_keys, object)).transform("first")
    )
    return Cohort("cvm900", cases, points)


def read_isbi(root: Path) -> Cohort:
    """Read the ISBI 2015 films that have vertebral landmarks.

    Args:
        root: The data set's directory.

    Returns:
        Films without stages, at 0.1 mm per pixel. Occluded landmarks are NaN.
    """
    table = pd.read_csv(ISBI_LANDMARKS).pivot(index="image", columns="landmark")
    points = np.stack([table[axis][list(NAMES)].to_numpy() for axis in "xy"], axis=-1)
    cases = pd.DataFrame(
        {"image": [root / "images" / name for name in table.index], "mm_per_pixel": 0.1},
        index=[Path(name).stem for name in table.index],
    )
    return Cohort("isbi2015", cases, points)
