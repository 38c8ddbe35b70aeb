"""What may and may not be in a publishable directory."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cvmlib.data.outputs import read_directory, update_directory


@pytest.mark.parametrize("command", ["validate", "adapt"])
def test_published_files_are_independent_of_ages_sexes_and_dates(
    run_cvm, landmark_table, write_table, command
):
    table = landmark_table[:24].assign(patient=np.arange(24) // 2)
    random = np.random.default_rng(0)
    demographics = {
        "age": (random.uniform(8, 16, 12)[:, None] + [0, 2]).ravel().round(1),
        "sex": random.choice(["F", "M"], 12).repeat(2),
        "Date of film": ["2020-03-15", "2022-03-15"] * 12,
    }
    write_table(table)
    run_cvm(f"{command} study/labels.csv --out v")
    expected = read_directory(Path("v"))
    write_table(table.assign(**demographics))
    assert "demographics.html" in run_cvm(f"{command} study/labels.csv --out v")
    assert read_directory(Path("v")) == expected
    assert pd.read_csv("v-private/tables/ages.csv")["Films"].sum() == 2 * 24


@pytest.mark.parametrize("second", ["v/quill", "v/a/b", "link/quill", "v/tables/../quill"])
def test_a_private_directory_cannot_be_created_inside_a_publishable_one(
    run_cvm, landmark_table, write_table, second
):
    write_table(landmark_table[:3])
    run_cvm("validate study/labels.csv --out v")
    Path("link").symlink_to("v")
    expected = read_directory(Path("v"))
    assert "inside the publishable" in run_cvm(f"validate study/labels.csv --out {second}", 2)
    assert read_directory(Path("v")) == expected


def test_a_private_directory_cannot_be_created_inside_a_run_report(
    run_cvm, landmark_table, write_table
):
    write_table(landmark_table[:3])
    update_directory(Path("report"), {"index.html": b"", "comparison/metrics.json": b""})
    assert "inside the publishable" in run_cvm("validate study/labels.csv --out report/v", 2)


def test_a_private_directory_cannot_link_into_the_publishable_one(
    run_cvm, landmark_table, write_table
):
    write_table(landmark_table[:3])
    Path("v/keys").mkdir(parents=True)
    Path("v-private").symlink_to("v/keys")
    assert "inside the publishable" in run_cvm("validate study/labels.csv --out v", 2)


@pytest.mark.parametrize("second", ["results", "results/quill-private"])
def test_a_directory_that_holds_a_key_cannot_become_publishable(
    run_cvm, landmark_table, write_table, second
):
    write_table(landmark_table[:3])
    run_cvm("validate study/labels.csv --out results/quill")
    assert "holds the private" in run_cvm(f"validate study/labels.csv --out {second}", 2)
    assert not Path(second, "index.html").exists()


def test_a_directory_that_holds_films_cannot_become_publishable(run_cvm, write_table):
    write_table(pd.DataFrame({"file": ["films/a.png"], "stage": [2]}))
    Path("study/films").mkdir()
    Image.linear_gradient("L").save("study/films/a.png")
    assert "holds the cohort's film" in run_cvm("validate study/labels.csv --out study/films", 2)
    assert list(read_directory(Path("study"))) == ["films/a.png", "labels.csv"]


def test_training_hashes_are_private_and_recognised_in_either_layout(
    run_cvm, landmark_table, write_table
):
    write_table(landmark_table[:12])
    run_cvm("adapt study/labels.csv --out a")
    hashes = Path("a-private/films.txt").read_bytes().split()[1::2]
    published = b"".join(read_directory(Path("a")).values())
    assert len(hashes) == 12
    assert not any(film_hash in published for film_hash in hashes)

    command = "validate study/labels.csv --model copy --out v"
    shutil.copytree("a", "copy")
    assert "learnt from every" not in run_cvm(command)
    assert "learnt from was not found" in Path("v/index.html").read_text("utf-8")
    shutil.copy("a-private/films.txt", "copy")  # where earlier releases wrote it
    assert "learnt from every" in run_cvm(command)
