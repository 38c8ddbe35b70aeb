"""The six stages, and the coarser schemes that group them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Scheme:
    """A grouping of the six stages into ordered classes.

    Attributes:
        name: Its name in tables and files.
        classes: The names of the classes, in order.
        class_indices: The class index, from 0, of each of CS1 to CS6.
    """

    name: str
    classes: tuple[str, ...]
    class_indices: tuple[int, ...]

    def encode(self, stages: ArrayLike) -> np.ndarray:
        """Convert stages 1 to 6 to class indices from 0; raise a ValueError for other values."""
        numbers = np.asarray(stages, dtype=int)
        if numbers.size and not (numbers.min() >= 1 and numbers.max() <= 6):
            raise ValueError(f"stages must be 1 to 6, got {sorted(set(numbers.flat))}")
        return np.array(self.class_indices)[numbers - 1]

    def pool_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Sum six-stage probabilities (..., 6) into this scheme's classes."""
        return probabilities @ np.eye(len(self.classes))[list(self.class_indices)]


STAGES = ("CS1", "CS2", "CS3", "CS4", "CS5", "CS6")
SIX = Scheme("six", STAGES, (0, 1, 2, 3, 4, 5))
FIVE = Scheme("five", ("CVMS1", "CVMS2", "CVMS3", "CVMS4", "CVMS5"), (0, 0, 1, 2, 3, 4))
THREE = Scheme("three", ("pre-peak", "peak", "post-peak"), (0, 0, 1, 1, 2, 2))
SCHEMES = (SIX, FIVE, THREE)
STAGE_COLOURS = dict(
    zip(STAGES, ("#440154", "#414487", "#2a788e", "#22a884", "#7ab83a", "#e0a800"), strict=True)
)
