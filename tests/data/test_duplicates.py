import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cvmlib.data.duplicates import compute_fingerprint, group_copies, group_skulls, join_groups
from cvmlib.data.grouping import group_duplicates
from cvmlib.data.phantom import draw_phantom, phantom_cohort


@pytest.fixture(scope="module")
def films():
    return [draw_phantom(3, seed=seed)[0] for seed in range(20)]


def resize_and_recompress(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).resize((800, 960)).save(file, "JPEG", quality=70)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    "transform",
    [
        np.copy,
        resize_and_recompress,
        np.fliplr,
        np.invert,
        lambda x: (255 * (x / 255) ** 0.8).astype("u1"),
    ],
)
def test_a_changed_copy_is_found_and_nothing_else(films, transform):
    fingerprints = [compute_fingerprint(film) for film in [*films, transform(films[4])]]
    assert group_copies(np.stack(fingerprints)).tolist() == [*range(20), 4]


def test_copies_are_found_far_apart_in_a_large_cohort():
    fingerprints = np.random.default_rng(0).integers(-20, 20, (1100, 64, 64), dtype=np.int8)
    fingerprints[1099], fingerprints[600] = fingerprints[3], fingerprints[513]
    labels = group_copies(fingerprints)
    assert (labels[1099], labels[600], len(set(labels))) == (labels[3], labels[513], 1098)


def test_blank_images_and_empty_input_form_no_group():
    blank = compute_fingerprint(np.zeros((90, 70), np.uint8))
    assert group_copies(np.stack([blank, blank])).tolist() == [0, 1]
    assert group_copies(np.empty((0, 64, 64), np.int8)).size == 0


def test_a_skull_matches_itself_translated_rotated_and_scaled():
    skulls = np.random.default_rng(0).normal(size=(4, 29, 2)) @ [1, 1j]
    skulls[2], skulls[3, 0] = skulls[0] * (2 + 1j) + 50, np.nan
    assert group_skulls(skulls).tolist() == [0, 1, 0, 2]


def test_groups_chain_and_a_missing_label_links_nothing():
    patients, copies = ["a", None, "a", None, "b"], [0, 1, 2, 3, 2]
    assert join_groups(patients, copies).tolist() == [0, 1, 0, 3, 0]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=12))
def test_cases_that_share_any_label_share_a_group(rows):
    labellings = np.array(rows).T
    groups = join_groups(*labellings)
    for labels in labellings:
        assert (groups[:, None] == groups)[labels[:, None] == labels].all()


def test_a_copy_joins_its_films_group(tmp_path):
    cohort = phantom_cohort(3, tmp_path)
    first, _, last = cohort.cases["image"]
    assert group_duplicates(cohort).cases["group"].nunique() == 3
    last.write_bytes(first.read_bytes())
    groups = group_duplicates(cohort).cases["group"]
    assert groups.tolist() == ["phantom-0001", "phantom-0002", "phantom-0001"]
