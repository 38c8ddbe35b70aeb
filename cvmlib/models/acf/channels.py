"""Aggregate channel features (Dollar et al., 2014) of a grey film, and their pyramid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

ORIENTATION_COUNT = 6
CHANNELS = (
    "grey level",
    "gradient",
    *(f"{180 * n // ORIENTATION_COUNT}°" for n in range(ORIENTATION_COUNT)),
)
#: The side of a cell in pixels, which are averaged.
CELL_SIZE = 4
#: Rows and columns of cells in a window: the box, and its surroundings.
WINDOW_SHAPE = (14, 10)
#: Height of the box inside a window, in pixels of the window's level.
BOX_HEIGHT = 44


def compute_channels(pixels: np.ndarray) -> np.ndarray:
    """Compute the aggregate channels of an image.

    The gradient is divided by its local mean, so that exposure does not matter, and each pixel's
    is split between the two nearest orientations.

    Args:
        pixels: A uint8 array (rows, columns). Both are multiples of CELL_SIZE.

    Returns:
        A uint8 array (rows / CELL_SIZE, columns / CELL_SIZE, CHANNELS).
    """
    grey = pixels.astype(np.float32) / 255
    dy, dx = np.gradient(grey)
    gradient = np.sqrt(dx * dx + dy * dy)
    gradient /= uniform_filter(gradient, 11) + 0.005
    orientation = np.arctan2(dy, dx) * np.float32(ORIENTATION_COUNT / np.pi) + ORIENTATION_COUNT
    lower_bin = orientation.astype(np.int32)
    upper_weight = orientation - np.floor(orientation)
    rows, columns = (side // CELL_SIZE for side in pixels.shape)
    y, x = np.ogrid[: rows * CELL_SIZE, : columns * CELL_SIZE]
    cell = (y // CELL_SIZE * columns + x // CELL_SIZE) * ORIENTATION_COUNT
    oriented = sum(
        np.bincount(
            (cell + bins % ORIENTATION_COUNT).ravel(),
            (gradient * weight).ravel(),
            rows * columns * ORIENTATION_COUNT,
        )
        for bins, weight in ((lower_bin, 1 - upper_weight), (lower_bin + 1, upper_weight))
    )
    oriented = np.reshape(oriented, (rows, columns, ORIENTATION_COUNT)) / CELL_SIZE**2
    level = np.asarray(Image.fromarray(pixels).reduce(CELL_SIZE))
    cells = np.dstack([level, 96 * oriented.sum(axis=2), 192 * oriented])
    return cells.round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Pyramid:
    """A square image's channels at several scales, and every window on them."""

    #: The levels one under another, (rows, columns, channels).
    cells: np.ndarray
    #: Where each window starts in the flattened cells.
    starts: np.ndarray
    #: Each window's box: x, y and height in the image's pixels.
    boxes: np.ndarray

    @classmethod
    def from_image(cls, square: np.ndarray, heights: np.ndarray) -> Self:
        """Build the pyramid, with a window centred on every corner between cells.

        Args:
            square: A uint8 image (side, side).
            heights: The box height of each level, in the image's pixels.
        """
        side = len(square)
        counts = np.rint(side * BOX_HEIGHT / heights / CELL_SIZE).astype(int).clip(2)
        columns = counts.max() + WINDOW_SHAPE[1]
        levels: list[np.ndarray] = []
        starts, boxes = [], []
        for count in counts.tolist():
            resized = Image.fromarray(square).resize(
                (count * CELL_SIZE,) * 2, Image.Resampling.BILINEAR
            )
            y, x = np.indices((count + 1, count + 1)).reshape(2, -1)
            starts.append(((sum(map(len, levels)) + y) * columns + x) * len(CHANNELS))
            step = side / count
            height = np.full(len(x), BOX_HEIGHT * step / CELL_SIZE)
            boxes.append(np.column_stack([x * step - 0.5, y * step - 0.5, height]))
            top, left = WINDOW_SHAPE[0] // 2, WINDOW_SHAPE[1] // 2
            margins = ((top, top), (left, columns - count - left), (0, 0))
            levels.append(np.pad(compute_channels(np.asarray(resized)), margins))
        return cls(np.concatenate(levels), np.concatenate(starts), np.concatenate(boxes))

    @property
    def offsets(self) -> np.ndarray:
        """Each feature's offset in the flattened cells, from the start of its window."""
        indices = np.indices((*WINDOW_SHAPE, len(CHANNELS))).reshape(3, -1)
        return np.asarray(np.ravel_multi_index(tuple(indices), self.cells.shape))

    def extract_features(self, windows: np.ndarray) -> np.ndarray:
        """Extract the cells (windows, features) of the `windows` with these indices."""
        return self.cells.ravel()[self.starts[windows, None] + self.offsets]
