"""Print a Markdown table of the effect of `cvm adapt`.

Each large Aariz device stands for a clinic, and a scorer that was trained on none of its films for
the shipped one. It is adapted to some of the clinic's patients, and scored on the others.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.inputs import DATA
from cvmlib.anatomy.stages import STAGES
from cvmlib.data.grouping import group_duplicates
from cvmlib.data.public import read_aariz, read_cvm900
from cvmlib.evaluation.metrics import compute_metrics
from cvmlib.models.shape_stager import ShapeStager
from cvmlib.parallel import map_films
from cvmlib.staging.scorer import Scorer
from cvmlib.staging.stager import load_stager
from cvmlib.validation.adapt import choose_model, compare_models, fit_scorer, predict_out_of_fold
from cvmlib.validation.agreement import build_answers, format_stages
from cvmlib.validation.cases import predict_from_landmarks

SIZES, DRAWS, MIN_FILM_COUNT = (30, 80), 10, 100


def locate_aariz_films() -> pd.DataFrame:
    """Return the films that the shipped locator does not refuse, with its `points`."""
    cases = group_duplicates(read_aariz(DATA / "aariz"), skulls=True).cases
    stager = load_stager()
    necks = list(map_films(lambda film: stager.stage(film).neck, cases["image"]))
    return cases.assign(points=[neck.points for neck in necks])[[not n.reason for n in necks]]


def train_scorer(cases: pd.DataFrame) -> Scorer:
    """Fit a new shape stager to the cases' `points`, and return its scorer."""
    return ShapeStager().fit(cases.rename(columns={"points": "landmarks"}), cases["stage"]).scorer_


def compute_scores(scorer: Scorer, cases: pd.DataFrame) -> np.ndarray:
    """Compute kappa, exact agreement and the range's coverage."""
    probabilities = scorer.probabilities(np.stack(cases["points"].tolist()))
    true, (first, last) = cases["stage"].to_numpy(int) - 1, scorer.ranges(probabilities).T
    predicted, weights = scorer.stages(probabilities), np.ones((len(true), 1))
    metrics = compute_metrics(true, predicted, probabilities, STAGES, weights)
    return np.r_[metrics["kappa"], metrics["accuracy"], np.mean((first <= true) & (true <= last))]


def run_trials(scorer: Scorer, clinic: pd.DataFrame, size: int) -> Iterator[np.ndarray]:
    """For each draw, yield the scores before, after and on the command's advice, and the advice."""
    clinic = clinic.assign(true=format_stages(clinic["stage"]))
    clinic = clinic.join(predict_from_landmarks(scorer, clinic["points"]))
    for draw in range(DRAWS):
        sample = clinic.drop_duplicates("group").sample(size, random_state=draw)
        test = clinic[~clinic["group"].isin(sample["group"])]
        adapted = build_answers(predict_out_of_fold(scorer, sample))
        choice = choose_model(compare_models(build_answers(sample), adapted))
        before = compute_scores(scorer, test)
        after = compute_scores(fit_scorer(scorer, sample), test)
        yield np.r_[before, after, after if choice == "adapted" else before, choice == "adapted"]


def build_scenarios(films: pd.DataFrame) -> dict[str, list[tuple[Scorer, pd.DataFrame]]]:
    """Return each clinic's starting scorer and films, by scenario."""
    shapes = read_cvm900(DATA / "cvm900")
    cvm900_scorer = train_scorer(shapes.cases.assign(points=list(shapes.landmarks)))
    clinics = [part for _, part in films.groupby("device") if len(part) >= MIN_FILM_COUNT]
    starts = [
        (train_scorer(films[~films["group"].isin(clinic["group"])]), clinic) for clinic in clinics
    ]

    def lower_stages(clinic: pd.DataFrame, fraction: float) -> pd.DataFrame:
        lowered = np.random.default_rng(0).random(len(clinic)) < fraction
        return clinic.assign(stage=(clinic["stage"] - lowered.astype(int)).clip(lower=1))

    return {
        "A new device, the same readers": starts,
        "Other readers: the scorer is CVM-900's": [(cvm900_scorer, clinic) for clinic in clinics],
        "Simulated: half the films one stage lower": [(s, lower_stages(c, 0.5)) for s, c in starts],
        "Simulated: every film one stage lower": [(s, lower_stages(c, 1)) for s, c in starts],
    }


def main() -> None:
    """Print the means over the clinics and the draws."""
    print("| Setting | Films | Kappa | Exact, % | In the range, % | Advised | Worst kappa change |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, clinics in build_scenarios(locate_aariz_films()).items():
        for size in SIZES:
            runs = np.array([row for clinic in clinics for row in run_trials(*clinic, size)])
            kappa, exact, coverage = runs[:, :9].mean(axis=0).reshape(3, 3).T
            cells = [
                " / ".join(format(value, spec) for value in values)
                for values, spec in ((kappa, ".3f"), (100 * exact, ".1f"), (100 * coverage, ".0f"))
            ]
            advised, worst = runs[:, 9].sum(), (runs[:, [3, 6]] - runs[:, :1]).min(axis=0)
            cells += [f"{advised:.0f} of {len(runs)}", f"{worst[0]:+.3f} / {worst[1]:+.3f}"]
            print(f"| {name} | {size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
