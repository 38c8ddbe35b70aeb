"""The local filters that the paper compares, from scikit-image."""

import numpy as np
from skimage import filters, morphology, transform

from cvmlib.models.common.base import check_option
from cvmlib.models.common.inputs import Cases, get_crops
from cvmlib.parallel import map_films

RANK_FILTERS = {
    "mean": filters.rank.mean,
    "median": filters.rank.median,
    "entropy": filters.rank.entropy,
}
FILTERS = ("none", "sobel", *RANK_FILTERS)


def apply_filter(image: np.ndarray, name: str, *, radius: int) -> np.ndarray:
    """Filter one image.

    Args:
        image: A uint8 array (rows, columns).
        name: One of FILTERS.
        radius: The radius in pixels of the disc that the mean, median and entropy read.

    Returns:
        A float array (rows, columns). Entropy is in bits.

    Raises:
        ValueError: `name` is unknown.
    """
    check_option("filter", name, FILTERS)
    if name in RANK_FILTERS:
        # scikit-image's rank filters refuse a read-only array, hence the copy.
        return RANK_FILTERS[name](image.copy(), morphology.disk(radius)).astype(float)
    return filters.sobel(image.astype(float)) if name == "sobel" else image.astype(float)


def filter_crops(X: Cases, *, name: str, radius: int, crop: int, size: int) -> np.ndarray:
    """Filter, resize and standardize each crop.

    Args:
        X: A table with `crop`, or an array (cases, rows, columns).
        name, radius: As for `apply_filter`.
        crop: The side in pixels at which a crop is filtered.
        size: The side in pixels of the result.

    Returns:
        A float16 array (cases, size, size), each image with mean 0 and standard deviation 1.
    """

    def filter_crop(pixels: np.ndarray) -> np.ndarray:
        image = transform.resize(apply_filter(pixels, name, radius=radius), (size, size))
        return ((image - image.mean()) / max(image.std(), 1e-3)).astype(np.float16)

    return np.stack(list(map_films(filter_crop, get_crops(X, shape=(crop, crop)))))
