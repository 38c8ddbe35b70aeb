"""Print the model card's tables: `python -m benchmarks.model_card scores|pictures`."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import typer

from benchmarks.inputs import DATA
from benchmarks.weights import (
    load_aariz,
    load_finder_films,
    load_first_release,
    load_isbi,
    locate_cases,
)
from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.stages import SIX, THREE, Scheme
from cvmlib.data.cohort import Cohort
from cvmlib.data.folds import assign_folds, select_held_out
from cvmlib.data.public import read_cvm900
from cvmlib.evaluation import bootstrap
from cvmlib.evaluation.metrics import UNANSWERED, compute_metrics
from cvmlib.models.shape_stager import ShapeStager, challenge
from cvmlib.regions.landmarks import LANDMARK_SHAPE
from cvmlib.regions.locator import Locator
from cvmlib.staging.stager import load_stager

app = typer.Typer(help=__doc__)


def compute_model_digest() -> str:
    """Compute a hash that identifies the shipped model."""
    stager = load_stager()
    parts = stager.locator.finder, stager.locator.landmarks, str(stager.scorer.weights).encode()
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def print_table(table: pd.DataFrame) -> None:
    """Print a table in Markdown."""
    table = table.reset_index()
    for row in (table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)):
        print("|", " | ".join(map(str, row)), "|")
    print()


def predict_out_of_fold(cases: pd.DataFrame, folds: Sequence[object]) -> pd.DataFrame:
    """Add each case's `predicted` stage, range and probabilities; NaN if it is refused."""
    predictions = np.full((len(cases), 9), np.nan)
    for fold in set(folds):
        test = np.asarray(folds) == fold
        model = ShapeStager().fit(cases[~test], cases["stage"][~test])
        test &= model.find_usable_cases(cases)
        methods = model.predict, model.predict_range, model.predict_proba
        predictions[test] = np.column_stack([method(cases[test]) for method in methods])
    return cases.join(
        pd.DataFrame(predictions, cases.index, ["predicted", "from", "to", *SIX.classes])
    )


def estimate_metrics(
    predictions: pd.DataFrame, scheme: Scheme = SIX
) -> dict[str, bootstrap.Estimate]:
    """Estimate every metric, with a refused film counted as unanswered."""
    predicted = scheme.encode(predictions["predicted"].fillna(1))
    metrics = compute_metrics(
        scheme.encode(predictions["stage"]),
        np.where(predictions["predicted"].isna(), UNANSWERED, predicted),
        scheme.pool_probabilities(predictions[list(SIX.classes)].to_numpy()),
        scheme.classes,
        bootstrap.draw_weights(predictions["group"]),
    )
    return {name: bootstrap.Estimate(draws) for name, draws in metrics.items()}


def compute_landmark_errors(marked: Cohort, locator: Locator) -> np.ndarray:
    """Compute errors (films, 13) in mm on ISBI films; NaN for a hidden point or a refused film."""
    predicted = np.stack(locate_cases(marked, locator)["landmarks"].tolist())
    return 0.1 * np.linalg.norm(predicted - marked.landmarks[:, : len(NAMES)], axis=-1)


def score_locator(locator: Locator) -> dict[str, str]:
    """Compute one column of the table of scores."""
    marked, cases = load_isbi(), locate_cases(load_aariz(), locator)
    predictions = predict_out_of_fold(cases, assign_folds(load_aariz(), folds=5, seed=0).tolist())
    six, three = estimate_metrics(predictions), estimate_metrics(predictions, THREE)
    staged, test = predictions.dropna(subset="predicted"), cases["use"] == "test"
    covered = staged["stage"].between(staged["from"], staged["to"]).astype(float)
    errors, is_held_out = compute_landmark_errors(marked, locator), select_held_out(marked)
    near = np.where(np.isnan(errors), np.nan, errors <= 2)
    mean_error, within = (
        bootstrap.estimate_mean(values[is_held_out], marked.cases["group"][is_held_out])
        for values in (errors, near)
    )
    by_device = estimate_metrics(predict_out_of_fold(cases, cases["device"].tolist()))
    official = estimate_metrics(predict_out_of_fold(cases, test.tolist())[cases["split"] == "test"])
    refused = cases["reason"] != ""
    return {
        f"Quadratic kappa, {len(cases)} Aariz films": f"{six['kappa']:.3f}",
        "Exact stage": f"{six['accuracy']:.1%}",
        "Within one stage": f"{six['within_one']:.1%}",
        "Recall: pre-peak, peak, post-peak": ", ".join(
            f"{three[f'recall {name}'].value:.1%}" for name in THREE.classes
        ),
        "Range holds the stage": f"{covered.mean():.1%}",
        "The same: pre-peak, peak, post-peak": ", ".join(
            f"{share:.1%}" for share in covered.groupby(THREE.encode(staged["stage"])).mean()
        ),
        "Stages in a range": f"{(staged['to'] - staged['from'] + 1).mean():.1f}",
        "Kappa with each device's stages left out": f"{by_device['kappa']:.3f}",
        "Kappa on the official test split's films": f"{official['kappa']:.3f}",
        "Aariz films refused": f"{refused.sum()} of {len(cases)}",
        "The same, of the test films": f"{refused[test].sum()} of {test.sum()}",
        "ISBI films refused": f"{np.isnan(errors).all(axis=1).sum()} of {len(marked)}",
        f"Landmark error in mm, {is_held_out.sum()} held-out ISBI films": f"{mean_error:.3f}",
        "Landmarks within 2 mm": f"{within.value:.1%}",
    }


@app.command("scores")
def print_scores() -> None:
    """Accuracy on ordinary films, beside the same scorer on other networks: about 3 minutes."""
    from cvmlib.models.locator.export import from_onnx, to_onnx
    from cvmlib.models.locator.network import build_network

    shipped = Locator()
    floats = to_onnx(build_network("landmarks", from_onnx(shipped.landmarks)), LANDMARK_SHAPE)
    locators = {
        "Shipped": shipped,
        "Landmarks in floating point": replace(shipped, landmarks=floats),
        "First release's networks": load_first_release().locator,
    }
    print_table(
        pd.DataFrame({k: score_locator(v) for k, v in locators.items()}).rename_axis("Measure")
    )
    shapes = read_cvm900(DATA / "cvm900")
    cases = shapes.cases.assign(landmarks=list(shapes.landmarks))
    exact = estimate_metrics(
        predict_out_of_fold(cases, assign_folds(shapes, folds=5, seed=0).tolist())
    )
    print(
        f"Exact stage from CVM-900's landmarks: {exact['accuracy']:.1%}\n"
        f"Model: {compute_model_digest()}"
    )


@app.command("pictures")
def print_challenges() -> None:
    """Altered copies of the Aariz test films and the held-out ISBI films: about 5 minutes."""
    films, is_held_out = (
        load_aariz().cases,
        select_held_out(load_isbi()) & select_held_out(load_finder_films()),
    )
    images = [*films["image"][films["use"] == "test"], *load_isbi().cases["image"][is_held_out]]
    table = challenge(load_stager(), images, random_state=1)
    print_table(table.assign(**{"As wanted": table["As wanted"].map("{:.0%}".format)}))
    print(f"Model: {compute_model_digest()}")


if __name__ == "__main__":
    app()
