"""The stager's last step: from a shape to stage probabilities and a range."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from cvmlib.anatomy.measurements import MEASUREMENTS, compute_measurements
from cvmlib.anatomy.shape import FEATURES, compute_shape_features
from cvmlib.staging.appearance import CHANNELS, SITES

INPUTS = (*FEATURES, *(f"measured_{name}" for name in MEASUREMENTS))
#: A feature counts for no more than this many standard deviations.
CLIP = 3.5

PerStage = Annotated[list[FiniteFloat], Field(min_length=6, max_length=6)]


def compute_shape_inputs(points: np.ndarray) -> np.ndarray:
    """Compute INPUTS (..., 28) from points (..., 13 or 19, 2)."""
    return np.concatenate(
        [compute_shape_features(points), compute_measurements(points[..., :13, :])], axis=-1
    )


def standardise_inputs(points: np.ndarray, mean: ArrayLike, scale: ArrayLike) -> np.ndarray:
    """Compute INPUTS (..., 28) as clipped z-scores, given each one's `mean` and `scale`."""
    return ((compute_shape_inputs(points) - np.asarray(mean)) / np.asarray(scale)).clip(-CLIP, CLIP)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Compute the softmax along the last axis. Importing SciPy's would slow every `cvm stage`."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def compute_entry_levels(probabilities: np.ndarray) -> np.ndarray:
    """Compute (cases, 6): the probability that a range already holds when each stage joins it.

    A range starts at the most probable stage, and always takes its more probable neighbour next.
    """
    rows = np.arange(len(probabilities))
    padded = np.pad(probabilities, ((0, 0), (1, 1)), constant_values=-1)
    low = high = padded.argmax(axis=1)
    levels, total = np.zeros_like(padded), padded[rows, low]
    for _ in range(probabilities.shape[1] - 1):
        extends_down = padded[rows, low - 1] > padded[rows, high + 1]
        low, high = low - extends_down, high + ~extends_down
        added = np.where(extends_down, low, high)
        levels[rows, added] = total
        total = total + padded[rows, added]
    return levels[:, 1:-1]


class Scorer(BaseModel):
    """A linear model of six logits: the contents of stager.json."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1, 2] = 1
    #: What it was fitted on, in words.
    trained_on: str = ""
    #: For each of INPUTS: its mean, its standard deviation, and its weight in each logit.
    mean: list[FiniteFloat]
    scale: list[Annotated[FiniteFloat, Field(gt=0)]]
    weights: list[PerStage]
    #: Format 1 only: the weights that sum the appearance to a score, and its weight in each logit.
    appearance: list[FiniteFloat] | None = None
    appearance_weights: PerStage | None = None
    bias: PerStage
    #: A stage is in the range while its entry level is at most this.
    range_level: float = Field(ge=0, le=1)
    #: For each measurement and stage, the 10th, 50th and 90th percentiles; None with no cases.
    usual: dict[str, list[tuple[float, float, float] | None]] = {}

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if {len(self.mean), len(self.scale), len(self.weights)} != {len(INPUTS)}:
            raise ValueError(f"mean, scale and weights must each have {len(INPUTS)} entries")
        if self.format == 1 and (
            len(self.appearance or ()) != SITES * CHANNELS or not self.appearance_weights
        ):
            raise ValueError("format 1 needs appearance and appearance_weights")
        return self

    def probabilities(self, points: np.ndarray, appearance: np.ndarray | None = None) -> np.ndarray:
        """Predict the probability of each stage.

        Args:
            points: (cases, 13, 2) in pixels.
            appearance: In format 1, the output of `sample_appearance` for each case.

        Returns:
            (cases, 6).
        """
        logits = standardise_inputs(points, self.mean, self.scale) @ self.weights + self.bias
        if appearance is not None and self.appearance and self.appearance_weights:
            logits += np.outer(appearance @ self.appearance, self.appearance_weights)
        return softmax(logits)

    def stages(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each case's stage from 0: the median of (cases, 6); in format 1 the mode."""
        if self.format == 1:
            return probabilities.argmax(axis=1)
        return (probabilities.cumsum(axis=1) >= 0.5).argmax(axis=1)

    def ranges(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the first and last plausible stage of each case, (cases, 2), from 0."""
        inside = compute_entry_levels(probabilities) <= self.range_level
        inside[np.arange(len(inside)), self.stages(probabilities)] = True
        return np.stack([inside.argmax(axis=1), 5 - inside[:, ::-1].argmax(axis=1)], axis=1)
