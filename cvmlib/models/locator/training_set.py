"""The locator's training images: a thumbnail of each film, and a patch around its neck."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cvmlib.anatomy.landmarks import NAMES, as_complex, as_points, is_facing_left
from cvmlib.data.cohort import Cohort
from cvmlib.data.images import read_film
from cvmlib.data.public import read_skull_landmarks
from cvmlib.parallel import map_films
from cvmlib.regions.frames import Frame

THUMBNAIL_SHAPE = (448, 448)
PATCH_SHAPE = (416, 352)
#: Pixels from C2's lower border to C4's centre in a patch.
PATCH_SPAN = 88.0
PATCH_HEIGHT = PATCH_SHAPE[0] / PATCH_SPAN


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Right-facing images in which 0 means "beyond the film"; points are in patch pixels."""

    thumbnails: np.ndarray
    patches: np.ndarray
    thumbnail_frames: Sequence[Frame]
    patch_frames: Sequence[Frame]
    #: (films, 13, 2), NaN where unknown.
    points: np.ndarray
    #: Which films have people's points, and which are neck crops of unknown proportions.
    marked: np.ndarray
    cropped: np.ndarray

    def to_thumbnails(self, points: np.ndarray) -> np.ndarray:
        """Convert points (films, 13, 2) from patch pixels to thumbnail pixels."""
        frames = zip(self.patch_frames, self.thumbnail_frames, points, strict=True)
        return np.array(
            [b.to_crop(a.to_film(p, PATCH_SHAPE), THUMBNAIL_SHAPE) for a, b, p in frames]
        )


def impute_points(points: np.ndarray) -> np.ndarray:
    """Impute the NaN points of right-facing shapes (n, 13, 2) from the aligned mean shape."""
    shapes = as_complex(points)
    complete = shapes[~np.isnan(shapes).any(axis=1)]
    complete = complete - complete.mean(axis=1, keepdims=True)
    mean_shape = (complete / (complete[:, -1:] - complete[:, :1])).mean(axis=0)
    design = np.stack([mean_shape, np.ones(13)], axis=1)
    for shape in shapes:
        known = ~np.isnan(shape)
        if known.any():
            shape[~known] = (design @ np.linalg.lstsq(design[known], shape[known])[0])[~known]
    return as_points(shapes)


def estimate_neck_frame(image: Path) -> Frame:
    """Estimate an Aariz film's patch from gonion and the line from sella to nasion."""
    skull = read_skull_landmarks(image)
    line = skull["N"] - skull["S"]
    down = 0.36 * PATCH_HEIGHT * abs(line) * np.exp(1.72j)
    return Frame(skull["Go"] + (-0.32 + 0.15j) * line, down)


def read_training_set(
    marked: Cohort,
    films: Sequence[Path] = (),
    crops: Sequence[Path] = (),
    *,
    negative: Sequence[bool] = (),
) -> TrainingSet:
    """Read the films, and crop each to a thumbnail and a patch.

    Args:
        marked: Films with people's landmarks, which position their patches.
        films, crops: Paths of Aariz's films and crops, whose patches are estimated.
        negative: Which of the marked films are negatives.

    Returns:
        The images, in the order of these arguments.
    """
    known = marked.landmarks[:, : len(NAMES)]
    corners = np.where(np.isnan(known), np.nanmean(known, axis=1, keepdims=True), known)
    mirror = np.where(is_facing_left(corners)[:, None, None], [-1, 1], 1)
    frames = [
        Frame.from_landmarks(p, height=PATCH_HEIGHT) for p in impute_points(known * mirror) * mirror
    ]
    images = [*marked.cases["image"], *films, *crops]
    points = np.full((len(images), len(NAMES), 2), np.nan)
    points[: len(marked)] = [f.to_crop(p, PATCH_SHAPE) for f, p in zip(frames, known, strict=True)]
    frames += map(estimate_neck_frame, films)
    frames += [Frame(330 + 270j, 175j * PATCH_HEIGHT)] * len(crops)  # they are 512 x 512

    def crop_film(image: Path, frame: Frame, invert: bool) -> tuple[np.ndarray, np.ndarray, Frame]:
        pixels = read_film(image).pixels
        pixels = np.maximum(~pixels if invert else pixels, 2)
        square = Frame.from_film_shape(pixels.shape)
        film_frame = Frame(square.centre, square.down, frame.mirrored)
        return (
            film_frame.crop_image(pixels, THUMBNAIL_SHAPE),
            frame.crop_image(pixels, PATCH_SHAPE),
            film_frame,
        )

    inverted = [*negative, *[False] * (len(images) - len(negative))]
    thumbnails, patches, squares = zip(*map_films(crop_film, images, frames, inverted), strict=True)
    rows = np.arange(len(images))
    return TrainingSet(
        np.stack(thumbnails),
        np.stack(patches),
        squares,
        frames,
        points,
        marked=rows < len(marked),
        cropped=rows >= len(marked) + len(films),
    )
