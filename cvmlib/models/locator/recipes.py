"""A locator for many devices from a few marked films, or the shipped one tuned to a cohort."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.data.cohort import Cohort
from cvmlib.data.folds import select_held_out
from cvmlib.data.images import read_film
from cvmlib.errors import InputError
from cvmlib.models.locator.export import export_network, from_onnx
from cvmlib.models.locator.labelling import label_patches
from cvmlib.models.locator.network import Weights, load_imagenet_trunk
from cvmlib.models.locator.training import train_network
from cvmlib.models.locator.training_set import TrainingSet, read_training_set
from cvmlib.parallel import map_films
from cvmlib.regions.locator import Locator

#: Runs the slow steps. One that caches their values lets a stopped run resume by round.
Compute = Callable[[Sequence[partial]], list[Any]]

#: A film is used if people placed this many of its 13 points, and training needs this many films.
MIN_POINT_COUNT, MIN_FILM_COUNT = 8, 6
#: The fraction of each network's views that come from films with people's points.
MARKED_FRACTION = {"landmarks": 0.4, "finder": 0.12}
#: The fraction of the other films whose labels are stable enough to use: from a network that has
#: seen none of them, and from later ones.
FIRST_KEPT_FRACTION, KEPT_FRACTION = 0.75, 0.97
LOSS_COLUMNS = ["network", "step", "loss", "marked_films", "model_labelled_films"]


@dataclass(frozen=True, eq=False)
class LocatorTraining:
    """The locator after each round, by name and in order, and the losses under LOSS_COLUMNS."""

    locators: dict[str, Locator]
    losses: pd.DataFrame


def run_sequentially(steps: Sequence[partial]) -> list[Any]:
    """Run the `steps` in order in this process, and return their values."""
    return [step() for step in steps]


def select_training_films(marked: Cohort | None) -> Cohort | None:
    """Select the films of `marked` that are not held out; None if there are too few."""
    if marked is None:
        return None
    known = np.isfinite(marked.landmarks[:, : len(NAMES), 0]).sum(axis=1) * ~select_held_out(marked)
    enough = (known >= MIN_POINT_COUNT).sum() >= MIN_FILM_COUNT and known.max() == len(NAMES)
    return marked.select(known >= MIN_POINT_COUNT) if enough else None


def _train_and_export(
    compute: Compute,
    kind: str,
    start: Weights,
    data: TrainingSet,
    points: np.ndarray,
    **settings: Any,
) -> tuple[Weights, bytes, pd.DataFrame]:
    """Return one network's trained weights, its ONNX file and its losses."""
    labelled = np.isfinite(points).any(axis=(1, 2)) & ~data.marked
    fraction = MARKED_FRACTION[kind]
    film_weights = data.marked * fraction / data.marked.sum()
    film_weights += labelled * (1 - fraction) / max(labelled.sum(), 1)
    arguments = kind, start, data, points, film_weights
    [(weights, losses)] = compute([partial(train_network, *arguments, **settings)])
    [network] = compute([partial(export_network, kind, weights, data, points, film_weights)])
    rows = [
        (kind, min(50 * n, settings["steps"]), loss, data.marked.sum(), labelled.sum())
        for n, loss in enumerate(losses, 1)
    ]
    return weights, network, pd.DataFrame(rows, columns=LOSS_COLUMNS)


def _label_films(
    compute: Compute, landmarks: bytes, data: TrainingSet, fraction: float
) -> np.ndarray:
    """Return people's points, and the network's for the most stable `fraction` of other films."""
    points = data.points.copy()
    if not data.marked.all():
        step = partial(label_patches, landmarks, data.patches[~data.marked], fraction=fraction)
        [points[~data.marked]] = compute([step])
    return points


def train_locator(
    marked: Cohort | None,
    films: Cohort | None = None,
    crops: Cohort | None = None,
    *,
    steps: Sequence[int],
    finder_steps: int,
    start: Locator | None = None,
    batch_size: int = 16,
    learning_rate: float = 2e-3,
    random_state: int = 0,
    compute: Compute = run_sequentially,
) -> LocatorTraining:
    """Train a locator on people's points, and by self-training on Aariz. No stage is read.

    Args:
        marked: Films with people's landmarks. Their held-out quarter is not used.
        films, crops: Aariz's films and crops. Each round trains on the previous round's labels.
        steps: The landmark network's training steps in each round.
        finder_steps: The finder's training steps. It always starts from ImageNet.
        start: The locator whose landmark network training starts from, and labels the first round
            with; None is ImageNet. A network of it that gets no steps is kept.
        batch_size: Views in each batch.
        learning_rate: AdamW's peak rate.
        random_state: Seed of all rounds.
        compute: Runs the slow steps.

    Returns:
        The locator after each round, and the losses.

    Raises:
        InputError: `marked` has too few films with landmarks.
    """
    marked = select_training_films(marked)
    if marked is None:
        raise InputError("training the locator needs the ISBI 2015 films in data/isbi2015")
    film_paths = [] if films is None else films.cases["image"].tolist()
    crop_paths = [] if crops is None else crops.cases["image"].tolist()
    data = read_training_set(marked, film_paths, crop_paths)
    train = partial(_train_and_export, compute, batch_size=batch_size, learning_rate=learning_rate)
    weights = from_onnx(start.landmarks) if start else load_imagenet_trunk()
    points, networks, losses = data.points, {}, []
    if start:
        networks["start"] = start.landmarks
        points = _label_films(compute, start.landmarks, data, KEPT_FRACTION)
    for round_index, count in enumerate(steps):
        seed = 100 * random_state + round_index
        weights, network, loss = train(
            "landmarks", weights, data, points, steps=count, random_state=seed
        )
        fraction = KEPT_FRACTION if networks else FIRST_KEPT_FRACTION
        points = _label_films(compute, network, data, fraction)
        networks[f"round {round_index + 1}"] = network
        losses.append(loss.assign(network=f"landmarks, round {round_index + 1}"))
    if start and not finder_steps:
        finder = start.finder
    else:
        seed = 100 * random_state + 99
        _, finder, loss = train(
            "finder", load_imagenet_trunk(), data, points, steps=finder_steps, random_state=seed
        )
        losses.append(loss)
    locators = {name: Locator(finder, network) for name, network in networks.items()}
    return LocatorTraining(locators, pd.concat(losses, ignore_index=True))


def tune_locator(
    marked: Cohort | None,
    *,
    steps: int,
    batch_size: int = 16,
    learning_rate: float = 2e-4,
    random_state: int = 0,
    compute: Compute = run_sequentially,
) -> LocatorTraining:
    """Fine-tune the shipped landmark network on a cohort's own landmarks.

    Args:
        marked: Films with people's landmarks. Their held-out quarter is not used.
        steps: The number of training steps.
        batch_size, learning_rate, random_state, compute: As for `train_locator`.

    Returns:
        The "shipped" locator and, given steps and enough marked films, a "tuned" one.
    """
    shipped, marked = Locator(), select_training_films(marked)
    if marked is None or not steps:
        return LocatorTraining({"shipped": shipped}, pd.DataFrame(columns=LOSS_COLUMNS))
    necks = map_films(lambda image: shipped.locate(read_film(image).pixels), marked.cases["image"])
    data = read_training_set(marked, negative=[neck.negative for neck in necks])
    settings = {"batch_size": batch_size, "learning_rate": learning_rate, "steps": steps}
    start = from_onnx(shipped.landmarks)
    _, network, losses = _train_and_export(
        compute, "landmarks", start, data, data.points, random_state=random_state, **settings
    )
    return LocatorTraining({"shipped": shipped, "tuned": Locator(shipped.finder, network)}, losses)
