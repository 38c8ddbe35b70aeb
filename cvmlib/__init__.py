"""Cervical vertebral maturation (CVM) staging from lateral cephalograms."""

from __future__ import annotations  # so that help() works without the imports below

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cvmlib.data.images import Source
    from cvmlib.staging.result import Staging
    from cvmlib.study.study import Study as Study
    from cvmlib.training.cross_validation import Variant as Variant

# Each library reads its variable when it is first imported. This file runs before any other
# cvmlib module in every process, and child processes inherit the variables.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["DVC_NO_ANALYTICS"] = "1"


def stage(
    film: Source, *, model: str | os.PathLike[str] | None = None, corrections: bool = True
) -> Staging:
    """Stage one film.

    Args:
        film: A path, bytes, an open file, a NumPy array, a PIL image or a pydicom Dataset.
        model: A model directory; None for the shipped model.
        corrections: Whether a film given by its path takes its saved landmark corrections.

    Returns:
        The result. If the film cannot be staged, its `stage` is None and its `reason` says why.

    Raises:
        InputError: If `model` cannot be opened, or a corrections file of the film is damaged.
    """
    from cvmlib.staging.corrected import stage_source
    from cvmlib.staging.stager import load_stager

    return stage_source(load_stager(model), film, use_corrections=corrections)


def __getattr__(name: str) -> type:
    """`Study` and `Variant` need the research install, so they are imported lazily."""
    if name not in ("Study", "Variant"):
        raise AttributeError(f"module 'cvmlib' has no attribute {name!r}")
    from cvmlib.study import study

    return getattr(study, name)
