"""The position of a crop on a film, as a rotation, uniform scale and optional reflection."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from cvmlib.anatomy.landmarks import as_complex, as_points, compute_centers, is_facing_left

#: Height of the neck region, in spans from C2's lower border to C4's centre.
NECK_HEIGHT = 2.3


@dataclass(frozen=True)
class Frame:
    """A region of a film. Coordinates are film pixels as x + iy.

    Attributes:
        centre: The region's centre.
        down: The vector from its top edge to its bottom edge.
        mirrored: Whether crops are flipped horizontally.
    """

    centre: complex
    down: complex
    mirrored: bool = False

    @classmethod
    def from_axis(
        cls, top: complex, bottom: complex, *, height: float, mirrored: bool = False
    ) -> Self:
        """Create a frame that is upright on the neck's axis.

        Args:
            top, bottom: The centres of C2's lower border and of C4. Their distance is one span.
            height: The frame's height in spans.
            mirrored: Whether the patient faces left.
        """
        return cls(top + 0.35 * (bottom - top), height * (bottom - top), mirrored)

    @classmethod
    def from_landmarks(cls, points: np.ndarray, *, height: float = NECK_HEIGHT) -> Self:
        """Create a frame around a neck, upright and facing right.

        Args:
            points: The landmarks, (13 or 19, 2) in film pixels.
            height: The frame's height in spans.
        """
        top, _, bottom = as_complex(compute_centers(points))
        return cls.from_axis(top, bottom, height=height, mirrored=bool(is_facing_left(points)))

    @classmethod
    def from_film_shape(cls, shape: tuple[int, ...], *, margin: float = 1.0) -> Self:
        """Create the square frame around a whole film.

        Args:
            shape: The film's (rows, columns).
            margin: The factor by which the square is enlarged.
        """
        return cls(complex(shape[1] - 1, shape[0] - 1) / 2, 1j * max(shape) * margin)

    def reorient(self, turns: int, mirrored: bool) -> Self:
        """Return the frame for a film rotated by `turns` clockwise quarter turns, or mirrored."""
        return replace(self, down=self.down * 1j**turns, mirrored=mirrored)

    def compute_matrix(self, shape: tuple[int, int]) -> np.ndarray:
        """Return the 2x3 affine map from (x, y) in a crop of `shape` to (x, y) on the film."""
        down = self.down / shape[0]
        right = down * (1j if self.mirrored else -1j)
        origin = self.centre - right * (shape[1] - 1) / 2 - down * (shape[0] - 1) / 2
        return as_points(np.array([right, down, origin])).T

    def to_film(self, points: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Convert `points` (..., 2) from a crop of `shape` (rows, columns) to film pixels."""
        matrix = self.compute_matrix(shape)
        return points @ matrix[:, :2].T + matrix[:, 2]

    def to_crop(self, points: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Convert `points` (..., 2) from film pixels to a crop of `shape` (rows, columns)."""
        matrix = self.compute_matrix(shape)
        return (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T

    def crop_image(
        self, pixels: np.ndarray, shape: tuple[int, int], *, quick: bool = False
    ) -> np.ndarray:
        """Resample the frame's region of a film, with antialiasing.

        Args:
            pixels: The film, uint8 (rows, columns).
            shape: The crop's (rows, columns).
            quick: Average whole blocks and sample bilinearly: three times as fast, and softer.

        Returns:
            The uint8 crop, black outside the film.
        """
        matrix = self.compute_matrix(shape)
        edges = np.array([[0, 0], [shape[1], 0], [0, shape[0]], shape[::-1]]) - 0.5
        corners = edges @ matrix[:, :2].T + matrix[:, 2] + 0.5
        step = abs(self.down) / shape[0]
        low = np.clip(np.floor(corners.min(axis=0) - 2 * step), 0, pixels.shape[::-1]).astype(int)
        high = np.clip(np.ceil(corners.max(axis=0) + 2 * step), 0, pixels.shape[::-1]).astype(int)
        if (high <= low).any():
            return np.zeros(shape, np.uint8)
        image = Image.fromarray(pixels[low[1] : high[1], low[0] : high[0]])
        resample = Image.Resampling.BILINEAR if quick else Image.Resampling.BICUBIC
        if quick:
            block = max(int(step + 0.3), 1)
            image, zoom = image.reduce(block), np.full(2, 1 / block)
        else:
            size = np.ceil((high - low) / max(step, 1)).astype(int)
            image = image.resize((size[0], size[1]), resample, reducing_gap=2.0)
            zoom = size / (high - low)
        # Pillow's origin is a pixel's corner, and ours is its centre.
        matrix[:, 2] = corners[0] - low
        coefficients = tuple((matrix * zoom[:, None]).flat)
        return np.asarray(
            image.transform(shape[::-1], Image.Transform.AFFINE, coefficients, resample)
        )
