"""The PyTorch and shallow classifiers, on synthetic necks at CS1 and CS6."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from cvmlib.data.phantom import phantom_cohort
from cvmlib.models import CNNDF, Backbone, BySex, FrozenBackbone, Pixels, PixelSVM, TripodNet
from cvmlib.models.common.directional import build_directional_bank
from cvmlib.models.common.network import count_parameters
from cvmlib.models.common.training import SCHEDULES
from cvmlib.reporting import draw_phantom_case
from cvmlib.study.params import read_profile

STAGES = np.tile([1, 6], 20)
SMALL = {"shape": (33, 15), "random_state": 0}


@cache
def draw_cases():
    cases = [draw_phantom_case(stage, seed=seed) for seed, stage in enumerate(STAGES)]
    return pd.concat(cases, ignore_index=True)


def fit_and_predict(model, cases=None, stages=STAGES):
    cases = draw_cases() if cases is None else cases
    return model.fit(cases[:20], stages[:20]).predict_proba(cases[20:])


def fit_and_score(model, cases=None, stages=STAGES):
    probabilities = fit_and_predict(model, cases, stages).argmax(axis=1)
    return (model.classes_[probabilities] == stages[20:]).mean()


@pytest.mark.parametrize("model_class", [CNNDF, TripodNet])
def test_predictions_depend_only_on_the_seed(model_class):
    model = model_class(shape=(33, 15), epochs=2, augmentation="translate", random_state=1)
    monitored = clone(model).fit(draw_cases()[:20], STAGES[:20], monitor=draw_cases()[20:])
    assert np.array_equal(monitored.predict_proba(draw_cases()[20:]), fit_and_predict(model))
    assert not np.array_equal(
        monitored.snapshots_[2], fit_and_predict(model.set_params(random_state=2))
    )
    assert list(monitored.snapshots_) == [row["epoch"] for row in monitored.history_] == [1, 2]
    heatmaps = monitored.compute_saliency(draw_cases()[20:])
    assert (heatmaps.shape, heatmaps.max()) == ((20, 8, 4), 1)
    assert heatmaps.min() >= 0


@pytest.mark.parametrize(
    "model",
    [
        CNNDF(epochs=1, **SMALL),
        TripodNet(epochs=1, **SMALL),
        Backbone("test_resnet", epochs=1, **SMALL),
        BySex(CNNDF(epochs=1, **SMALL)),
        PixelSVM(shape=(33, 15)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_clone_is_unfitted_and_pickle_preserves_predictions(model):
    cases = draw_cases().assign(sex="F")
    probabilities = fit_and_predict(model, cases)
    assert not hasattr(clone(model), "classes_")
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(cases[20:]), probabilities
    )


def test_cross_val_score_accepts_a_case_table():
    linear = make_pipeline(Pixels(shape=(33, 15)), DummyClassifier())
    assert cross_val_score(linear, draw_cases(), STAGES, cv=2).tolist() == [0.5, 0.5]
    assert cross_val_score(PixelSVM(shape=(33, 15)), draw_cases(), STAGES, cv=2).mean() >= 0.75


def test_true_labels_are_learned_and_shuffled_ones_score_at_chance():
    model = CNNDF(epochs=12, batch_size=5, **SMALL)
    assert fit_and_score(model) >= 0.9
    assert 0.25 <= fit_and_score(model, stages=np.random.default_rng(0).permutation(STAGES)) <= 0.75


def test_a_prediction_is_independent_of_other_test_cases():
    cases = draw_cases().assign(age=np.arange(1.0, 41))
    blank = [0 * crop for crop in cases["crop"][21:]]
    changed = cases.assign(crop=[*cases["crop"][:21], *blank], age=cases["age"][:21])
    first, second = (
        fit_and_predict(TripodNet(epochs=1, **SMALL), entry) for entry in (cases, changed)
    )
    np.testing.assert_allclose(first[0], second[0], atol=1e-6)
    assert np.isfinite(second).all()


@pytest.mark.parametrize("filters", ["directional", "frozen"])
def test_the_filters_are_trained_unless_frozen(filters):
    # Twenty cases in batches of 19 would leave a batch of one, which batch norm refuses.
    model = CNNDF(filters=filters, epochs=1, batch_size=19, **SMALL).fit(
        draw_cases()[:20], STAGES[:20]
    )
    bank = model.network_.banks["directional"].weight[:, 0].detach()
    assert np.array_equal(bank, build_directional_bank()) == (filters == "frozen")


def test_the_papers_schedule_drops_tenfold_at_epochs_25_50_and_75():
    rates = [SCHEDULES["steps"](epoch / 100) for epoch in (0, 24, 25, 49, 50, 75, 99)]
    assert rates == pytest.approx([1, 1, 0.1, 0.1, 0.01, 0.001, 0.001])


def test_the_age_alone_can_stage_phantoms():
    cases = phantom_cohort(120).cases.query("stage in (1, 6)")[["age"]]
    cases["crop"] = [np.zeros((9, 9), np.uint8)] * 40
    model = TripodNet(shape=(9, 9), epochs=15, pods=1, augment_patches=False, random_state=0)
    assert fit_and_score(model, cases) >= 0.9


def test_by_sex_falls_back_to_the_model_of_all_cases():
    cases = pd.DataFrame({"sex": [*"F" * 12, *"M" * 8, *["M", "F", None, "F"] * 5]})
    stages = np.array([1] * 9 + [6] * 11)
    probabilities = fit_and_predict(BySex(DummyClassifier()), cases, stages)
    assert probabilities[:, 0].tolist() == [9 / 20, 9 / 12] * 10  # eight males are too few


def test_models_by_sex_learn_opposite_rules_and_their_curves_are_joined():
    cases = draw_cases().assign(sex=np.tile(["F", "F", "M", "M"], 10))
    stages = np.where(cases["sex"] == "F", STAGES, 7 - STAGES)
    model = BySex(CNNDF(epochs=15, batch_size=5, snapshots=1, **SMALL))
    model.fit(cases[:20], stages[:20], monitor=cases[20:])
    assert model.score(cases[20:], stages[20:]) >= 0.8
    assert [row["epoch"] for row in model.history_] == list(range(1, 16))
    np.testing.assert_allclose(model.snapshots_[15], model.predict_proba(cases[20:]), atol=1e-3)
    assert len(model.compute_saliency(cases[20:])) == 20


@pytest.mark.parametrize(
    "model",
    [
        PixelSVM(shape=(33, 15), filters="directional"),
        PixelSVM(shape=(33, 15)),
        FrozenBackbone(shape=(33, 15), options={"name": "test_resnet"}, C=1),
    ],
)
def test_the_shallow_models_learn(model):
    assert fit_and_score(model) >= 0.75
    np.testing.assert_allclose(model.predict_proba(draw_cases()).sum(axis=1), 1)


def build_paper_models():
    params = read_profile("paper")
    cnndf, tripod = params["cnndf"], params["tripodnet"]
    shared = ("batch_size", "learning_rate", "schedule")
    yield "CNNDF", CNNDF(**{name: cnndf[name] for name in shared}, **cnndf["dropout"])
    for name, entry in cnndf["comparators"].items():
        training = cnndf["comparator_training"] | {"filters": "directional"}
        yield f"{name} with filters", Backbone(options=entry["options"], **training)
    parameters = {name: tripod[name] for name in shared}
    yield "TripodNet", TripodNet(**parameters)
    for name, entry in tripod["comparators"].items():
        model_class = CNNDF if name == "CNNDF" else Backbone
        yield f"table 5 {name}", model_class(**parameters | tripod["comparator_training"] | entry)


@pytest.mark.parametrize(
    "model", [pytest.param(entry, id=name) for name, entry in build_paper_models()]
)
def test_each_paper_setting_takes_a_training_step(model, monkeypatch):
    # bfloat16 kernels take longer to compile than this one step takes to run.
    monkeypatch.setattr("cvmlib.models.common.classifier.use_mixed_precision", torch.enable_grad)
    model = clone(model).set_params(epochs=1)
    if isinstance(model, Backbone):
        model.options["pretrained"] = False
    model.fit(draw_cases()[:2], STAGES[:2])
    assert np.isfinite(model.history_[0]["loss"])
    assert model.predict_proba(draw_cases()[:1]).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "millions"),
    [("MobileNetV1", 3.21), ("MobileNetV2", 2.29), ("Swin from scratch", 4.12)],
)
def test_table_5s_small_networks_are_about_the_papers_size(name, millions):
    options = read_profile("paper")["tripodnet"]["comparators"][name]["options"]
    with torch.device("meta"):
        network = Backbone(options=options).build(6)
    assert count_parameters(network) / 1e6 == pytest.approx(millions, rel=0.03)
