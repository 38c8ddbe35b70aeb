"""Landmarks and stages from annotation tools: CVnet's JSON, CVAT for images, and Label Studio.

CVAT and Label Studio measure from the corner of the image, half a pixel before our origin.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

from cvmlib.clinic.cases import Annotation, Case
from cvmlib.clinic.cells import is_blank
from cvmlib.clinic.columns import Column
from cvmlib.clinic.files import load_json, read_bytes
from cvmlib.clinic.findings import Findings
from cvmlib.clinic.headings import match_heading, match_landmark
from cvmlib.clinic.options import CohortOptions
from cvmlib.clinic.stage_columns import select_stage_columns
from cvmlib.clinic.stages import StageParser, match_stage
from cvmlib.data.file_types import SUFFIXES
from cvmlib.errors import InputError

#: CVnet's files also hold the vertebrae's centres, which we derive.
CVNET_CENTRES = ("C2_c", "C3_c", "C4_c")
#: The rater of an export's stages, where it has one field of them.
EXPORT_RATER = "export"
MODEL_WARNING = "points and stages that a model placed and nobody changed are not read"
#: A landmark's name, x and y as a file has them.
type RawPoint = tuple[str, Any, Any]
#: An image, and its tags, attributes or choices as pairs of a heading and a value.
type TaggedCase = tuple[Case, list[tuple[str, str]]]


def _build_case(
    source: str,
    name: str,
    raw_points: Iterable[RawPoint],
    size: tuple[float, float] | None,
    findings: Findings,
) -> Case:
    """Validate one image's points. Points with a `size` are measured from the image's corner."""
    location, offset = (f"{source}, {name}", 0.5) if size else (source, 0)
    error_count = len(findings.errors)
    points: dict[str, tuple[float, float]] = {}
    for label, x, y in raw_points:
        if (landmark := match_landmark(label)) is None:
            if label not in CVNET_CENTRES:
                findings.warn(source, f"the landmark {label!r} is unknown and is not read")
            continue
        try:
            point = float(x) - offset, float(y) - offset
        except TypeError, ValueError:
            point = math.nan, math.nan
        if not all(map(math.isfinite, point)):
            findings.error(location, f"expected one x and one y for {landmark}, got {x!r}, {y!r}")
        elif points.setdefault(landmark, point) != point:
            findings.error(location, f"{landmark} is placed twice")
    annotations = [Annotation(location, points, size)] if points else []
    return Case(
        location, name, annotations=annotations, has_error=len(findings.errors) > error_count
    )


def _read_stages(
    source: str, images: list[TaggedCase], options: CohortOptions, findings: Findings
) -> list[Case]:
    """Return the cases with their stages, selected among the tags as among a table's columns."""
    columns: dict[str, Column] = {}
    for _, tags in images:
        for heading, text in tags:
            columns.setdefault(heading, Column(heading)).cells.append(text)
    selected = select_stage_columns(list(columns.values()), options, source, findings)
    for column in selected:
        parser = StageParser(column.heading, column.cells)
        rater = column.heading if len(selected) > 1 else EXPORT_RATER
        findings.raters.setdefault(rater)
        findings.notes.append(f"{source}: stage from {column.heading!r}")
        if parser.warning:
            findings.warn(source, parser.warning)
        for case, tags in images:
            texts = [text for name, text in tags if name == column.heading and not is_blank(text)]
            with findings.catch_errors(f"{case.location}, field {column.heading!r}"):
                for stage in map(parser.parse, texts):
                    if case.stages.setdefault(rater, stage) != stage:
                        raise InputError(f"it is tagged with more than one stage: {texts}")
            case.has_error |= bool(texts) and rater not in case.stages
    return [case for case, _ in images]


def _read_cvnet(path: Path, points: dict[str, Any], findings: Findings) -> Case:
    """Read one film's flat JSON, name to [x, y]. The file is named after the film."""
    raw_points = []
    for name, point in points.items():
        if point is not None:
            x, y = point if isinstance(point, list) and len(point) == 2 else (point, None)
            raw_points.append((name, x, y))
    return _build_case(path.name, path.stem, raw_points, None, findings)


def _read_cvat_tags(shape: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Yield the heading and value of what a tag or a shape says in its label and attributes."""
    label, is_tag = shape.get("label", ""), shape.tag == "tag"
    texts = {child.attrib["name"]: child.text or "" for child in shape.findall("attribute")}
    for name in (label, *(name for name, text in texts.items() if text == "true")):
        if (stage := match_stage(name)) and (stage.prefix or stage.is_explicit):
            yield "stage", name
        elif stage and is_tag:
            yield "label", name
    # A tag's label is part of the heading, unless it is a stage or just a word such as "film".
    prefix = label if is_tag and not (match_stage(label) or match_heading(label)) else ""
    for name, text in texts.items():
        if text not in ("true", "false", "__undefined__"):
            yield prefix if prefix and name == "value" else f"{prefix} {name}".strip(), text


def _read_cvat(source: str, root: ElementTree.Element, findings: Findings) -> Iterator[TaggedCase]:
    """Read points or skeletons, with a landmark's name as their label or as an attribute."""
    if root.find("track") is not None:
        raise InputError("this is a CVAT export for video: export as 'CVAT for images 1.1'")
    for image in root.iter("image"):
        if image.find(".//*[@source='auto']") is not None:
            findings.warn(source, MODEL_WARNING)
        raw_points = []
        for element in image.iter("points"):
            if element.get("source") != "auto" and element.get("outside") != "1":
                names = [element.attrib["label"], *(child.text or "" for child in element)]
                x, _, y = element.attrib["points"].partition(",")
                raw_points.append((next(filter(match_landmark, names), names[0]), x, y))
        # A project's export keeps each subset's images in a directory of that name.
        name = "/".join(filter(None, (image.get("subset"), image.attrib["name"])))
        size = float(image.attrib["width"]), float(image.attrib["height"])
        shapes = (shape for shape in image if shape.get("source") != "auto")
        tags = [tag for shape in shapes for tag in _read_cvat_tags(shape)]
        yield _build_case(source, name, raw_points, size, findings), tags


def _get_image_path(data: dict[str, Any]) -> str:
    """Return the film's path, from the URL at which Label Studio served it."""
    for key in sorted(data, key=lambda key: key not in ("image", "img")):
        if isinstance(data[key], str):
            url = urlsplit(data[key])
            query = parse_qs(url.query)
            path = (query.get("d") or query.get("filepath") or [unquote(url.path)])[0]
            if key in ("image", "img") or Path(path).suffix.lower() in SUFFIXES:
                return path
    raise InputError("a Label Studio task names no image")


def _expand_json_min(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Convert JSON-MIN, with a row for each annotation and the newest first, to full tasks."""
    tasks: dict[object, dict[str, Any]] = {}
    for row in sorted(rows, key=lambda row: int(row.get("annotation_id") or 0)):
        results = [
            {"from_name": name, "value": item if isinstance(item, dict) else {"choices": [item]}}
            for name, value in row.items()
            for item in (value if isinstance(value, list) else [value])
            if isinstance(item, dict | str)
        ]
        task = tasks.setdefault((row.get("id"), _get_image_path(row)), {"data": row})
        task.setdefault("annotations", []).append({"result": results})
    return list(tasks.values())


def _get_results(location: str, task: dict[str, Any], findings: Findings) -> list[dict[str, Any]]:
    """Return the results of a task's ground truth, or else of its first annotation, flattened."""
    done = [item for item in task["annotations"] if not item.get("was_cancelled")]
    done = [item for item in done if item["result"]]
    done = [item for item in done if item.get("ground_truth")] or done
    if len(done) > 1:
        findings.warn(location, f"only the first of {len(done)} annotations is read")
    return [result | result.get("value", {}) for item in done[:1] for result in item["result"]]


def _read_key_points(results: list[dict[str, Any]]) -> Iterator[RawPoint]:
    """Yield points in pixels. A point's name may be in another result with its id or position."""
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for result in results:
        position = result.get("x"), result.get("y"), *result.get("keypointlabels", ())
        regions[result.get("id") or position] |= result
    for point in regions.values():
        if "x" in point and not point.keys() & {"height", "radiusX"}:
            name, *_ = point.get("keypointlabels") or point.get("labels") or [""]
            width, height = float(point["original_width"]), float(point["original_height"])
            yield name, float(point["x"]) * width / 100, float(point["y"]) * height / 100


def _read_label_studio(source: str, tasks: list[Any], findings: Findings) -> Iterator[TaggedCase]:
    """Read key points named after the landmarks, and what was chosen or typed for each image."""
    for task in tasks:
        path = _get_image_path(task["data"])
        name = re.sub(r".*upload/(\d+/)?([0-9a-f]{8}-)?", "", path)
        results = _get_results(f"{source}, {name}", task, findings)
        if any(result.get("origin") == "prediction" for result in results):
            findings.warn(source, MODEL_WARNING)
            results = [result for result in results if result.get("origin") != "prediction"]
        sized = next((result for result in results if "original_width" in result), {})
        size = float(sized.get("original_width", 1)), float(sized.get("original_height", 1))
        case = _build_case(source, name, _read_key_points(results), size, findings)
        case.upload_name = path
        tags = [
            (result["from_name"], str(value))
            for result in results
            for kind in ("choices", "text", "rating", "number")
            if kind in result
            for value in (result[kind] if isinstance(result[kind], list) else [result[kind]])
        ]
        yield case, tags


def read_export(path: Path, options: CohortOptions, findings: Findings) -> list[Case] | None:
    """Read the annotated images of a JSON or XML file.

    Args:
        path: The file.
        options: May name the field that holds the stage.
        findings: Receives the file's path, its raters, and problems with single images.

    Returns:
        A case for each image, without its film; None if the file is in no known format.

    Raises:
        InputError: The file is damaged or too large, or its stage field is ambiguous.
    """
    findings.files.add(path)
    try:
        if path.suffix.lower() == ".xml":
            root = ElementTree.fromstring(read_bytes(path))
            if root.tag != "annotations":
                return None
            images = _read_cvat(path.name, root, findings)
        else:
            match value := load_json(path):
                case dict() if any(map(match_landmark, value)):
                    return [_read_cvnet(path, value, findings)]
                case [{"data": _, "annotations": _}, *_]:
                    images = _read_label_studio(path.name, value, findings)
                case [{"annotation_id": _}, *_]:
                    images = _read_label_studio(path.name, _expand_json_min(value), findings)
                case _:
                    return None
        return _read_stages(path.name, list(images), options, findings)
    except InputError:
        raise
    except ElementTree.ParseError as error:
        raise InputError(f"the XML is damaged at line {error.position[0]}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the export has a missing or mistyped field ({error})") from None
