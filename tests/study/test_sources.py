import json
import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cvmlib.anatomy.landmarks import CORNERS, NAMES_19
from cvmlib.data.phantom import phantom_cohort
from cvmlib.errors import InputError
from cvmlib.pipeline.download import get_mirror
from cvmlib.study import sources
from cvmlib.study.run import Run


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Films a to c in Aariz's layout, of which a and b are published, and crops of c and d."""
    images = phantom_cohort(4, tmp_path / "drawn").cases["image"]
    skulls = np.random.default_rng(0).uniform(0, 400, (4, 29, 2))
    for case, image, skull in zip("abcd", images, skulls, strict=True):
        marks = [{"symbol": str(n), "value": {"x": x, "y": y}} for n, (x, y) in enumerate(skull)]
        labels = {
            "CVM Stages": {"cvm_stage": {"value": 3}},
            "Cephalometric Landmarks/Senior Orthodontists": {"landmarks": marks},
        }
        files = {f"aariz-crops/train/3/{case}.png": image.read_bytes()} if case in "cd" else {}
        if case != "d":
            files[f"aariz/valid/Cephalograms/{case}.png"] = image.read_bytes()
            for directory, label in labels.items():
                files[f"aariz/valid/Annotations/{directory}/{case}.json"] = json.dumps(
                    label
                ).encode()
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
    (tmp_path / "published.txt").write_text("a\nb\n")
    monkeypatch.setattr(sources, "PUBLISHED_FILMS", tmp_path / "published.txt")
    return tmp_path


@pytest.mark.parametrize(("published", "films", "crops"), [(True, "ab", "cd"), (False, "abc", "d")])
def test_no_case_is_both_a_film_and_a_crop(data, published, films, crops):
    found = sources.read_public_sources(data, published=published)
    assert "".join(found.films.cases.index) == films
    assert "".join(found.crops.cases.index) == crops
    assert found.shapes is found.marked is None


def test_a_missing_published_film_is_an_error(data):
    (data / "aariz/valid/Cephalograms/a.png").unlink()
    with pytest.raises(InputError, match="1 of the 2 published"):
        sources.read_public_sources(data)


def test_missing_data_is_not_replaced_by_phantoms(tmp_path):
    with pytest.raises(InputError, match="public data is not in"):
        sources.read_public_sources(tmp_path)


def test_phantom_parts_share_no_case(runs):
    parts = sources.load_sources(Run(cohort="phantom", phantoms=6)).parts.values()
    assert all(part.synthetic for part in parts)
    assert pd.concat([part.cases for part in parts]).index.is_unique


def test_a_users_cases_play_the_parts_that_they_can(tmp_path):
    cohort = phantom_cohort(12, tmp_path, name="clinic")
    cohort.cases.loc["clinic-0001", "stage"] = pd.NA
    cohort.cases.loc["clinic-0002", "image"] = None
    cohort.landmarks[2, 1:] = np.nan
    cohort.landmarks[3, [name not in CORNERS for name in NAMES_19]] = np.nan
    found = sources.split_clinic_cohort(cohort)

    def find_excluded(part):
        return np.flatnonzero(~cohort.cases.index.isin(part.cases.index)).tolist()

    assert find_excluded(found.films) == [0, 1]
    assert find_excluded(found.shapes) == [0, 2]
    assert find_excluded(found.marked) == [1, 2, 3]
    assert sources.split_clinic_cohort(cohort.select(np.arange(8))).marked is None


def test_a_cohort_with_nothing_staged_is_refused():
    cohort = phantom_cohort(2)
    with pytest.raises(InputError, match="no case has a stage"):
        sources.split_clinic_cohort(replace(cohort, cases=cohort.cases.assign(stage=pd.NA)))


def test_the_known_aariz_duplicates_are_found_and_no_others():
    mirror = get_mirror()
    if not mirror or not (mirror / "aariz-duplicates.csv").exists():
        pytest.skip("needs the mirror of the public data")
    known = pd.read_csv(mirror / "aariz-duplicates.csv", index_col=0)
    found = sources.read_public_sources(mirror)

    def collect_groups(labels):
        return {frozenset(ids) for ids in labels.index.groupby(labels).values() if len(ids) > 1}

    assert collect_groups(found.films.cases["film"]) == collect_groups(
        known["group"][known["kind"] == "same film"]
    )
    assert collect_groups(found.films.cases["group"]) == collect_groups(known["group"])
    assert collect_groups(found.marked.cases["group"]) == {frozenset({"028", "296"})}


def test_the_digest_follows_the_films_and_the_table_and_not_their_path(runs, tmp_path):
    def compute_digest(directory, stage=1, flip=False):
        images = phantom_cohort(5, tmp_path / directory).cases["image"]
        if flip:
            Image.open(images.iloc[0]).rotate(3).save(images.iloc[0])
        table = pd.DataFrame(
            {"file": [image.name for image in images], "stage": [stage, 2, 3, 4, 5]}
        )
        table.to_csv(file := images.iloc[0].with_name("labels.csv"), index=False)
        return sources.load_sources(Run(cohort=str(file))).digest

    assert compute_digest("a") == compute_digest("b")
    assert (
        len({compute_digest("a"), compute_digest("a", stage=6), compute_digest("c", flip=True)})
        == 3
    )


def test_swapping_two_films_of_equal_size_and_mtime_changes_the_digest(runs, tmp_path):
    first, second = tmp_path / "a.bmp", tmp_path / "b.bmp"
    for file, image in zip(
        (first, second), phantom_cohort(2, tmp_path / "x").cases["image"], strict=True
    ):
        Image.open(image).resize((300, 300)).save(file)
        os.utime(file, (1e9, 1e9))
    (tmp_path / "labels.csv").write_text("file,stage\na.bmp,1\nb.bmp,2\n")
    run = Run(cohort=str(tmp_path / "labels.csv"))
    before = sources.load_sources(run).digest
    first.rename(tmp_path / "swap")
    second.rename(first)
    (tmp_path / "swap").rename(second)
    assert sources.load_sources(run).digest != before
