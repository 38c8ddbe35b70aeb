"""The result of staging one film."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cvmlib.anatomy.landmarks import COLUMNS, NAMES
from cvmlib.anatomy.measurements import MEASUREMENTS, compute_measurements
from cvmlib.anatomy.stages import STAGE_COLOURS, STAGES
from cvmlib.data.film import Size, rescale_points
from cvmlib.errors import escape_unprintable
from cvmlib.regions.frames import Frame
from cvmlib.regions.locator import Neck
from cvmlib.staging import figures
from cvmlib.staging.coverage import describe_coverage
from cvmlib.staging.criteria import ADULT_AGE, describe_growth, evaluate_criteria
from cvmlib.staging.scorer import Scorer

ROTATION_NOTES = (
    "",
    "the picture lay on its side, and was turned anticlockwise",
    "the picture was upside down, and was turned",
    "the picture lay on its side, and was turned clockwise",
)
HEADER = (
    *("file", "stage", "reason"),
    *(f"p_{stage}" for stage in STAGES),
    *("range_from", "range_to"),
    *MEASUREMENTS,
    *COLUMNS,
    "corrected",
)


@dataclass(frozen=True, eq=False)
class Staging:
    """A film's stage, or the reason why it has none. In a notebook it draws itself."""

    file: str
    #: "CS1" to "CS6", the median of the probabilities; None when the film is refused.
    stage: str | None = None
    #: Why it is refused, and what to do, as "cause: advice".
    reason: str = ""
    probabilities: dict[str, float] = field(default_factory=dict)
    #: The first and last of the adjacent stages that are plausible. See `coverage_text`.
    range: tuple[str, str] | None = None
    neck: Neck = field(default_factory=Neck, repr=False)
    #: The upright neck crop, where it lies on the film, and in format 1 its appearance features.
    crop: np.ndarray | None = field(default=None, repr=False)
    frame: Frame | None = field(default=None, repr=False)
    features: np.ndarray | None = field(default=None, repr=False)
    scorer: Scorer | None = field(default=None, repr=False)
    #: The landmarks that a user placed; and if the model alone refuses the film, its cause.
    corrected: tuple[str, ...] = ()
    overruled: str = ""
    #: The patient's age in years, where the DICOM header or a table gives it.
    patient_age: float | None = field(default=None, repr=False)
    #: The size of the grid that `neck` is on, and of the image as a viewer shows it.
    grid_sizes: tuple[Size, Size] = field(default=((1, 1), (1, 1)), repr=False)
    is_shipped_model: bool = field(default=False, repr=False)

    @property
    def landmarks(self) -> dict[str, tuple[float, float]]:
        """Points by name, as x, y in pixels of the image as a viewer shows it."""
        points = rescale_points(self.neck.points, *self.grid_sizes).tolist() if self.stage else []
        return {name: (x, y) for name, (x, y) in zip(NAMES, points, strict=False)}

    @property
    def measurements(self) -> dict[str, float]:
        """Three angles in degrees and four ratios."""
        values = compute_measurements(self.neck.points).tolist() if self.stage else []
        return dict(zip(MEASUREMENTS, values, strict=False))

    @property
    def meaning(self) -> str:
        """What the range says about a growing patient's growth peak; nothing for a known adult."""
        is_adult = self.patient_age is not None and self.patient_age >= ADULT_AGE
        return describe_growth(*self.range) if self.range and not is_adult else ""

    @property
    def median_note(self) -> str:
        """Why the stage is not the most probable one, or nothing if it is."""
        if self.stage is None:
            return ""
        mode = max(self.probabilities, key=self.probabilities.__getitem__)
        if self.probabilities[mode] == self.probabilities[self.stage]:
            return ""
        side = "later" if self.stage > mode else "earlier"
        return (
            f"{mode} is the most probable single stage ({self.probabilities[mode]:.0%}), but the "
            f"{side} stages together outweigh it, so the median, {self.stage}, is given"
        )

    @property
    def coverage_text(self) -> str:
        """How often a range like this one has held an expert's stage, or nothing if refused."""
        if self.range is None:
            return ""
        first, last = (STAGES.index(stage) + 1 for stage in self.range)
        is_measured = self.is_shipped_model and not self.corrected
        return describe_coverage(first, last, is_measured=is_measured)

    @property
    def cause(self) -> str:
        """Why the film is refused, or nothing."""
        return self.reason.partition(": ")[0]

    @property
    def advice(self) -> str:
        """What to do about a refusal, or nothing."""
        return self.reason.partition(": ")[2]

    @property
    def note(self) -> str:
        """How the picture lay, if it had to be turned upright, and what a user corrected."""
        notes = [
            ROTATION_NOTES[self.neck.turns] if self.stage else "",
            self.corrected and f"corrected by a user ({len(self.corrected)} of 13 points)",
            self.overruled and f"the model alone refuses it, as {self.overruled}",
        ]
        return "; ".join(note for note in notes if note)

    @property
    def range_text(self) -> str:
        """The range in words, such as "CS3 to CS4"."""
        return " to ".join(dict.fromkeys(self.range or ()))

    def to_row(self) -> list[object]:
        """Return the cells of the film's row in the stage table, under HEADER."""
        corrected = " ".join(self.corrected) or None
        if self.range is None:
            return [self.file, None, self.reason, *[None] * (len(HEADER) - 4), corrected]
        return [
            *(self.file, self.stage, None),
            *(round(probability, 4) for probability in self.probabilities.values()),
            *self.range,
            *(round(value, 3) for value in self.measurements.values()),
            *(round(value, 1) for point in self.landmarks.values() for value in point),
            corrected,
        ]

    def render_page(
        self, *, checksum: str = "", pixels: np.ndarray | None = None, is_fragment: bool = False
    ) -> str:
        """Render the film's printable page, which needs no other file.

        Args:
            checksum: The SHA-256 of the film's file, whose start the page shows.
            pixels: The film, uint8 (rows, columns). It is shown if the film is refused.
            is_fragment: Whether to return a part for a notebook, which names no directory.

        Returns:
            The HTML.
        """
        from cvmlib.templating import render_template  # Jinja is slow to import

        path, measurements = Path(self.file), self.measurements
        first, last = self.range or ("", "")
        plausible_stages = [stage for stage in STAGES if first <= stage <= last]
        neck = None
        if self.crop is not None and self.frame is not None:
            neck = figures.draw_neck(self.crop, self.frame, self.neck.points)
        return render_template(
            "staging/sheet.html" if is_fragment else "staging/film.html",
            result=self,
            name=escape_unprintable(path.name),
            directory=escape_unprintable(str(path.parent))
            if path.parent.name and not is_fragment
            else "",
            checksum=checksum,
            neck=neck,
            thumbnail="" if pixels is None or self.stage else figures.encode_thumbnail(pixels),
            criteria={stage: evaluate_criteria(measurements, stage) for stage in plausible_stages},
            scales=figures.draw_scales(measurements, self.scorer.usual if self.scorer else {}),
            colours=STAGE_COLOURS,
            is_fragment=is_fragment,
        )

    def __str__(self) -> str:
        if self.stage is None:
            return f"no stage: {self.reason}"
        probability = self.probabilities[self.stage]
        summary = f"{self.stage} ({probability:.0%}; plausible range {self.range_text})"
        remarks = "; ".join(filter(None, [self.meaning, self.median_note, self.note]))
        return f"{summary}: {remarks}" if remarks else summary

    def _repr_html_(self) -> str:
        return self.render_page(is_fragment=True)
