import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from cvmlib.models import EntropyCNN
from cvmlib.models.entropy_cnn.estimator import run_range_test
from cvmlib.models.entropy_cnn.filters import FILTERS, apply_filter, filter_crops
from cvmlib.models.entropy_cnn.inference import compute_grad_cam
from cvmlib.models.entropy_cnn.layers import ByteDropout, FusedBatchNormalization
from cvmlib.models.entropy_cnn.network import build_network
from cvmlib.models.entropy_cnn.runtime import keras, tf
from cvmlib.study.params import read_profile


def to_case_table(crops):
    return pd.DataFrame({"crop": list(np.asarray(crops).astype(np.uint8))})


def draw_bars(count, seed):
    """Noise with a bright bar whose height tells the class."""
    labels = np.arange(count) % 3
    images = np.random.default_rng(seed).normal(100, 15, (count, 12, 12))
    images[np.arange(count), 2 + 4 * labels] += 45
    return to_case_table(images), labels + 1


def draw_noisy_square(size=128):
    """The paper's Figure 6: a square that differs from its surroundings only in its noise."""
    mask = np.pad(np.ones((size // 2, size // 2), bool), size // 4)
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, mask.shape)
    return mask, np.rint(128 + noise * np.where(mask, 40, 25)).astype(np.uint8)


def build_classifier(**changes):
    small = {"filter": "none", "crop": 12, "size": 12, "widths": [4], "dense": 8}
    return EntropyCNN(**small | {"epochs": 10, "learning_rate": 0.02, "random_state": 0} | changes)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("none", 10), ("mean", 30), ("median", 20), ("entropy", np.log2(5) - 2 / 5)],
)
def test_a_filter_of_radius_one_reads_five_pixels(name, expected):
    image = np.array([[255, 10, 255], [20, 10, 40], [255, 70, 255]], np.uint8)
    assert apply_filter(image, name, radius=1)[1, 1] == pytest.approx(expected)


def test_the_sobel_kernel():
    dot = np.pad(np.array([[8]], np.uint8), 2)
    edge, corner = 4 / np.sqrt(2), 2
    expected = [[corner, edge, corner], [edge, 0, edge], [corner, edge, corner]]
    np.testing.assert_allclose(apply_filter(dot, "sobel", radius=1)[1:4, 1:4], expected)


def test_an_unknown_filter_is_named():
    with pytest.raises(ValueError, match="'gauss'"):
        apply_filter(np.zeros((3, 3), np.uint8), "gauss", radius=1)


def test_only_entropy_separates_the_noisy_square():
    mask, image = draw_noisy_square()
    aucs = {
        name: roc_auc_score(mask.ravel(), apply_filter(image, name, radius=5).ravel())
        for name in ("mean", "median", "entropy")
    }
    assert aucs["entropy"] > 0.98
    assert [aucs["mean"], aucs["median"]] == pytest.approx([0.5, 0.5], abs=0.1)


@pytest.mark.parametrize("name", FILTERS)
def test_inputs_are_standardised_one_by_one_and_a_black_crop_stays_zero(name):
    crops = to_case_table([draw_noisy_square(32)[1], np.zeros((32, 32))])
    noisy, black = filter_crops(crops, name=name, radius=2, crop=32, size=16).astype(float)
    assert noisy.shape == (16, 16)
    assert [noisy.mean(), noisy.std()] == pytest.approx([0, 1], abs=0.01)
    assert not black.any()


def test_layer_shapes_and_parameter_count():
    network = build_network(256, 6)
    shapes = [network.get_layer(f"block_{n}").output.shape[1:] for n in range(1, 6)]
    assert shapes == [(128, 128, 16), (64, 64, 32), (32, 32, 32), (16, 16, 64), (8, 8, 64)]
    assert network.output.shape == (None, 6)
    convolutions = 9 * (16 + 16 * 32 + 32 * 32 + 32 * 64 + 64 * 64)
    norms = 4 * (16 + 32 + 32 + 64 + 64 + 64)
    assert network.count_params() == convolutions + norms + 4096 * 64 + 65 * 6 == 332_886


def test_a_seventh_layer_fits_a_small_input():
    assert build_network(32, 6, widths=[2] * 6).get_layer("block_6").output.shape[1:] == (1, 1, 2)


def test_fused_batch_norm_equals_the_stock_layer():
    maps = tf.constant(np.random.default_rng(0).normal(3, 2, (8, 16, 16, 4)), tf.float32)
    outcomes = []
    for layer_class in (FusedBatchNormalization, keras.layers.BatchNormalization):
        layer = layer_class(momentum=0.5)
        with tf.GradientTape() as tape:
            tape.watch(maps)
            trained = layer(maps, training=True)
            loss = tf.reduce_sum(tf.sin(trained))
        outcomes.append([trained, tape.gradient(loss, maps), layer(maps)])
    np.testing.assert_allclose(*outcomes, atol=2e-3)


def test_byte_dropout_redraws_its_mask_and_only_applies_in_training():
    layer, ones = ByteDropout(0.25, seed=0), tf.ones((201, 101))
    first, second = (layer(ones, training=True).numpy() for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert (first != second).any()
    assert (layer(ones).numpy() == 1).all()


def test_grad_cam_peaks_at_the_bright_pixel():
    network = build_network(16, 2, widths=[1], dense=1)
    for weight in network.trainable_weights:
        if weight.name == "kernel":
            weight.assign(np.ones(weight.shape))
    image = np.zeros((1, 16, 16))
    image[0, 3, 12] = 1
    heatmap = compute_grad_cam(network, image)[0]
    assert heatmap[1, 6] == 1
    assert not heatmap[3:].any() and not heatmap[:, :5].any()


def test_it_learns_and_snapshots_and_pickling_preserve_predictions():
    (train, labels), (test, truth) = draw_bars(96, 0), draw_bars(60, 1)
    first = build_classifier().fit(train, labels, monitor=test)
    second = pickle.loads(pickle.dumps(clone(first).fit(train, labels)))
    assert first.score(test, truth) > 0.9
    np.testing.assert_array_equal(first.predict_proba(test), second.predict_proba(test))
    assert [row["epoch"] for row in first.history_] == list(range(1, 11))
    assert first.compute_saliency(test).shape == (60, 6, 6)


def test_shuffled_labels_score_at_chance(score_shuffled_labels):
    model = build_classifier(optimizer="sgd", learning_rate=0.05)
    assert score_shuffled_labels(model, *draw_bars(300, 0)) == pytest.approx(1 / 3, abs=0.1)


def test_it_minimizes_the_given_loss_on_an_array_with_text_labels():
    def compute_flipped_loss(targets, logits):
        return keras.losses.sparse_categorical_crossentropy(2 - targets, logits, from_logits=True)

    cases, labels = draw_bars(96, 0)
    crops, names = np.stack(cases["crop"]), np.array(["a", "b", "c"])
    model = build_classifier(loss=compute_flipped_loss).fit(crops, names[labels - 1])
    assert model.score(crops, names[3 - labels]) > 0.9


def test_class_weights_equalize_probabilities_on_blank_images():
    blank = to_case_table(np.zeros((32, 4, 4)))
    model = build_classifier(crop=4, size=4, epochs=30, learning_rate=0.3).fit(
        blank, np.repeat([1, 3], [28, 4])
    )
    assert model.predict_proba(blank)[0] == pytest.approx([0.5, 0.5], abs=0.05)


def test_the_range_test_gives_a_loss_for_each_rate():
    (train, labels), model = draw_bars(32, 0), build_classifier(optimizer="sgd")
    losses = run_range_test(model, model.preprocess(train), labels, steps=5, low=1e-3, high=10)
    assert losses.index.tolist() == pytest.approx([1e-3, 1e-2, 0.1, 1, 10])
    assert np.isfinite(losses).sum() == 5


def test_a_training_step_with_the_paper_settings():
    paper = read_profile("paper")["entropy_cnn"]
    model = EntropyCNN(size=paper["size"], **paper["window"], **paper["network"], epochs=1)
    necks = to_case_table([draw_noisy_square(256)[1]] * 6)
    model.set_params(batch_size=6).fit(necks, range(1, 7))
    assert model.n_parameters_ == 332_886
    assert model.history_[0]["loss"] > 0
    assert model.predict_proba(necks[:2]).sum(axis=1) == pytest.approx([1, 1])


def test_its_augmentation_changes_the_fit_and_follows_the_seed():
    train, labels = draw_bars(32, 0)
    plain, *changed = (
        build_classifier()
        .set_params(epochs=2, augmentation=name)
        .fit(train, labels)
        .predict_proba(train)
        for name in ("none", "affine", "affine")
    )
    np.testing.assert_array_equal(*changed)
    assert not np.allclose(plain, changed[0])


def test_loading_tensorflow_prints_nothing_and_leaves_stderr_working():
    code = "from cvmlib.models.entropy_cnn.runtime import tf; tf.ones(1); exit('after')"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stderr == "after\n"


def test_a_worker_keeps_its_thread_limit_after_its_parent_loaded_tensorflow(monkeypatch):
    for name in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
        monkeypatch.delenv(name, raising=False)
    load = "import os, cvmlib.models.entropy_cnn.runtime"
    worker = f"{load}; print(os.environ['TF_NUM_INTRAOP_THREADS'])"
    start = f"os.execv({sys.executable!r}, [{sys.executable!r}, '-c', {worker!r}])"
    parent = f"{load}; os.environ['OMP_NUM_THREADS'] = '3'; {start}"
    assert subprocess.check_output([sys.executable, "-c", parent], text=True).strip() == "3"
