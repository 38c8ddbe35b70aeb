"""Validation and conversion of `X`, the estimators' input.

`X` is a table of cases, as `Study.cases` gives it, or a plain array of crops or of landmarks.
"""

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from cvmlib.anatomy.landmarks import NAMES, NAMES_19, add_midpoints

type Cases = pd.DataFrame | np.ndarray

LANDMARK_SHAPES = ((13, 2), (19, 2), (26,), (38,))
#: What an estimator that reads whole films needs: the path, the polarity and the orientation.
FILM_COLUMNS = ("image", "negative", "turns", "mirrored")


def require_columns(X: Cases, *columns: str) -> pd.DataFrame:
    """Return `X` if it is a table with all the `columns`; otherwise raise a ValueError."""
    if not isinstance(X, pd.DataFrame):
        raise ValueError(f"X must be a table with the columns {columns}, got {type(X).__name__}")
    if missing := [column for column in columns if column not in X]:
        raise ValueError(f"the table X has no column {missing[0]!r}")
    return X


def to_table(X: Cases) -> pd.DataFrame:
    """Return `X` if it is a table; for an array, a table with as many rows and no columns."""
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(index=range(len(X)))


def _to_image(crop: np.ndarray) -> Image.Image:
    if crop.ndim != 2 or min(crop.shape) < 3:
        raise ValueError(f"X must hold crops (cases, rows, columns), got a case of {crop.shape}")
    if crop.dtype == np.uint8:
        return Image.fromarray(crop)
    maximum = 1 if crop.dtype.kind == "f" else 255
    if not 0 <= crop.min() <= crop.max() <= maximum:
        raise ValueError(
            "crops must be integers from 0 to 255 or floats from 0 to 1, "
            f"got {crop.dtype} from {crop.min()} to {crop.max()}"
        )
    return Image.fromarray(np.rint(crop * (255 / maximum)).astype(np.uint8))


def _resize(image: Image.Image, shape: tuple[int, int]) -> Image.Image:
    trim = image.height * (image.width / image.height - shape[1] / shape[0]) / 2
    if trim < 0:
        return ImageOps.pad(image, (shape[1], shape[0]))
    box = (trim, 0, image.width - trim, image.height)
    return image.resize((shape[1], shape[0]), Image.Resampling.BICUBIC, box)


def get_crops(X: Cases, *, shape: tuple[int, int]) -> np.ndarray:
    """Get the neck crops at a new size, with their proportions and their full height.

    Args:
        X: A table with the column `crop`, or an array (cases, rows, columns). Pixels are integers
            from 0 to 255 or floats from 0 to 1. The neck is upright, faces right and is bright.
        shape: Rows and columns of the result. The sides are trimmed, or padded with black, to fit.

    Returns:
        A uint8 array (cases, rows, columns).

    Raises:
        ValueError: `X` holds no crops, or their pixels are out of range.
    """
    crops = require_columns(X, "crop")["crop"] if isinstance(X, pd.DataFrame) else X
    return np.stack([np.asarray(_resize(_to_image(np.asarray(crop)), shape)) for crop in crops])


def get_landmarks(X: Cases) -> np.ndarray:
    """Get all 19 landmarks of each case. From 13, the side midpoints are derived.

    Args:
        X: A table with the column `landmarks`, or an array (cases, 13 or 19, 2) of x, y in pixels
            in the order of `NAMES_19`, or the same flattened to (cases, 26 or 38).

    Returns:
        A new float array (cases, 19, 2), with NaN for an unknown point.

    Raises:
        ValueError: `X` has another shape.
    """
    if not len(X):
        return np.empty((0, len(NAMES_19), 2))
    if isinstance(X, pd.DataFrame):
        column = require_columns(X, "landmarks")["landmarks"]
        return np.concatenate([get_landmarks(np.array([points])) for points in column])
    points = np.array(X, dtype=float)
    if points.shape[1:] not in LANDMARK_SHAPES:
        raise ValueError(
            "X must hold landmarks (cases, 13 or 19, 2) or (cases, 26 or 38), "
            f"got the shape {points.shape}"
        )
    points = points.reshape(len(points), -1, 2)
    return add_midpoints(points) if points.shape[1] == len(NAMES) else points
