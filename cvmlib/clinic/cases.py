"""A case as the user's files describe it, before its film is opened."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from cvmlib.clinic.cells import is_blank, normalize_text
from cvmlib.clinic.findings import Findings
from cvmlib.clinic.names import normalize_id

#: The attributes on which two rows or files of one case must agree.
SHARED_ATTRIBUTES = ("patient", "age", "sex", "device", "split", "mm_per_pixel")


@dataclass
class Annotation:
    """Landmarks from one row or image of one file.

    Attributes:
        location: The file and row, for messages.
        points: (x, y) by landmark name.
        size: The width and height of the image that they were placed on, where it is recorded.
        non_pixel_heading: A heading that gives the coordinates a unit other than pixels, or "".
    """

    location: str
    points: dict[str, tuple[float, float]]
    size: tuple[float, float] | None = None
    non_pixel_heading: str = ""


@dataclass(eq=False)
class Case:
    """One row, file or annotated image. Everything here is private.

    Attributes:
        location: The file and row, for messages.
        name: The film's name as written or, where there is no film, the case's.
        image: The film's path, once it is found.
        upload_name: The name that an annotation tool gave its copy of the film.
        case_id: The user's own case id.
        age: In years.
        film_date: None where the table gives none, or its day and month cannot be told apart.
        stages: Stages 1 to 6 by rater.
        annotations: The landmarks of each source.
        extra: The cells of the user's own columns by heading; None where the case's rows disagree.
        has_error: Whether a reported error already explains why it may lack a film or a stage.
    """

    location: str
    name: str
    image: Path | None = None
    upload_name: str = ""
    case_id: str | None = None
    patient: str | None = None
    age: float | None = None
    film_date: datetime | None = None
    sex: str | None = None
    device: str | None = None
    split: str | None = None
    mm_per_pixel: float | None = None
    stages: dict[str, int] = field(default_factory=dict)
    annotations: list[Annotation] = field(default_factory=list)
    extra: dict[str, str | None] = field(default_factory=dict)
    has_error: bool = False

    @property
    def patient_key(self) -> str | None:
        """The patient's id, without differences of case, accents, spaces or leading zeros."""
        return normalize_id(normalize_text(self.patient)) if self.patient else None

    def update(self, other: Case, findings: Findings) -> None:
        """Add what another row or file says of the same case. A disagreement is an error."""
        conflicts = []
        for rater, stage in other.stages.items():
            if self.stages.setdefault(rater, stage) != stage:
                conflicts.append(f"stage (CS{stage} against CS{self.stages[rater]})")
        for attribute in (*SHARED_ATTRIBUTES, "case_id", "film_date"):
            value, other_value = getattr(self, attribute), getattr(other, attribute)
            if value is None:
                setattr(self, attribute, other_value)
            elif other_value not in (None, value) and attribute in SHARED_ATTRIBUTES:
                conflicts.append(f"{attribute} ({other_value!r} against {value!r})")
        if conflicts:
            message = f"{other.name!r} conflicts with {self.location} in {' and '.join(conflicts)}"
            findings.error(other.location, message)
        for heading, text in other.extra.items():
            if self.extra.get(heading, "") == "":
                self.extra[heading] = text
            elif text not in ("", self.extra[heading]):
                self.extra[heading] = None
        self.annotations += other.annotations
        self.has_error |= other.has_error


def group_indices(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the indices of each key that occurs more than once, None aside."""
    indices = defaultdict(list)
    for index, key in enumerate(keys):
        indices[key].append(index)
    return [group for key, group in indices.items() if key is not None and len(group) > 1]


def merge_cases(cases: list[Case], findings: Findings) -> list[Case]:
    """Merge the cases of one film, or of one name where there is no film, keeping their order."""
    merged: dict[object, Case] = {}
    for case in cases:
        name = case.case_id if is_blank(case.name) else case.name
        first = merged.setdefault(case.image.resolve() if case.image else name or case, case)
        if first is case:
            continue
        error_count = len(findings.errors)
        known_points = {name for annotation in first.annotations for name in annotation.points}
        adds_points = any(
            annotation.points.keys() - known_points for annotation in case.annotations
        )
        adds_rater = case.stages.keys() - first.stages.keys()
        first.update(case, findings)
        if not adds_points and not adds_rater and len(findings.errors) == error_count:
            findings.warn(case.location, f"a duplicate of {first.location}; it counts once")
    return list(merged.values())
