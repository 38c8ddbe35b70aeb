"""A decoded radiograph, and the conversion between its pixel grids."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

#: (width, height) in pixels.
type Size = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Film:
    """A decoded radiograph.

    Attributes:
        pixels: Upright square pixels, uint8 (rows, columns), scaled to span 0 to 255. Models,
            measurements and drawings use this grid.
        viewer_pixels: The film as an ordinary viewer shows it. Such a viewer applies EXIF
            orientation and DICOM's top-level spacing, and ignores any other declared pixel aspect
            ratio. Coordinates in users' tables refer to this grid. With square pixels it is the
            same array as `pixels`.
        mm_per_pixel: The side of a pixel of `pixels` on the patient; None unless it is calibrated.
        orientation: The EXIF orientation (1 to 8) that was applied.
        resampled_from: The upright size before the pixels were made square; None if they were so.
        patient_age: The age in years, where a DICOM header gives it.
    """

    pixels: np.ndarray
    viewer_pixels: np.ndarray
    mm_per_pixel: float | None = None
    orientation: int = 1
    resampled_from: Size | None = None
    patient_age: float | None = None

    @property
    def size(self) -> Size:
        """The (width, height) of `pixels`."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def viewer_size(self) -> Size:
        """The (width, height) of `viewer_pixels`."""
        return self.viewer_pixels.shape[1], self.viewer_pixels.shape[0]

    def compute_digest(self) -> str:
        """Return the SHA-256 of `viewer_pixels`, which identifies the film in any lossless form.

        Stored pseudonyms derive from it, so its value for a given file must not change.
        """
        return hashlib.sha256(self.viewer_pixels.tobytes()).hexdigest()


def rescale_points(points: ArrayLike, from_size: ArrayLike, to_size: ArrayLike) -> np.ndarray:
    """Convert coordinates between two pixel grids that cover the same image.

    Args:
        points: (..., 2) as x and y, with (0, 0) at the centre of the top left pixel.
        from_size, to_size: The (width, height) of each grid.

    Returns:
        The points on the second grid. With equal sizes they are exactly the same.
    """
    scale = np.divide(to_size, from_size)
    return np.multiply(points, scale) + (scale - 1) / 2
