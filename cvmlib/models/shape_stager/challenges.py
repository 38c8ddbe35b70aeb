"""Robustness of a stager to altered films, and its refusal of images that are not films."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cvmlib.data.images import read_film
from cvmlib.errors import InputError
from cvmlib.models.shape_stager import alterations
from cvmlib.parallel import map_films
from cvmlib.regions import locator
from cvmlib.staging.result import Staging
from cvmlib.staging.stager import Stager

#: A prediction equals the unaltered film's if their mean stages differ by at most this.
TOLERANCE = 0.5
#: The outcomes that meet each expectation.
EXPECTED_OUTCOMES = {
    "same": ["Same"],
    "staged": ["Same", "Changed"],
    "same or refused": ["Same", "Refused"],
    "refused": ["Refused"],
}
#: The refusal that names a picture's true cause, by a pattern of its kind.
REFUSAL_CAUSES = {
    "drawn on": locator.DRAWN,
    "wider|slide": locator.STRETCHED.format("wide"),
    "taller": locator.STRETCHED.format("tall"),
    "slant": locator.SLANTED,
    "two films": locator.MULTIPLE_FILMS,
    " over C": locator.COVERED,
    "cut |blacked": locator.CUT_OFF,
    "only|frontal|photograph": locator.NO_NECK,
}


def load_photographs() -> Iterator[np.ndarray]:
    """Yield scikit-image's sample images: people, objects, textures, text and microscopy."""
    for file in sorted(files("skimage.data").iterdir(), key=lambda file: file.name):
        try:
            yield read_film(file.read_bytes()).pixels
        except InputError, OSError:
            continue


def _stage_image(stager: Stager, image: Image.Image) -> Staging:
    image.save(stream := io.BytesIO(), "JPEG", quality=92)
    return stager.stage(stream.getvalue())


def _compute_mean_stage(result: Staging) -> float:
    return float(np.dot(list(result.probabilities.values()), range(6))) if result.stage else np.nan


def _read_reduced(image: Path) -> Image.Image:
    film = Image.fromarray(read_film(image).pixels)
    return film.reduce(max(max(film.size) // 1000, 1))


def challenge(stager: Stager, images: Sequence[Path], *, random_state: int = 0) -> pd.DataFrame:
    """Count how often altered films get the unaltered film's stage, another one, or a refusal.

    A film that is refused unaltered, or is not upright and facing right, is not altered.

    Args:
        stager: The model to test.
        images: Paths of films that it should stage.
        random_state: Seed of the alterations.

    Returns:
        A row for each kind of image. "True cause" counts the refusals that name the alteration,
        and "As wanted" is the fraction of images that get the expected outcome, "Wanted".
    """

    def run_film_trials(index: int) -> list[tuple[str, str, float, str]]:
        rng, film = np.random.default_rng([random_state, index]), _read_reduced(images[index])
        original = _stage_image(stager, film)
        rows = [("unaltered", "staged", 0 * _compute_mean_stage(original), original.reason)]
        neck = original.neck
        if original.reason or neck.mirrored or neck.negative or neck.turns:
            return rows
        other_film = _read_reduced(images[index - 1])
        for expected, altered_images in (
            ("same", alterations.generate_reframed(rng, film)),
            ("staged", alterations.generate_degraded(rng, film, neck.points)),
            ("same or refused", alterations.generate_annotated(rng, film, neck.points)),
            ("same or refused", alterations.generate_distorted(rng, film)),
            ("refused", alterations.generate_unstageable(rng, film, neck.points, other_film)),
        ):
            for kind, image in altered_images:
                result = _stage_image(stager, image)
                change = _compute_mean_stage(result) - _compute_mean_stage(original)
                rows.append((kind, expected, change, result.reason))
        return rows

    table = list(chain.from_iterable(map_films(run_film_trials, range(len(images)))))
    for result in map_films(
        partial(_stage_image, stager), map(Image.fromarray, load_photographs())
    ):
        table.append(("photograph or drawing", "refused", np.inf, result.reason))
    return count_outcomes(pd.DataFrame(table, columns=["Picture", "Wanted", "change", "reason"]))


def count_outcomes(table: pd.DataFrame) -> pd.DataFrame:
    """Count outcomes, from each image's kind, expectation, `change` of stage and `reason`."""
    refused = table["reason"] != ""
    same = ~refused & (table["change"].abs() <= TOLERANCE)
    true_cause = sum(
        table["Picture"].str.contains(kind) & (table["reason"] == reason)
        for kind, reason in REFUSAL_CAUSES.items()
    )
    outcomes = pd.DataFrame({"Same": same, "Changed": ~refused & ~same, "Refused": refused})
    outcomes["True cause"] = true_cause
    by_kind = outcomes.groupby([table["Picture"], table["Wanted"]], sort=False)
    counts = by_kind.sum().reset_index("Wanted")
    expected_counts = [row[EXPECTED_OUTCOMES[row["Wanted"]]].sum() for _, row in counts.iterrows()]
    return counts.assign(**{"As wanted": expected_counts / by_kind.size().to_numpy()})
