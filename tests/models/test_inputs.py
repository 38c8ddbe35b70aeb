"""Plain arrays, class labels, and the parameters that replace a network's widths and loss."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from cvmlib import models
from cvmlib.anatomy.landmarks import NAMES, add_midpoints
from cvmlib.models.common.inputs import get_crops, get_landmarks

TRAINING = {"epochs": 1, "random_state": 0}
SMALL = {"shape": (22, 10), **TRAINING}
CROP_MODELS = [
    models.CNNDF(widths=(4, 4), **SMALL),
    models.TripodNet(widths=(4, 4), **SMALL),
    models.Backbone("test_resnet", **SMALL),
    models.BySex(models.PixelSVM(shape=(22, 10))),
    models.FrozenBackbone(shape=(22, 10), options={"name": "test_resnet"}),
    make_pipeline(models.Pixels(shape=(22, 10)), LogisticRegression()),
]
LANDMARK_MODELS = [
    models.Stacking(aer_repeats=0, generated=5, inner_folds=2, random_state=0),
    models.Cutoffs(aer_repeats=0),
    models.DenseStager(widths=(8,), **TRAINING),
    models.ShapeStager(),
    make_pipeline(models.Measurements(), LogisticRegression(max_iter=1000)),
]


def get_class_name(model):
    return type(model).__name__


@pytest.fixture(scope="module")
def crops(phantom_films):
    return np.stack(phantom_films["crop"])


@pytest.fixture(scope="module")
def points(phantom_films):
    return np.stack(phantom_films["landmarks"])


@pytest.fixture(scope="module")
def labels(phantom_films):
    return np.where(phantom_films["stage"] <= 3, "early", "late")


@pytest.mark.parametrize(
    ("model", "column"),
    [
        *(pytest.param(model, "crop", id=get_class_name(model)) for model in CROP_MODELS),
        *(pytest.param(model, "landmarks", id=get_class_name(model)) for model in LANDMARK_MODELS),
    ],
)
def test_an_array_with_text_labels_fits_as_its_table_does(model, column, phantom_films, labels):
    table, array = phantom_films[[column]].reset_index(drop=True), np.stack(phantom_films[column])
    with pytest.raises(NotFittedError):
        clone(model).predict(array)
    fitted = clone(model).fit(array, labels)
    assert fitted.classes_.tolist() == ["early", "late"]
    assert set(fitted.predict(array)) <= {"early", "late"}
    expected = clone(model).fit(table, labels).predict_proba(table)
    np.testing.assert_array_equal(fitted.predict_proba(array), expected)
    np.testing.assert_allclose(expected.sum(axis=1), 1, rtol=1e-5)


def test_grid_search_over_widths_on_crops(crops, labels):
    grid = {"widths": [(4,), (4, 8)]}
    search = GridSearchCV(models.CNNDF(**SMALL), grid, cv=2, error_score="raise").fit(crops, labels)
    assert len(search.best_estimator_.network_.blocks) == len(search.best_params_["widths"])


@pytest.mark.parametrize("point_count", [13, 19])
def test_cross_val_score_on_flat_landmarks(points, labels, point_count):
    flat = points[:, :point_count].reshape(len(points), -1)
    assert cross_val_score(models.ShapeStager(), flat, labels, cv=2).mean() > 0.75


def test_cvnet_passes_an_array_of_landmarks_to_its_stager(points, labels):
    stager = models.DenseStager(widths=(8,), **TRAINING)
    probabilities = models.CVnet(stager=stager).fit(points, labels).predict_proba(points)
    np.testing.assert_array_equal(probabilities, stager.fit(points, labels).predict_proba(points))


@pytest.mark.parametrize("model", [models.ShapeStager(), models.ShippedStager(adapt=True)])
def test_stage_names_are_equivalent_to_stage_numbers(model, points, phantom_films):
    stages = phantom_films["stage"].clip(lower=2).to_numpy(int)
    expected = clone(model).fit(points, stages).predict(points)
    fitted = clone(model).fit(points, [f"CS{stage}" for stage in stages])
    assert fitted.predict(points).tolist() == [f"CS{stage}" for stage in expected]
    assert fitted.predict_proba(points).shape == (len(points), 6)


def test_labels_that_are_not_stages_cannot_become_a_stager(points, labels):
    with pytest.raises(ValueError, match="y must hold stages"):
        models.ShapeStager().fit(points, labels).to_stager()
    with pytest.raises(ValueError, match="y must hold stages"):
        models.ShippedStager().fit(points, labels)
    with pytest.raises(ValueError, match="at most 6 classes"):
        models.ShapeStager().fit(points, np.arange(len(points)))


@pytest.mark.parametrize("model", CROP_MODELS, ids=get_class_name)
def test_a_crop_model_rejects_landmarks(model, points, labels):
    with pytest.raises(ValueError, match=r"hold crops .* got a case of \(19, 2\)"):
        clone(model).fit(points, labels)


@pytest.mark.parametrize("model", LANDMARK_MODELS, ids=get_class_name)
def test_a_landmark_model_rejects_crops(model, crops, labels):
    with pytest.raises(ValueError, match=r"hold landmarks .* got the shape \(24, 256, 256\)"):
        clone(model).fit(crops, labels)


@pytest.mark.parametrize("model", [*CROP_MODELS[:1], *LANDMARK_MODELS], ids=get_class_name)
def test_labels_of_another_length_are_rejected(model, phantom_films, labels):
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        clone(model).fit(phantom_films, labels[:-1])


@pytest.mark.parametrize("model", LANDMARK_MODELS[:2], ids=get_class_name)
def test_an_unknown_corner_is_rejected(model, points, labels):
    incomplete = points.copy()
    incomplete[0, NAMES.index("C3ua")] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        clone(model).fit(incomplete, labels)


@pytest.mark.parametrize("model", [models.Cascade(), models.ACFDetector()], ids=get_class_name)
def test_a_film_model_names_the_columns_that_it_needs(model, crops):
    with pytest.raises(ValueError, match=r"table with the columns \('image'"):
        model.fit(crops)


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match="no column 'landmarks'"):
        get_landmarks(pd.DataFrame({"age": [12]}))


def test_thirteen_landmarks_gain_their_midpoints_also_in_a_mixed_table(points):
    table = pd.DataFrame({"landmarks": [points[0, :13], points[1]]})
    np.testing.assert_array_equal(get_landmarks(table), [add_midpoints(points[0, :13]), points[1]])


@pytest.mark.parametrize("columns", [256, 128, 64])
def test_a_crop_of_any_width_keeps_its_aspect_ratio(columns):
    crop = np.pad(np.full((64, 64), 255, np.uint8), ((96, 96), (columns // 2 - 32,) * 2))
    bright = get_crops(crop[None], shape=(64, 32))[0] > 127
    assert bright.any(axis=0).sum() == bright.any(axis=1).sum() == 16


def test_integer_and_float_crops_equal_uint8_ones(crops):
    expected = get_crops(crops[:2], shape=(22, 10))
    for converted in (crops[:2].astype(int), crops[:2] / 255):
        np.testing.assert_array_equal(get_crops(converted, shape=(22, 10)), expected)


@pytest.mark.parametrize("value", [200.0, -1, 256, np.nan])
def test_pixels_out_of_range_are_rejected(value):
    with pytest.raises(ValueError, match="floats from 0 to 1, got"):
        get_crops(np.full((1, 4, 4), value), shape=(4, 4))


def test_widths_set_each_networks_layers():
    cnndf = models.CNNDF(widths=(64, 128, 256, 512), dense=5).build(6)
    assert cnndf.dense[1].weight.shape == (5, 512 * 5 * 3)
    tripodnet = models.TripodNet(widths=(8, 8, 4, 12)).build(6)
    assert tripodnet.extract_features(torch.rand(2, 1, 77, 35)).shape == (2, 3, 12, 3, 3)
    assert models.DenseStager(widths=(9,)).build(6)[-1].weight.shape == (6, 9)


def test_training_minimizes_the_given_loss(points, labels):
    def compute_flipped_loss(logits, targets, weight):
        return torch.nn.functional.cross_entropy(logits, 1 - targets, weight)

    options = {"widths": (16,), "epochs": 40, "learning_rate": 0.02, "class_weight": "balanced"}
    model = models.DenseStager(**options, random_state=0)
    assert model.fit(points, labels).score(points, labels) > 0.8
    model.set_params(loss=compute_flipped_loss)
    assert model.fit(points, labels).score(points, labels) < 0.2


@pytest.mark.parametrize("parameter", ["loss", "optimizer", "schedule", "augmentation", "join"])
def test_an_invalid_parameter_is_named(parameter, crops, labels):
    with pytest.raises(ValueError, match=f"{parameter} must be .* got 'x'"):
        models.TripodNet(widths=(4,), **SMALL, **{parameter: "x"}).fit(crops, labels)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (models.ShapeStager(), ["finder.onnx", "landmarks.onnx"]),
        (models.ShippedStager(), ["finder.onnx", "landmarks.onnx", "stager.json"]),
        (models.ShippedCascade(), ["cascade-1.npz", "cascade-2.npz"]),
    ],
)
def test_an_estimator_names_its_weight_files(model, names):
    assert [file.name for file in model.get_weight_files() if file.is_file()] == names


def test_the_shared_inputs_import_no_image_reader():
    code = "import sys; from cvmlib.models import Pixels, Cutoffs; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cvmlib.data.images", "cvmlib.regions", "torch"} & set(modules)
