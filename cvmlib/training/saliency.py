"""The out-of-fold Grad-CAM of a cross-validation: by case, and as publishable means by class."""

from pathlib import Path
from typing import Any

import numpy as np

from cvmlib.training.cross_validation import CrossValidation


def save_saliency(validation: CrossValidation, file: Path) -> dict[str, Any] | None:
    """Write each case's map to a private .npz `file`, and average the maps of each true class.

    Returns:
        The crop's `shape`, and under `classes` each one's `n`, mean `map` and mean `outline`.
        None if the model gives no maps; `file` is then removed.
    """
    file.unlink(missing_ok=True)
    by_fold = [fit.saliency for fit in validation.fits.values() if fit.saliency]
    if not by_fold:
        return None
    cases = validation.cases.loc[np.concatenate([test.index for test in validation.tests.values()])]
    maps, shape = np.concatenate([fold_maps for fold_maps, _ in by_fold]), by_fold[0][1]
    np.savez_compressed(file, cases=cases.index.to_numpy(str), maps=maps, shape=shape)

    pairs = zip(cases["frame"], cases["landmarks"], strict=True)
    outlines = np.ma.masked_invalid([frame.to_crop(points, shape) for frame, points in pairs])
    labels, means = validation.labels[cases.index].to_numpy(), {}
    for label in np.unique(labels):
        in_class = labels == label
        means[validation.scheme.classes[label - 1]] = {
            "n": in_class.sum(),
            "map": maps[in_class].mean(axis=0, dtype=float).round(3),
            "outline": outlines[in_class].mean(axis=0).filled(np.nan).round(2),
        }
    return {"shape": shape, "classes": means}
