import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from cvmlib.anatomy.landmarks import CORNERS, NAMES, NAMES_19, add_midpoints, select_points
from cvmlib.clinic.cases import Annotation
from cvmlib.clinic.cohort import read_cohort
from cvmlib.clinic.films import FilmSummary
from cvmlib.clinic.landmarks import apply_orientation, convert_to_viewer
from cvmlib.errors import InputError

#: A drawn neck on a film of 120 x 160 pixels.
BODY = np.array([[40, 50], [70, 50], [40, 75], [55, 72], [70, 75.5]])
POINTS = np.vstack([BODY[2:] - [0, 30], BODY, BODY + np.array([0, 30])])
NAMED = list(zip(NAMES, POINTS.tolist(), strict=True))
FILM = FilmSummary("", "", (120, 160), (120, 160), None, 1, None, "")


def build_wide_table(names=NAMES, points=POINTS, first_columns=("file,stage", "a b,3")):
    header = ",".join(f"{name}_{axis}" for name in names for axis in "xy")
    return f"{first_columns[0]},{header}\n{first_columns[1]},{','.join(map(str, points.flat))}\n"


def build_cvat(points=POINTS, size=(120, 160), wrap="{}", attributes=""):
    elements = "".join(
        f'<points label="{name}" {attributes} points="{x + 0.5},{y + 0.5}"/>'
        for name, (x, y) in zip(NAMES, points, strict=True)
    )
    image = f'<image name="task/a b.png" width="{size[0]}" height="{size[1]}">'
    return f'<annotations>{image}<tag label="CS3"/>{wrap.format(elements)}</image></annotations>'


def build_label_studio(is_json_min=False, **extra):
    size = {"original_width": 120, "original_height": 160}
    values = [
        {"x": (x + 0.5) / 1.2, "y": (y + 0.5) / 1.6, "keypointlabels": [name]}
        for name, (x, y) in NAMED
    ]
    if is_json_min:
        task = {"image": "/data/local-files/?d=films/a%20b.png", "annotation_id": 1, "stage": "3"}
        return json.dumps([task | {"kp": [value | size for value in values]}])
    results = [size | {"value": value} | extra for value in values]
    results.append({"from_name": "stage", "value": {"choices": ["CS3"]}})
    annotations = [{"was_cancelled": True, "result": []}, {"result": results}]
    data = {"image": "/data/upload/4/0a1b2c3d-a_b.png"}
    return json.dumps([{"data": data, "annotations": annotations, "predictions": []}])


CVNET = json.dumps({"C2_c": [1, 1]} | dict(NAMED))
LONG = "image,landmark,x,y\n" + "".join(f"a b.png,{name},{x},{y}\n" for name, (x, y) in NAMED)
FILES = {
    "columns": ("labels.csv", build_wide_table()),
    "decimal commas": ("labels.csv", build_wide_table().replace(",", ";").replace(".", ",")),
    "second table": ("landmarks.csv", build_wide_table(first_columns=("file", "a b.png"))),
    "row a point": ("landmarks.csv", LONG),
    "Baccetti's names": ("landmarks.csv", LONG.replace("C2d", "C2m").replace("ld,", "m,")),
    "cvnet beside": ("pics/a b.json", CVNET),
    "cvnet directory": ("label/a b.json", CVNET),
    "cvat": ("annotations.xml", build_cvat()),
    "cvat skeleton": ("annotations.xml", build_cvat(wrap='<skeleton label="neck">{}</skeleton>')),
    "cvat on a half-size copy": ("annotations.xml", build_cvat((POINTS + 0.5) / 2 - 0.5, (60, 80))),
    "label studio": ("project-4.json", build_label_studio()),
    "label studio min": ("project-4.json", build_label_studio(is_json_min=True)),
}


@pytest.fixture
def labels_path(write_films, write_table):
    write_films("pics/a b.png")
    return write_table("file,stage\na b,3\n")


@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_the_same_points(labels_path, write_table, kind):
    write_table(FILES[kind][1], FILES[kind][0])
    cohort = read_cohort(labels_path)
    np.testing.assert_allclose(cohort.landmarks[0, :13], POINTS)
    assert cohort.stages.tolist() == [3] and cohort.ratings is None


@pytest.mark.parametrize("kind", ["cvat", "label studio", "label studio min"])
def test_an_export_is_a_cohort_on_its_own(tmp_path, write_films, write_table, kind):
    image = write_films("pics/a b.png")
    for path in (write_table(FILES[kind][1], FILES[kind][0]), tmp_path):
        cases = read_cohort(path).cases
        assert cases[["image", "stage"]].to_numpy().tolist() == [[image, 3]]


def test_nineteen_points_and_no_stage(write_films, write_table):
    write_films("a.png")
    points = add_midpoints(POINTS) + 1
    cohort = read_cohort(write_table(build_wide_table(NAMES_19, points, ("file", "a"))))
    np.testing.assert_array_equal(cohort.landmarks[0], points)
    assert cohort.cases["stage"].isna().all()


@pytest.mark.parametrize(
    "first_columns", [("stage", "2"), ("id,stage", "1,2"), ("file,stage", "x.png,2")]
)
def test_eight_corners_need_no_film(write_table, first_columns):
    cohort = read_cohort(
        write_table(build_wide_table(CORNERS, select_points(POINTS, *CORNERS), first_columns))
    )
    np.testing.assert_array_equal(
        select_points(cohort.landmarks[0], *CORNERS), select_points(POINTS, *CORNERS)
    )
    assert cohort.stages.tolist() == [2] and cohort.cases["image"].isna().all()


def test_a_row_of_totals_is_no_case(write_table, run_check):
    text = build_wide_table(first_columns=("id,stage", "1,2"))
    status, rows, messages = run_check(
        write_table(text + text.splitlines()[1].replace("1,2", "Total,2", 1))
    )
    assert (status, len(rows)) == (0, 1) and "row 3: a summary" in messages


def test_a_table_of_ids_takes_its_landmarks_from_another_file(write_table):
    write_table(build_wide_table(first_columns=("id", "007")), "landmarks.csv")
    cohort = read_cohort(write_table("id,stage\n7,2\n"))
    np.testing.assert_array_equal(cohort.landmarks[0, :13], POINTS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xml", build_cvat(attributes='source="auto"')),
        ("a.json", build_label_studio(origin="prediction")),
    ],
)
def test_a_models_points_are_not_taken_for_a_persons(
    labels_path, write_table, run_check, name, text
):
    write_table(text, name)
    assert np.isnan(read_cohort(labels_path).landmarks).all()
    assert "a model placed" in run_check(labels_path)[2]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("labels.csv", build_wide_table(points=POINTS * 2), "outside the film"),
        ("labels.csv", build_wide_table(points=POINTS / 160), "not fractions"),
        ("labels.csv", build_wide_table().replace("C2p_y", "other"), "no C2p_y"),
        ("labels.csv", build_wide_table().replace("40.0", "", 1), "C2p: expected a number"),
        ("labels.csv", build_wide_table().replace("40.0", "1.046", 1), "thousands"),
        ("annotations.xml", build_cvat(size=(120, 120)), "cropped"),
        ("annotations.xml", build_cvat().replace("C2d", "C2p"), "twice"),
        ("annotations.xml", build_cvat().replace("CS3", "CS4"), "CS4 against CS3"),
        ("annotations.xml", build_cvat()[:-5], "damaged"),
        ("a b.json", CVNET.replace("40.0", '"left"', 1), "one x and one y"),
        ("p.json", build_label_studio().replace("original_width", "w"), "original_width"),
    ],
)
def test_invalid_landmarks_name_the_cause(labels_path, write_table, name, text, cause):
    write_table(text, name)
    with pytest.raises(InputError, match=cause):
        read_cohort(labels_path)


def test_two_sources_must_agree(labels_path, write_table):
    write_table(build_cvat(POINTS + 3), "annotations.xml")
    write_table(CVNET, "a b.json")
    with pytest.raises(InputError, match="conflicts"):
        read_cohort(labels_path)


def test_swapped_points_are_a_warning(labels_path, write_table, run_check):
    status, _, messages = run_check(
        write_table(build_wide_table(points=POINTS[[2, 1, 0, *range(3, 13)]]))
    )
    assert status == 0 and "impossible shape" in messages


@pytest.mark.parametrize("facing", [1, -1])
def test_front_and_back_swapped_is_a_warning(labels_path, write_table, run_check, facing):
    leaning = (POINTS + POINTS[:, ::-1] * [0.15, 0] - [60, 0]) * [facing, 1] + [60, 0]
    swapped = [name.translate(str.maketrans("ap", "pa")) for name in NAMES]
    for names in (NAMES, swapped):
        status, _, messages = run_check(write_table(build_wide_table(names, leaning)))
        assert (status, "anterior and posterior swapped" in messages) == (0, names is swapped)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_rotate_as_the_pixels_do(orientation):
    stored = Image.new("L", (160, 120) if orientation >= 5 else (120, 160))
    stored.putpixel((7, 11), 255)
    stored.getexif()[0x0112] = orientation
    shown = np.argwhere(ImageOps.exif_transpose(stored))[:, ::-1]
    assert (
        apply_orientation(np.array([[7, 11]]), replace(FILM, orientation=orientation)) == shown
    ).all()


ROTATED_POINTS = np.c_[POINTS[:, 1], 119 - POINTS[:, 0]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", build_wide_table()),
        ("labels.csv", build_wide_table(points=ROTATED_POINTS)),
        ("annotations.xml", build_cvat()),
        ("annotations.xml", build_cvat(ROTATED_POINTS, (160, 120))),
    ],
)
def test_landmarks_follow_an_exif_rotation(labels_path, write_films, write_table, name, text):
    exif = Image.Exif()
    exif[0x0112] = 6
    write_films("pics/a b.png", store=np.rot90, exif=exif)
    write_table(text, name)
    np.testing.assert_allclose(read_cohort(labels_path).landmarks[0, :13], POINTS)


def test_landmarks_follow_a_film_that_was_made_square():
    write_films = replace(FILM, resampled_from=(120, 80))
    assert convert_to_viewer(Annotation("", {"C2p": (10, 10)}, (120, 80)), write_films)[
        0
    ].tolist() == [
        10,
        20.5,
    ]


def test_millimetres_are_not_read_as_pixels(tmp_path, labels_path, write_table):
    headed = build_wide_table().replace("_x", "_x (mm)").replace("_y", "_y (mm)")
    header, row = build_wide_table().split("\n", 1)
    units = ",".join("(mm)" if name.endswith("_x") else "" for name in header.split(","))
    for text, cause in (
        (headed, r"'C2p_x \(mm\)' is not"),
        (f"{header}\n{units}\n{row}", r"'C2p_x \(mm\)' is not"),
        (build_wide_table(points=POINTS / 20), "span only"),
    ):
        with pytest.raises(InputError, match=cause):
            read_cohort(write_table(text))
    assert read_cohort(write_table(headed.replace("(mm)", "(px)"))).stages.tolist() == [3]
    (tmp_path / "pics/a b.png").unlink()  # without a film only the shape is used
    np.testing.assert_array_equal(read_cohort(write_table(headed)).landmarks[0, :13], POINTS)


@pytest.mark.parametrize(("name", "text"), [FILES["columns"], FILES["cvat"]])
def test_unequal_dpi_moves_the_landmarks_and_keeps_the_pseudonym(
    labels_path, write_films, write_table, name, text
):
    write_table(text, name)
    pseudonyms = read_cohort(labels_path).cases.index
    write_films("pics/a b.png", dpi=(300, 150))
    cohort = read_cohort(labels_path)
    assert cohort.cases.index.equals(pseudonyms)
    np.testing.assert_allclose(cohort.landmarks[0, :13], POINTS * [1, 2] + [0, 0.5])
