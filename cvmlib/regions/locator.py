"""From an image to 13 landmarks, or to the reason for refusing it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from cvmlib.anatomy.landmarks import NAMES, compute_centers
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.data.outputs import replace_file
from cvmlib.regions.finder import Candidate, find_necks
from cvmlib.regions.frames import Frame
from cvmlib.regions.landmarks import Detection, refine_landmarks
from cvmlib.regions.runtime import load_onnx_network

FINDER_PATH = Path(__file__).parents[2] / "cvmlib/weights/finder.onnx"
LANDMARK_NETWORK_PATH = Path(__file__).parents[2] / "cvmlib/weights/landmarks.onnx"

NO_NECK = (
    "no cervical spine was found: give a lateral cephalogram that shows C2 to C4, or a crop of one"
)
MULTIPLE_FILMS = "the picture holds two films or more: crop it to one"
STRETCHED = (
    "the picture is stretched, too {}: export the film again in its true proportions, "
    "or photograph it from straight in front"
)
SLANTED = "the film was photographed at a slant: scan it, or photograph it from straight in front"
DRAWN = "lines, dots or labels are drawn on C2 to C4: export the film without its tracing"
CUT_OFF = "C2 to C4 are not all on the film: use one that shows down to C4's lower border"
COVERED = (
    "part of C2 to C4 is covered or blank, as by a collar or a label: use a film that shows it"
)
TOO_SMALL = "the vertebrae are too few pixels across to be measured: export the film at full size"
UNCLEAR = "the outlines of C2 to C4 cannot be made out: use a sharper copy, or stage it by eye"
IMPLAUSIBLE_SHAPE = "the landmarks form an impossible shape: correct them, or stage the film by eye"

#: The minimum span in pixels, from C2's lower border to C4's centre: about 0.75 mm a pixel.
MIN_SPAN = 36
#: The minimum probability of a neck, and the minimum sharpness of the heatmaps.
MIN_CONFIDENCE = 0.85
#: A patch is blank if its intensity range is at most this fraction of that of all the patches.
MAX_BLANK_RANGE = 0.015
#: How far outside the image a landmark may lie, in spans: under a millimetre.
MAX_OVERHANG = 0.03
#: The maximum slant, and the maximum fraction of the neck's box that may be drawn on.
MAX_SLANT, MAX_DRAWN = 0.1, 0.01
#: The maximum log stretch; and the same for an image under MIN_HEAD_SPANS, which shows only the
#: neck. Beyond GROSS_STRETCH the networks' other outputs are unreliable.
MAX_STRETCH, MAX_CROP_STRETCH, GROSS_STRETCH, MIN_HEAD_SPANS = 0.1, 0.15, 0.3, 5
#: The landmark network's weight in the stretch estimate; the finder has the rest.
NECK_STRETCH_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class Neck:
    """The locator's result for one image.

    Attributes:
        points: Model-labelled landmarks (13, 2) in image pixels; NaN if there is a `reason`.
        reason: Why the image was refused, or "".
        mirrored: Whether the patient faces left.
        negative: Whether bone is dark.
        turns: The number of anticlockwise quarter turns that make the image upright.
    """

    points: np.ndarray = field(default_factory=lambda: np.full((len(NAMES), 2), np.nan))
    reason: str = ""
    mirrored: bool = False
    negative: bool = False
    turns: int = 0


def _clip_to_image(points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Move the points that lie outside the image to its edge."""
    return points.clip(0, np.array(pixels.shape[::-1]) - 1)


def _has_blank_patch(pixels: np.ndarray, points: np.ndarray, span: float) -> bool:
    """Return whether the film is uniform around a landmark or a vertebral body's centre.

    The network interpolates across a label or a redaction box, with undiminished confidence.
    """
    radius = round(0.06 * span)
    patches = [
        pixels[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1].ravel()
        for x, y in np.concatenate([points, compute_centers(points)[1:]]).round().astype(int)
    ]
    return bool(min(map(np.ptp, patches)) <= MAX_BLANK_RANGE * np.ptp(np.concatenate(patches)))


def _find_refusal_reason(candidate: Candidate, detection: Detection, pixels: np.ndarray) -> str:
    """Return why the prediction must not be used, or an empty string."""
    points = _clip_to_image(detection.points, pixels)
    span = abs(Frame.from_landmarks(detection.points, height=1).down)
    overhang = abs(detection.points - points).max() / max(span, 1)
    # A collar fully explains a low `complete` score, and a corner outside the image partly.
    min_complete = 0 if detection.covered > 0.95 else 0.1 if overhang else 0.5
    stretch = candidate.stretch + NECK_STRETCH_WEIGHT * (detection.stretch - candidate.stretch)
    stretched = STRETCHED.format("wide" if stretch > 0 else "tall")
    # The most reliable checks come first, because one defect triggers others.
    if abs(candidate.stretch) > GROSS_STRETCH and candidate.slant < 1.5 * MAX_SLANT:
        return stretched
    if detection.present < 0.05:
        return NO_NECK
    if span < MIN_SPAN:
        return TOO_SMALL
    if overhang > MAX_OVERHANG or candidate.complete < 0.1 or detection.complete < min_complete:
        return CUT_OFF
    if candidate.slant > MAX_SLANT:
        return SLANTED
    if detection.covered > 0.5 or _has_blank_patch(pixels, points, span):
        return COVERED
    if detection.drawn > MAX_DRAWN:
        return DRAWN
    shows_head = max(pixels.shape) > MIN_HEAD_SPANS * span
    if abs(stretch) > (MAX_STRETCH if shows_head else MAX_CROP_STRETCH):
        return stretched
    if not min(detection.present, detection.sharpness) >= MIN_CONFIDENCE:
        return UNCLEAR
    return IMPLAUSIBLE_SHAPE if is_implausible_shape(points) else ""


def _undo_rotation(points: np.ndarray, shape: tuple[int, ...], turns: int) -> np.ndarray:
    """Convert points on `np.rot90(image, turns)`, which has `shape`, to the image's own pixels."""
    for _ in range(turns):
        points = np.column_stack([shape[0] - 1 - points[:, 1], points[:, 0]])
        shape = shape[::-1]
    return points


@dataclass(frozen=True)
class Locator:
    """The finder and landmark networks as ONNX bytes; the shipped ones by default."""

    finder: bytes = field(default_factory=FINDER_PATH.read_bytes, repr=False)
    landmarks: bytes = field(default_factory=LANDMARK_NETWORK_PATH.read_bytes, repr=False)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the networks from a model directory, or raise OSError."""
        return cls(
            *((directory / file.name).read_bytes() for file in (FINDER_PATH, LANDMARK_NETWORK_PATH))
        )

    def get_files(self) -> dict[str, bytes]:
        """Return the networks by their file names in a model directory."""
        return {FINDER_PATH.name: self.finder, LANDMARK_NETWORK_PATH.name: self.landmarks}

    def save(self, directory: Path) -> None:
        """Write each network atomically into `directory`, which is created if necessary."""
        directory.mkdir(parents=True, exist_ok=True)
        for name, network in self.get_files().items():
            replace_file(directory / name, network)

    def locate(self, pixels: np.ndarray) -> Neck:
        """Locate the landmarks on a film or a crop.

        Args:
            pixels: uint8 (rows, columns), at any quarter turn, facing either way, or negative.

        Returns:
            The landmarks and the film's orientation, or the reason for a refusal.
        """
        refusals = [(0.0, Neck(reason=NO_NECK))]
        for turns in (0, 1, 3, 2):
            upright = np.ascontiguousarray(np.rot90(pixels, turns))
            score, neck = self._locate_upright(upright)
            points = _undo_rotation(neck.points, upright.shape, turns)
            neck = replace(neck, points=points, turns=turns)
            if not neck.reason or score >= MIN_CONFIDENCE:
                return neck
            refusals.append((score, neck))
        return max(refusals, key=lambda refusal: refusal[0])[1]

    def _find_candidates(self, pixels: np.ndarray) -> list[Candidate]:
        """Return the finder's necks. If there are several, the landmark network filters them."""
        candidates = find_necks(load_onnx_network(self.finder), pixels)
        if len(candidates) < 2:
            return candidates
        confirmed: list[Candidate] = []
        for candidate in candidates:
            frame = replace(candidate.neck, mirrored=candidate.mirrored)
            positive = ~pixels if candidate.negative else pixels
            detection = refine_landmarks(load_onnx_network(self.landmarks), positive, frame)
            refined = replace(candidate, neck=Frame.from_landmarks(detection.points, height=1))
            is_neck = detection.present > 0.5 and detection.sharpness > 0.5
            if is_neck and not any(map(refined.overlaps, confirmed)):
                confirmed.append(refined)
        return confirmed or candidates[:1]

    def _locate_upright(self, pixels: np.ndarray) -> tuple[float, Neck]:
        """Return the confidence that there is an upright neck, and that neck."""
        candidates = self._find_candidates(pixels)
        if not candidates:
            return 0, Neck(reason=NO_NECK)
        mirrored, negative = candidates[0].mirrored, candidates[0].negative
        if len(candidates) == 1 and (mirrored or negative):
            # Search the normalised film again, so that all its variants give the same result.
            pixels = np.ascontiguousarray(pixels[:, ::-1]) if mirrored else pixels
            pixels = ~pixels if negative else pixels
            candidates = self._find_candidates(pixels)
        if not candidates or not candidates[0].score:
            return 0, Neck(reason=NO_NECK)
        if len(candidates) > 1:
            return candidates[0].score, Neck(reason=MULTIPLE_FILMS)
        detection = refine_landmarks(load_onnx_network(self.landmarks), pixels, candidates[0].neck)
        score = candidates[0].score * (1 + detection.present) / 2
        if reason := _find_refusal_reason(candidates[0], detection, pixels):
            return score, Neck(reason=reason, mirrored=mirrored, negative=negative)
        points = _clip_to_image(detection.points, pixels)
        points = points * [-1, 1] + [pixels.shape[1] - 1, 0] if mirrored else points
        return score, Neck(points, mirrored=mirrored, negative=negative)
