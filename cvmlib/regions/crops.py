"""Cropping many films in parallel."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cvmlib.data.images import read_film
from cvmlib.parallel import map_films
from cvmlib.regions.frames import Frame

#: The side in pixels of the square crop that smaller crops are derived from.
CROP_SIDE = 256


def crop_square(pixels: np.ndarray, frame: Frame | None, negative: bool, side: int) -> np.ndarray:
    """Crop a film to a square, with bone bright.

    Args:
        pixels: The film, uint8 (rows, columns).
        frame: The region to crop. None gives a black square.
        negative: Whether to invert the film.
        side: The crop's side in pixels.

    Returns:
        uint8 (side, side).
    """
    if frame is None:
        return np.zeros((side, side), np.uint8)
    return frame.crop_image(~pixels if negative else pixels, (side, side))


def crop_films(
    images: Sequence[Path], frames: Sequence[Frame | None], negative: Sequence[bool], side: int
) -> np.ndarray:
    """Read films and crop each to a square, with bone bright.

    Args:
        images: The films' paths.
        frames: Each film's region. None gives a black square.
        negative: Whether to invert each film.
        side: The crops' side in pixels.

    Returns:
        uint8 (films, side, side).

    Raises:
        InputError: A film cannot be read.
    """

    def crop_film(image: Path, frame: Frame | None, invert: bool) -> np.ndarray:
        return crop_square(read_film(image).pixels, frame, invert, side)

    return np.stack(list(map_films(crop_film, images, frames, negative)))


def map_cases[T](cases: pd.DataFrame, function: Callable[[int, np.ndarray, Frame], T]) -> list[T]:
    """Apply a function to the film of each case, in parallel.

    Args:
        cases: A table with the columns `image`, `negative`, `turns` and `mirrored`.
        function: Called with the row index, the pixels with bone bright, and the square frame
            around the film, upright and facing right.

    Returns:
        The results, in row order.

    Raises:
        InputError: A film cannot be read.
    """

    def process_case(row: int, image: Path, negative: bool, turns: int, mirrored: bool) -> T:
        pixels = read_film(image).pixels
        film_frame = Frame.from_film_shape(pixels.shape).reorient(turns, mirrored)
        return function(row, ~pixels if negative else pixels, film_frame)

    columns = (cases[name] for name in ("image", "negative", "turns", "mirrored"))
    return list(map_films(process_case, range(len(cases)), *columns))
