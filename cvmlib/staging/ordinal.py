"""Adjacent-category logistic regression: the odds of each stage against the one before it."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from cvmlib.staging.scorer import compute_entry_levels

#: How six logits follow from one slope that all five steps share, and from each step's own.
BASIS = np.vstack([np.arange(6.0), np.triu(np.ones((6, 6)), 1)[:5]])
BASIS -= BASIS.mean(axis=1, keepdims=True)


def fit_ordinal(
    inputs: np.ndarray,
    labels: np.ndarray,
    *,
    penalties: np.ndarray,
    offset: np.ndarray | float = 0.0,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Fit the regression. A stage with no cases becomes unlikely, and raises no error.

    Args:
        inputs: (cases, inputs).
        labels: (cases,) from 0 to 5.
        penalties: (inputs, 2), each input's ridge penalty on the shared and the per-step slopes.
        offset: (cases, 6) logits to start from.
        weights: (cases,) sample weights.

    Returns:
        Coefficients (inputs, 6), such that the logits are `offset + inputs @ coefficients`.
    """
    ridge = np.repeat(penalties, [1, 5], axis=1)
    targets = np.eye(6)[labels] * np.reshape(weights, (-1, 1))

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = parameters.reshape(ridge.shape)
        log_p = log_softmax(offset + inputs @ (slopes @ BASIS), axis=1)
        residuals = np.exp(log_p) * targets.sum(axis=1, keepdims=True) - targets
        loss = 0.5 * (ridge * slopes**2).sum() - (targets * log_p).sum()
        return loss, (inputs.T @ residuals @ BASIS.T + ridge * slopes).ravel()

    solution = minimize(compute_loss, np.zeros(ridge.size), jac=True, method="L-BFGS-B", tol=1e-8)
    return solution.x.reshape(ridge.shape) @ BASIS


def calibrate_range_level(probabilities: np.ndarray, labels: np.ndarray, coverage: float) -> float:
    """Calibrate `Scorer.range_level` by split conformal prediction.

    Args:
        probabilities: (cases, 6), out of fold.
        labels: (cases,) from 0 to 5.
        coverage: The fraction of all cases whose label the range is to hold.
    """
    levels = compute_entry_levels(probabilities)[np.arange(len(labels)), labels]
    quantile = min(1, coverage * (1 + 1 / len(labels)))
    return min(1.0, float(np.quantile(levels, quantile, method="higher")))
