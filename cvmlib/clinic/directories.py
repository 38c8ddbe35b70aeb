"""Stages from a cohort's directory layout: a directory for each stage, or Aariz's."""

import io
from pathlib import Path

import pandas as pd

from cvmlib.clinic.cases import Case
from cvmlib.clinic.files import load_json, read_bytes
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.clinic.stages import StageParser, match_stage
from cvmlib.data.images import find_images
from cvmlib.data.outputs import get_relative_path
from cvmlib.errors import InputError

#: The rater of the stages that a layout gives.
LAYOUT_RATER = "directories"
AARIZ_DEVICES = "cephalogram_machine_mappings.csv"


def build_cases(root: Path, films: list[Path]) -> list[Case]:
    """Make a case of each film, named by its path from `root`."""
    names = {film: get_relative_path(film, root) for film in films}
    return [Case(name, name, film) for film, name in names.items()]


def find_stage_names(film: Path, root: Path, *, explicit_only: bool = False) -> list[str]:
    """Return the names of the directories between `root` and `film` that give a stage.

    "CS3" and "Stage 3" are explicit. "3" and "III" count only where none is, and never with
    `explicit_only`. "S3" never counts, as it may be a subject.
    """
    names = film.relative_to(root).parent.parts if film.is_relative_to(root) else ()
    stages = {name: stage for name in names if (stage := match_stage(name))}
    explicit = [name for name, stage in stages.items() if stage.is_explicit]
    if explicit or explicit_only:
        return explicit
    return [name for name, stage in stages.items() if not stage.prefix]


def read_directory_stages(
    root: Path, cases: list[Case], rater: str | None, findings: Findings, *, explicit_only: bool
) -> None:
    """Give each case the stage of its film's directory, as the stage by `rater`.

    Args:
        root: The cohort's directory.
        cases: Any stage that `rater` already gave must agree with the directory's.
        rater: The name under which the stage is stored; None for a rater of its own.
        findings: Receives a note of the directories, and an error for each conflict.
        explicit_only: As in `find_stage_names`.
    """
    directories = {
        case: find_stage_names(case.image, root, explicit_only=explicit_only)
        for case in cases
        if case.image
    }
    names = sorted({name for parents in directories.values() for name in parents})
    if not names:
        return
    rater, parser = rater or LAYOUT_RATER, StageParser(root.name, names)
    findings.notes.append(f"stage from the directories {format_names(names)}")
    findings.raters.setdefault(rater)
    if parser.warning:
        findings.warn("stage directories", parser.warning)
    for case, parents in directories.items():
        with findings.catch_errors(case.location):
            for name in parents:
                stage = parser.parse(name)
                if case.stages.setdefault(rater, stage) != stage:
                    raise InputError(
                        f"{rater!r} conflicts with the directory {name!r} (CS{case.stages[rater]} "
                        f"against CS{stage}): correct one, or choose the reference with --rater"
                    )
        case.has_error |= bool(parents) and rater not in case.stages


def read_aariz_layout(root: Path, findings: Findings) -> list[Case]:
    """Make a case of each film under */Cephalograms, with its stage, split and device.

    Raises:
        InputError: The table of devices lacks its columns.
    """
    findings.notes.append("Aariz's layout: stage from Annotations/CVM Stages")
    findings.raters.setdefault(LAYOUT_RATER)
    labels = set(root.glob("*/Annotations/CVM Stages/[!.]*.json"))
    findings.files.update(labels, root.glob(AARIZ_DEVICES))
    devices = {}
    if (root / AARIZ_DEVICES).exists():
        try:
            table = pd.read_csv(io.BytesIO(read_bytes(root / AARIZ_DEVICES)), dtype=str)
            devices = table.set_index("cephalogram_id")["machine"].dropna().to_dict()
        except (KeyError, ValueError) as error:
            expected = "expected the columns cephalogram_id and machine"
            raise InputError(f"{AARIZ_DEVICES}: {expected} ({error})") from None
    films = find_images(sorted(root.glob("*/Cephalograms")))
    cases = build_cases(root, films)
    first_by_id: dict[str, Case] = {}
    for film, case in zip(films, cases, strict=True):
        case.split, case.device = film.relative_to(root).parts[0], devices.get(film.stem)
        label = root / case.split / "Annotations" / "CVM Stages" / f"{film.stem}.json"
        if first_by_id.setdefault(film.stem, case) is not case:
            findings.error(
                case.location, f"it has the same id as {first_by_id[film.stem].location}"
            )
            case.has_error = True
        elif label in labels:
            labels.remove(label)
            with findings.catch_errors(get_relative_path(label, root)):
                match load_json(label):
                    case {"cvm_stage": {"value": int(stage)}} if 1 <= stage <= 6:
                        case.stages[LAYOUT_RATER] = stage
                    case _:
                        raise InputError("expected a cvm_stage with a value of 1 to 6")
            case.has_error = not case.stages
    if unused := sorted(label.name for label in labels):
        findings.warn(
            "CVM Stages", f"{len(unused)} stage files have no film: {format_names(unused, 3)}"
        )
    return cases
