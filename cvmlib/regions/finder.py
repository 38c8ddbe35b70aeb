"""Neck detection with the finder network: positions, orientation and film distortion."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from PIL import Image

from cvmlib.anatomy.landmarks import as_complex, as_points
from cvmlib.regions.frames import Frame
from cvmlib.regions.runtime import OnnxNetwork

#: The shape of a staged neck's upright crop, and its height in spans. A span is the distance from
#: C2's lower border to C4's centre.
CROP_SHAPE, CROP_HEIGHT = (224, 160), 2.8
#: The finder's first input is the whole image, in a square slightly larger than it.
FINDER_SHAPE, FINDER_MARGIN, FINDER_STRIDE = (128, 128), 1.05, 4
#: Its outputs per cell: a logit, the offset to C3's centre in cells, the log of the span over
#: 16 pixels, the neck's tilt in radians, and three more logits.
FINDER_MAPS = ("neck", "x", "y", "log_span", "tilt", "mirrored", "negative", "complete")
#: Its second input is the head: a square of this side, at this offset from the neck, in spans.
HEAD_HEIGHT, HEAD_OFFSET = 7.5, 1.7 - 1.9j
#: Its outputs per head, in one unit: the log of the horizontal over the vertical scale, the shear,
#: and the relative change of scale across the square and down it.
DISTORTIONS, DISTORTION_UNIT = ("stretch", "shear", "keystone_x", "keystone_y"), 0.2
#: The minimum scores of a neck in the whole image, and in its head's square.
MIN_CANDIDATE_SCORE, MIN_CONFIRMED_SCORE = 0.1, 0.5
#: From this stretch or slant, the estimate is averaged over these further magnifications.
MIN_SUSPECT_DISTORTION, ZOOM_FACTORS = 0.08, (0.85, 0.95, 1.1)
#: An image that is more spans across than this is searched in tiles for further films.
MAX_SINGLE_FILM_SPANS = 14
#: A neck under this fraction of the largest one's size is a viewer's thumbnail.
MIN_RELATIVE_SIZE = 0.4


@dataclass(frozen=True, eq=False)
class Candidate:
    """A neck that the finder detected, with a frame that is one span tall."""

    neck: Frame
    score: float
    complete: float
    mirrored: bool
    negative: bool
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(len(DISTORTIONS)))

    @property
    def span(self) -> float:
        """The distance in pixels from C2's lower border to C4's centre."""
        return abs(self.neck.down)

    @property
    def stretch(self) -> float:
        """The log of the neck's horizontal scale over its vertical scale."""
        return float(self.distortion[0])

    @property
    def slant(self) -> float:
        """The relative change of scale from one side of the head to the other."""
        return float(np.hypot(*self.distortion[2:]))

    def overlaps(self, other: Candidate) -> bool:
        """Return whether `other` lies on the same spine."""
        offset = (other.neck.centre - self.neck.centre) / self.neck.down
        return abs(offset.real) < 2.3 and abs(offset.imag) < 1.2


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Convert logits to probabilities."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


class NeckSearch:
    """A search of one image with the finder network."""

    def __init__(self, finder: OnnxNetwork, pixels: np.ndarray) -> None:
        self.finder, self.pixels = finder, pixels
        self.reduction = max(max(pixels.shape) // 400, 1)
        self.thumbnail = np.asarray(Image.fromarray(pixels).reduce(self.reduction))

    def _crop(self, frame: Frame) -> np.ndarray:
        """Crop the finder's input, from the thumbnail if its resolution is sufficient."""
        pixels = self.pixels
        if abs(frame.down) >= 1.5 * self.reduction * FINDER_SHAPE[0]:
            centre = (frame.centre + 0.5 + 0.5j) / self.reduction - 0.5 - 0.5j
            pixels = self.thumbnail
            frame = Frame(centre, frame.down / self.reduction, frame.mirrored)
        return frame.crop_image(pixels, FINDER_SHAPE, quick=True)

    def detect(self, frame: Frame, *, negative: bool = False) -> list[Candidate]:
        """Return the necks in the square `frame`, best first. `negative` inverts the input."""
        square = self._crop(frame)
        maps, distortion = self.finder(np.where(square, ~square, 0) if negative else square)
        scores = compute_sigmoid(maps[0])
        rows, columns = np.nonzero(scores >= MIN_CANDIDATE_SCORE)
        values, scores = maps[1:, rows, columns].astype(float), scores[rows, columns]
        positions = (columns + values[0] + 0.5 + 1j * (rows + values[1] + 0.5)) * FINDER_STRIDE
        necks = []
        while scores.any():
            peak = scores.argmax()
            distances = abs(positions - positions[peak]) / (16 * np.exp(values[2, peak]))
            weights = scores * (distances < 0.25)
            log_span, tilt, *logits = np.average(values[2:], axis=1, weights=weights)
            down = 16j * np.exp(log_span + 1j * tilt)
            # C3's centre is a little below the middle of the neck's frame.
            centre = np.average(positions, weights=weights) - 0.5 - 0.5j - 0.03 * down
            ends = frame.to_film(as_points(np.array([centre, centre + down])), FINDER_SHAPE)
            start, end = as_complex(ends).tolist()
            mirrored, inverted, complete = compute_sigmoid(np.array(logits)).tolist()
            flags = frame.mirrored != (mirrored > 0.5), negative != (inverted > 0.5)
            neck, score = Frame(start, end - start), float(scores[peak])
            necks.append(Candidate(neck, score, complete, *flags, DISTORTION_UNIT * distortion))
            scores = scores * (distances > 1)
        return necks

    def confirm(self, candidate: Candidate) -> Candidate | None:
        """Detect the same neck in its head's square, or return None.

        A suspect distortion is averaged over ZOOM_FACTORS, a cost that ordinary films avoid.
        """
        head = self._detect_in_head(candidate, zoom=1)
        if head is None or max(abs(head.stretch), head.slant) < MIN_SUSPECT_DISTORTION:
            return head
        zoomed = (self._detect_in_head(head, zoom=zoom) for zoom in ZOOM_FACTORS)
        detections = [head, *filter(None, zoomed)]
        return replace(head, distortion=np.mean([view.distortion for view in detections], axis=0))

    def _detect_in_head(self, candidate: Candidate, *, zoom: float) -> Candidate | None:
        """Run the finder once on the head, facing right and with bone bright."""
        offset = -HEAD_OFFSET.conjugate() if candidate.mirrored else HEAD_OFFSET
        centre = candidate.neck.centre + candidate.span * offset
        head = Frame(centre, 1j * candidate.span * HEAD_HEIGHT / zoom, candidate.mirrored)
        for detection in self.detect(head, negative=candidate.negative):
            if candidate.overlaps(detection) and detection.score >= MIN_CONFIRMED_SCORE:
                return detection
        return None

    def find_all(self) -> list[Candidate]:
        """Return every confirmed neck except thumbnails, best first."""
        film_frame = Frame.from_film_shape(self.pixels.shape, margin=FINDER_MARGIN)
        candidates = self._confirm_new(self.detect(film_frame), [])
        if not candidates or abs(film_frame.down / candidates[0].neck.down) > MAX_SINGLE_FILM_SPANS:
            for tile in self._list_tiles():
                candidates = self._confirm_new(self.detect(tile), candidates)
        min_span = MIN_RELATIVE_SIZE * max((candidate.span for candidate in candidates), default=0)
        return [candidate for candidate in candidates if candidate.span >= min_span]

    def _confirm_new(self, candidates: list[Candidate], known: list[Candidate]) -> list[Candidate]:
        """Return `known`, and those of the best `candidates` that are new and confirmed."""
        confirmed = list(known)
        for candidate in candidates[:4]:
            if not any(other.overlaps(candidate) for other in confirmed):
                confirmed += filter(None, [self.confirm(candidate)])
        return confirmed

    def _list_tiles(self) -> list[Frame]:
        """Return overlapping squares of half the image's longer side."""
        side = max(self.pixels.shape) / 2

        def list_centres(length: int) -> np.ndarray:
            margin, tile_count = min(side, length) / 2, max(2 * length / side - 1, 1)
            return np.linspace(margin, length - margin, int(np.ceil(tile_count)))

        y, x = map(list_centres, self.pixels.shape)
        return [Frame(complex(*centre), 1j * side) for centre in product(x, y)]


def find_necks(finder: OnnxNetwork, pixels: np.ndarray) -> list[Candidate]:
    """Detect the upright necks in an image.

    Args:
        finder: The finder network.
        pixels: uint8 (rows, columns).

    Returns:
        The necks, best first. A format 1 finder always gives one, with a score of 0 if it fails.
    """
    if finder.shape == FINDER_SHAPE:
        return NeckSearch(finder, pixels).find_all()
    # The finder of a format 1 model gives three centres of one neck, and no distortion.
    film_frame = Frame.from_film_shape(pixels.shape, margin=FINDER_MARGIN)
    points, sharpness, flags = finder(film_frame.crop_image(pixels, finder.shape))
    top, _, bottom = as_complex(film_frame.to_film(points, finder.shape))
    neck = Frame.from_axis(top, bottom if abs(bottom - top) > 1 else top + 1j, height=1)
    present, complete, mirrored, negative = flags.tolist()
    score = min(present, sharpness.mean())
    return [Candidate(neck, score * (score >= 0.85), complete, mirrored > 0.5, negative > 0.5)]
