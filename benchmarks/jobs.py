"""One side of one benchmark. Each job sets itself up, and returns the workload to be timed.

`python -m benchmarks.jobs NAME ARGUMENT...` prints that workload's seconds. A job has a process to
itself, so that neither side warms or configures a library for the other.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Workload = Callable[[], Any]


def _list_images(directory: str) -> list[Path]:
    return sorted(Path(directory).glob("*.jpg"))


def set_up_decode(directory: str) -> Workload:
    """Only decode each file, one after another."""
    from PIL import Image

    return lambda: [Image.open(path).load() and None for path in _list_images(directory)]


def set_up_stage(directory: str) -> Workload:
    """What `cvm stage DIRECTORY --csv FILE` does once its model is loaded."""
    from cvmlib.staging.batch import stage_films
    from cvmlib.staging.stager import load_stager

    load_stager()
    return lambda: stage_films([Path(directory)], csv=f"{directory}.csv", report=None, model=None)


def set_up_plain_stage(directory: str) -> Workload:
    """CVnet at its published size in eager PyTorch, untrained: weights do not change its speed."""
    import torch
    from PIL import Image

    from cvmlib.models.cvnet.network import RegressorNetwork
    from cvmlib.models.cvnet.stager_network import build_stager_network

    networks = [RegressorNetwork(point_count).eval() for point_count in (3, 3, 8, 8)]
    dense = build_stager_network().eval()

    @torch.no_grad()
    def run_workload() -> None:
        for path in _list_images(directory):
            film = Image.open(path).convert("L")
            x, y, side = film.width // 4, film.height * 3 // 4, film.height // 8
            boxes = [None, *[(x, y, x + side, y + side)] * 3]
            for network, box in zip(networks, boxes, strict=True):
                pixels = np.asarray(film.resize((416, 416), box=box), np.float32)
                network(torch.from_numpy(pixels)[None, None] / 255)
            dense(torch.zeros(1, 7))

    return run_workload


def set_up_prepare(directory: str) -> Workload:
    """Decode, locate, crop and entropy-filter, as the studies do."""
    import pandas as pd

    from cvmlib.data.cohort import Cohort
    from cvmlib.models.entropy_cnn.filters import filter_crops
    from cvmlib.regions.locator import Locator
    from cvmlib.regions.necks import locate_films

    def run_workload() -> None:
        cohort = Cohort("benchmark", pd.DataFrame({"image": _list_images(directory)}).rename(str))
        cases = pd.DataFrame({"crop": list(locate_films(cohort, Locator())[1])})
        filter_crops(cases, name="entropy", radius=5, crop=256, size=128)

    return run_workload


def set_up_plain_prepare(directory: str) -> Workload:
    """The same locator and filter on one film after another, cut and filtered at full size."""
    from skimage import filters, io, morphology, transform, util

    from cvmlib.regions.frames import Frame
    from cvmlib.regions.locator import Locator

    def run_workload() -> None:
        locator = Locator()
        for path in _list_images(directory):
            film = util.img_as_ubyte(io.imread(path, as_gray=True))
            if not (neck := locator.locate(film)).reason:
                frame = Frame.from_landmarks(neck.points)
                shape = (round(abs(frame.down)),) * 2
                matrix = np.vstack([frame.compute_matrix(shape), [0, 0, 1]])
                crop = util.img_as_ubyte(transform.warp(film, matrix, output_shape=shape, order=3))
                disc = morphology.disk(round(5 * shape[0] / 256))
                transform.resize(filters.rank.entropy(crop, disc), (128, 128))

    return run_workload


def _load_cases() -> Any:
    from cvmlib import Study

    return Study("benchmark", {"name": "benchmark"}).cases.assign(reason="")


def set_up_train(model: str, epochs: str) -> Workload:
    """Five folds through the study's own runner, starting its workers and with an empty cache."""
    from cvmlib import models
    from cvmlib.anatomy.stages import SIX
    from cvmlib.training.cache import Cache
    from cvmlib.training.cross_validation import CrossValidation, Variant

    settings: dict[str, Any] = {"epochs": int(epochs), "snapshots": 0}
    if model == "Keras CNN":
        estimator = models.EntropyCNN(filter="none", crop=64, size=64, **settings)
    else:
        estimator = getattr(models, model)(**settings)
    validation = CrossValidation(model, _load_cases(), SIX, 0)
    with tempfile.TemporaryDirectory() as directory:
        tasks = validation.plan_tasks(Variant(estimator), Cache(Path(directory)), saliency=False)

    def run_workload() -> None:
        with tempfile.TemporaryDirectory() as directory:
            Cache(Path(directory)).finish_tasks(list(tasks.values()), label=model)

    return run_workload


def set_up_plain_train(model: str, epochs: str) -> Workload:
    """Five folds by the plain script."""
    from cvmlib.models.common.inputs import get_crops

    cases = _load_cases()
    script: Callable[..., np.ndarray]
    if model == "Keras CNN":
        from benchmarks.plain_keras import cross_validate_keras as script

        images = (get_crops(cases, shape=(64, 64)) / 64 - 2).astype(np.float16)
    else:
        from benchmarks.plain_torch import cross_validate_cnndf, cross_validate_tripodnet

        script = cross_validate_cnndf if model == "CNNDF" else cross_validate_tripodnet
        images = get_crops(cases, shape=(77, 35))
    labels, folds = cases["stage"].to_numpy(int) - 1, cases["fold"].to_numpy()
    return lambda: script(images, labels, folds, epochs=int(epochs))


def _draw_predictions(cases: str) -> tuple[Any, ...]:
    from cvmlib.evaluation.bootstrap import draw_weights

    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(6), (2, int(cases)))
    return rng.integers(6, size=int(cases)), probabilities, draw_weights(np.arange(int(cases)), 200)


def set_up_bootstrap(cases: str) -> Workload:
    """Every headline metric of two synthetic methods on 200 resamples, as a paired test needs."""
    from cvmlib.anatomy.stages import STAGES
    from cvmlib.evaluation.metrics import compute_metrics

    true, probabilities, weights = _draw_predictions(cases)
    return lambda: [
        compute_metrics(true, p.argmax(axis=1), p, STAGES, weights) for p in probabilities
    ]


def set_up_plain_bootstrap(cases: str) -> Workload:
    """The same by a loop over scikit-learn's metrics. It fails if the values differ from ours."""
    from benchmarks.plain_metrics import resample_sklearn_metrics

    (true, probabilities, weights), ours = _draw_predictions(cases), set_up_bootstrap(cases)()

    def run_workload() -> None:
        for p, expected in zip(probabilities, ours, strict=True):
            for name, draws in resample_sklearn_metrics(true, p.argmax(axis=1), p, weights).items():
                np.testing.assert_allclose(draws, expected[name], atol=1e-9)

    return run_workload


if __name__ == "__main__":
    timed = globals()[f"set_up_{sys.argv[1]}"](*sys.argv[2:])
    start = time.perf_counter()
    timed()
    print(time.perf_counter() - start)
