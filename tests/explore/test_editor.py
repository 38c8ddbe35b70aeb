import base64
import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cvmlib
from benchmarks.dragging import send_mouse_event, time_drag
from cvmlib.anatomy.landmarks import COLUMNS, NAMES
from cvmlib.clinic.cohort import read_cohort
from cvmlib.clinic.corrections import Correction, film_key, load_corrections, save_correction
from cvmlib.errors import InputError
from cvmlib.explore.canvas import IMAGE_SHAPE
from cvmlib.explore.collection import FilmCollection
from cvmlib.explore.editor import FilmEditor
from cvmlib.explore.outline import ANCHORS, OUTLINE, fit_outline
from tests.explore.forms import (
    get_selected_label,
    list_options,
    parse_page,
    prepare_submission,
    submit,
)


def get_screen_position(editor, name):
    return editor.canvas.ax.transData.transform(editor.canvas.points[NAMES.index(name)])


def drag_point(editor, name, offset, *, release=True):
    start = get_screen_position(editor, name) + 2
    send_mouse_event(editor.canvas, "button_press", start)
    send_mouse_event(editor.canvas, "motion_notify", start + offset)
    if release:
        send_mouse_event(editor.canvas, "button_release", start + offset, is_pressed=False)


def upload_film(editor, name, contents):
    file = {"name": name, "type": "", "size": len(contents), "last_modified": 0}
    editor.upload.set_state({"value": [file | {"content": memoryview(contents)}]})


def load_saved(clinic):
    return load_corrections(clinic.with_name("corrections.json"))


def test_a_drag_changes_the_measurement_and_the_stage_before_it_ends(clinic):
    editor = FilmEditor(clinic)
    start, first = get_screen_position(editor, "C2d"), editor.session.model_result
    drag_point(editor, "C2d", (0, 14), release=False)
    now = editor.session.result
    assert get_screen_position(editor, "C2d") - start == pytest.approx((0, 14), abs=0.6)
    assert now.measurements["C2_concavity"] > first.measurements["C2_concavity"] + 8
    assert now.stage > first.stage
    assert f">{now.stage}</b>" in editor.panel.value
    assert f"{now.measurements['C2_concavity']:.1f}" in editor.panel.value


def test_the_cohort_takes_the_saved_point_and_no_other(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 14))
    assert not load_saved(clinic)
    submit(editor, "save")
    [entry] = load_saved(clinic).values()
    sources = [point.source for point in entry.points.values()]
    assert sources == ["model-labelled", "corrected-by-user", *["model-labelled"] * 11]
    points = read_cohort(clinic).landmarks
    assert points[np.isfinite(points)] == pytest.approx(editor.session.points[1])


def test_a_click_a_miss_and_a_zoom_correct_nothing(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 0))
    send_mouse_event(editor.canvas, "button_press", np.array([5, 5]))
    send_mouse_event(editor.canvas, "button_release", np.array([50, 50]), is_pressed=False)
    editor.canvas.widget.toolbar.pan()
    drag_point(editor, "C2d", (0, 14))
    assert editor.session.user_points == {}


def test_a_drag_ends_if_the_button_was_released_outside(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 5), release=False)
    position = get_screen_position(editor, "C2d")
    send_mouse_event(editor.canvas, "motion_notify", position + 50, is_pressed=False)
    assert get_screen_position(editor, "C2d") == pytest.approx(position)
    assert FilmEditor(clinic).session.user_points == editor.session.user_points != {}


def test_a_correction_comes_back_also_for_an_upload_under_another_name(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C3ua", (4, 4))
    submit(editor, "save")
    reopened = FilmEditor(clinic)
    upload_film(reopened, "renamed.png", editor.film.read_bytes())
    assert reopened.session.entry.name == "renamed.png"
    assert reopened.session.user_points == editor.session.user_points != {}
    assert not reopened.session.has_unsaved_changes


def test_unsaved_edits_outlive_another_film_and_the_kernel(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 6))
    user_points = editor.session.user_points
    submit(editor, "film", film=2)
    assert list_marks(editor)[0] == "unsaved" and not editor.session.user_points
    reopened = FilmEditor(clinic)
    assert reopened.session.user_points == user_points and "restored" in reopened.notice.value
    submit(reopened, "discard")
    assert not FilmEditor(clinic).session.user_points and not load_saved(clinic)


def test_undo_and_going_back_to_the_model(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 6))
    drag_point(editor, "C4la", (3, 0))
    submit(editor, "undo")
    assert list(editor.session.user_points) == ["C2d"]
    submit(editor, "save")
    submit(editor, "reset")
    assert load_saved(clinic)
    submit(editor, "save")
    assert load_saved(clinic) == {}


def test_an_impossible_shape_has_no_stage_and_is_not_load_saved(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 120))
    submit(editor, "save")
    assert "No stage" in editor.panel.value and "impossible" in editor.notice.value
    assert not load_saved(clinic)


def correct_point(editor, name, offset=(2, 2)):
    drag_point(editor, name, offset)
    submit(editor, "save")
    return editor.session.user_points[name]


def open_upload(film):
    editor = FilmEditor("")
    upload_film(editor, "upload.png", film.read_bytes())
    return editor


def read_cohort_points(table):
    """The points that a cohort reads, of its one corrected film."""
    points = np.fmax.reduce(read_cohort(table).landmarks).round(2)
    return {name: tuple(point) for name, point in zip(NAMES, points, strict=False) if point[0] >= 0}


def test_two_windows_keep_each_others_points_and_are_asked_about_the_same_one(clinic):
    first_window, second_window = FilmEditor(clinic), FilmEditor(clinic)
    drag_point(first_window, "C2d", (0, 6))
    drag_point(second_window, "C4la", (3, 0))
    assert FilmEditor(clinic).session.user_points.keys() == {"C2d", "C4la"}
    submit(first_window, "save")
    submit(second_window, "save")
    assert read_cohort_points(clinic).keys() == {"C2d", "C4la"}
    first, second = (
        correct_point(first_window, "C3ua"),
        correct_point(second_window, "C3ua", (-2, -2)),
    )
    assert (
        read_cohort_points(clinic)["C3ua"] == first
        and "C3ua was just saved" in second_window.notice.value
    )
    submit(second_window, "save")
    assert read_cohort_points(clinic)["C3ua"] == second


def test_an_old_draft_does_not_undo_a_later_save(clinic):
    correct_point(FilmEditor(clinic), "C2d")
    first_window, second_window = FilmEditor(clinic), FilmEditor(clinic)
    later = correct_point(second_window, "C2d")
    drag_point(first_window, "C4la", (3, 0))
    assert FilmEditor(clinic).session.user_points == first_window.session.user_points | {
        "C2d": later
    }


def test_points_that_were_taken_back_and_not_saved_stay_so(clinic):
    editor = FilmEditor(clinic)
    correct_point(editor, "C2d")
    submit(editor, "reset")
    assert not FilmEditor(clinic).session.user_points
    drag_point(editor, "C4la", (3, 0))
    assert list(FilmEditor(clinic).session.user_points) == ["C4la"] and list(
        read_cohort_points(clinic)
    ) == ["C2d"]


def test_a_failed_save_says_so_and_keeps_the_edits(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 6))
    (file := clinic.with_name("corrections.json")).write_text("{")
    submit(editor, "save")
    assert 'role="alert"' in editor.notice.value and "Not saved" in editor.status.value
    assert file.read_text() == "{"


def test_a_damaged_film_shows_its_reason_and_not_the_last_stage(clinic):
    editor = FilmEditor(clinic)
    upload_film(editor, "other.png", editor.film.read_bytes()[:60])
    assert "damaged" in editor.notice.value
    assert editor.session is None and editor.workspace.layout.display == "none"


@pytest.fixture
def refused(clinic):
    """The true points of a.png, which is made a film that the model refuses, facing left."""
    film = clinic.parent / "films/a.png"
    points = cvmlib.stage(film).neck.points
    with Image.open(film) as image:
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(film)
    return points * [-1, 1] + [image.width - 1, 0]


def project_to_screen(editor, point):
    return editor.canvas.ax.transData.transform(editor.frame.to_crop(point, IMAGE_SHAPE))


def click_anchors(editor, points):
    for name in ANCHORS:
        send_mouse_event(
            editor.canvas, "button_press", project_to_screen(editor, points[NAMES.index(name)])
        )


def test_a_refused_film_is_shown_whole_marked_and_then_staged_everywhere(clinic, refused):
    editor = FilmEditor(clinic)
    assert editor.shows_whole_film and "cervical spine" in editor.panel.value
    assert "mark them yourself" in editor.panel.value
    assert get_selected_label(editor, "film") == "a.png (refused)"
    click_anchors(editor, refused)
    assert not editor.shows_whole_film and not editor.session.user_points
    for name, point in zip(NAMES, refused, strict=True):
        assert "No stage" in editor.panel.value
        drag_point(
            editor, name, project_to_screen(editor, point) - get_screen_position(editor, name)
        )
    submit(editor, "done")
    result = cvmlib.stage(clinic.parent / "films/a.png")
    assert result.corrected == NAMES and result.neck.points == pytest.approx(refused, abs=0.5)
    assert result.stage == FilmEditor(clinic.parent / "films/a.png").session.result.stage


def test_a_double_click_sets_one_anchor(clinic, refused):
    editor = FilmEditor(clinic)
    for kind in ("button_press", "button_press", "dblclick"):
        send_mouse_event(editor.canvas, kind, project_to_screen(editor, refused[0]))
    assert list(editor.session.anchors) == ["C2p"]


def test_an_outline_is_nobodys_points_until_each_is_placed(clinic, refused):
    editor = FilmEditor(clinic)
    click_anchors(editor, refused)
    submit(editor, "drag_mode", drag_mode="All points")
    before = editor.canvas.points.copy()
    drag_point(editor, "C3la", (10, 0))
    assert editor.canvas.points - before == pytest.approx(np.tile([16, 0], (13, 1)), abs=1)
    assert not editor.session.user_points
    submit(editor, "drag_mode", drag_mode="A point")
    for name in ANCHORS:
        drag_point(editor, name, (0, 0))
    submit(editor, "save")
    assert set(*(entry.points for entry in load_saved(clinic).values())) == set(ANCHORS)
    reopened = FilmEditor(clinic)
    assert reopened.session.points == pytest.approx(editor.session.points, abs=0.05)
    submit(reopened, "reset")
    assert reopened.session.points is None and reopened.shows_whole_film
    submit(reopened, "undo")
    assert not reopened.session.has_unsaved_changes and len(reopened.canvas.points) == 13


@pytest.mark.parametrize("seed", range(8))
def test_three_points_give_the_outline_at_any_tilt_size_and_facing(seed):
    turn, shift = np.random.default_rng(seed).normal(size=(2, 2)) @ [1, 1j]
    moved = (OUTLINE @ [(-1) ** seed, 1j]) * turn + 100 * shift
    points = np.column_stack([moved.real, moved.imag])
    assert fit_outline({n: points[NAMES.index(n)] for n in ANCHORS}) == pytest.approx(points)


def test_a_vertebra_moves_whole_and_keeps_its_shape_at_the_films_edge(clinic):
    editor = FilmEditor(clinic)
    submit(editor, "drag_mode", drag_mode="A vertebra")
    before = editor.session.points
    drag_point(editor, "C4la", (4, 0))
    assert tuple(editor.session.user_points) == NAMES[8:]
    editor.session.move_point("C4la", -50, 10**6, group=NAMES[8:])
    assert np.ptp((editor.session.points - before)[8:], axis=0) == pytest.approx(0, abs=0.03)
    assert editor.session.points[8:, 0].min() == 0


@pytest.mark.parametrize("opened", ["labels.csv", "."])
def test_a_cohorts_own_points_are_shown_and_start_a_refused_film(clinic, refused, opened):
    table = pd.DataFrame([refused.ravel()], columns=COLUMNS).assign(file="a.png")
    table.to_csv(clinic.with_name("landmarks.csv"), index=False)
    editor = FilmEditor(clinic.parent / opened)
    assert editor.canvas._crosses.get_xydata() == pytest.approx(editor.canvas.points)
    assert editor.session.points == pytest.approx(refused) and not editor.session.user_points


def test_a_directory_is_worked_through_and_resumes_at_the_first_film_left(clinic):
    Image.radial_gradient("L").save(clinic.parent / "films/f.png")
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 6))
    submit(editor, "done")
    submit(editor, "done")
    drag_point(editor, "C2d", (0, 6))
    submit(editor, "next")
    submit(editor, "find_refused")
    assert editor.film.name == editor.session.entry.name == "d.png"
    reopened = FilmEditor(clinic.parent / "films")
    assert list_marks(reopened) == ["done, corrected", "done", "unsaved", "", "", "refused"]
    assert reopened.film.name == "c.png"
    for _ in range(3):
        submit(reopened, "previous")
    assert reopened.film.name == "a.png" and "first film" in reopened.notice.value
    copy = shutil.copytree(clinic.parent, clinic.parent.with_name("copy"))
    assert "done" not in str(list_marks(FilmEditor(copy)))


def test_done_stays_on_a_film_that_cannot_be_load_saved(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 120))
    submit(editor, "done")
    assert (editor.film.name, list_marks(editor)[0]) == ("a.png", "unsaved")


def test_the_export_holds_the_saved_points_and_says_whose_they_are(clinic):
    editor = FilmEditor(clinic)
    drag_point(editor, "C2d", (0, 14))
    submit(editor, "export")
    assert "Save or discard" in editor.notice.value
    stage = editor.session.result.stage
    submit(editor, "done")
    submit(editor, "export")
    page, table = map(base64.b64decode, re.findall('base64,(.*?)"', editor.notice.value))
    first, second = csv.DictReader(table.decode("utf-8-sig").splitlines())
    assert (first["stage"], first["corrected"], second["corrected"]) == (stage, "C2d", "")
    assert b"&lt;img" in page and b"<img" not in page


def test_a_negative_is_shown_with_bright_bone(clinic):
    editor, negative = FilmEditor(clinic), clinic.with_name("negative.png")
    expected = editor.canvas.image.get_array().astype(int)
    Image.fromarray(~editor.session.pixels).save(negative)
    submit(editor, "open", source=negative)
    assert editor.session.key == film_key(negative)
    assert abs(editor.canvas.image.get_array() - expected).max() <= 2


def test_a_name_stays_text_and_out_of_the_notebooks_file(clinic):
    editor = FilmEditor(clinic)
    submit(editor, "film", film=1)
    assert "&lt;img" in editor.panel.value and "<img" not in editor.panel.value
    assert "clinic" not in json.dumps(editor._repr_mimebundle_())


def test_the_cached_image_equals_a_fresh_one_after_a_drag_a_zoom_and_another_film(clinic):
    editor = FilmEditor(clinic)
    canvas = editor.canvas

    def draw_frame():
        canvas.widget.draw()
        return np.array(canvas.widget.buffer_rgba())

    canvas.widget.syncing_data_url = False
    for change in (
        lambda: drag_point(editor, "C2d", (0, 9)),
        lambda: submit(editor, "film", film=3),
        lambda: canvas.ax.set_xlim(0, IMAGE_SHAPE[1] / 2),
    ):
        before = draw_frame()
        change()
        after = draw_frame()
        canvas.image.invalidate_cache()
        assert (after == draw_frame()).all() and (after != before).any()


def test_timing_a_drag_saves_nothing(clinic, root):
    assert time_drag(clinic.parent / "films/a.png", steps=2).shape == (2,)
    assert {file.name for file in root.parent.rglob("*.json")} == {"progress.json"}


@pytest.mark.parametrize("headings", [["CVM T1", "CVM T2"], ["CVM method"]])
def test_a_doubt_about_the_stage_column_hides_no_film(clinic, headings):
    films, table = FilmCollection(clinic).films, pd.read_csv(clinic)
    table[["file"]].assign(**dict.fromkeys(headings, range(1, 7))).to_csv(clinic, index=False)
    with pytest.raises(InputError, match="--column"):
        read_cohort(clinic)
    assert FilmCollection(clinic).films == films


def test_a_wrong_path_is_named_and_leaves_no_film_open(clinic):
    editor = FilmEditor(clinic)
    submit(editor, "open", source=clinic.with_name("lost.csv"))
    assert "lost.csv" in editor.notice.value
    assert editor.session is None and not list_options(editor, "film")


def list_marks(editor):
    return [", ".join(marks) for marks in editor.marks.values()]


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", ["2", "."])
def test_a_second_raters_copy_shares_no_saved_point_draft_or_mark(root, films, source):
    first, second = (shutil.copytree(films, root.parent / "raters" / name) for name in ("1", "2"))
    editor = FilmEditor(first)
    first_point = correct_point(editor, "C2d")
    drag_point(editor, "C3ua", (3, 0))
    first_files = read_tree(first)

    editor = FilmEditor(root.parent / "raters" / source)
    submit(editor, "film", film=editor.collection.films.index(second / "a.png"))
    assert not editor.session.user_points and not editor.marks[second / "a.png"]
    assert not editor.session.unapplied_corrections
    drag_point(editor, "C4la", (3, 0))
    submit(editor, "done")
    assert cvmlib.stage(second / "a.png").corrected == ("C4la",)
    assert cvmlib.stage(first / "a.png").corrected == ("C2d",)
    assert read_tree(first) == first_files
    editor = FilmEditor(first)
    assert editor.session.saved.points == {"C2d": first_point}
    assert editor.session.user_points.keys() == {"C2d", "C3ua"}
    assert list_marks(editor)[0] == "corrected, unsaved"


def test_an_upload_changes_no_cohort_that_is_not_open(clinic):
    point = correct_point(FilmEditor(clinic), "C2d")
    editor = open_upload(clinic.parent / "films/a.png")
    assert not editor.session.user_points
    uploaded_point = correct_point(editor, "C4la")
    assert "No run reads" in editor.status.value

    editor = FilmEditor(clinic)
    assert editor.session.user_points == {"C2d": point} == read_cohort_points(clinic)
    submit(editor, "import")
    assert read_cohort_points(clinic) == {"C2d": point, "C4la": uploaded_point}


def test_corrections_accumulate_however_the_film_is_opened(root, films):
    study = root.parent / "study"
    film, table = study / "films/2024/a.png", study / "labels.csv"
    film.parent.mkdir(parents=True)
    shutil.copy(films / "a.png", film)
    table.write_text(f"file,stage\n{film},CS1\n")
    (study / "link").symlink_to(film.parent)
    sources, expected = [film.parent, table, study / "films", study / "link", film], {}
    for source, name in zip(sources, NAMES, strict=False):
        editor = FilmEditor(source)
        assert editor.session.user_points == expected
        expected[name] = correct_point(editor, name, (1, 1))
    assert read_cohort_points(table) == expected


@pytest.mark.parametrize("release", ["17ff314", "b3b9eba"])
def test_the_corrections_of_each_release_open_whole(restore_release, release, root, films):
    directory = restore_release(release)
    film, table, expected = directory / "films/2024/a.png", directory / "labels.csv", {}
    film.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(films / "a.png", film)
    table.write_text("file,stage\nfilms/2024/a.png,CS1\n")
    for path in (*root.parent.rglob("corrections.json"), root / "runs/explore/unsaved.json"):
        # PNG's bytes, and so the key, differ from one zlib to another.
        path.write_text(re.sub("[0-9a-f]{64}", film_key(film), path.read_text()))
        expected |= load_corrections(path)[film_key(film)].corrected()
    editor = FilmEditor(table)
    assert editor.session.user_points == {name: expected[name] for name in ("C2d", "C3ua")}
    for _ in range(2):  # the private corrections and the draft name no cohort
        submit(editor, "import")
    assert read_cohort_points(table) == expected and len(expected) == 4


@pytest.mark.parametrize("action", ["import", "delete_stale"])
def test_a_correction_of_a_rewritten_film_is_reported_and_can_be_resolved(clinic, action):
    film = clinic.parent / "films/a.png"
    point = correct_point(FilmEditor(clinic), "C2d")
    Image.open(film).save(film, compress_level=3)
    editor = FilmEditor(clinic)
    assert "a.png" in editor.notice.value
    assert "Not applied: C2d" in editor.controls.value and not editor.session.user_points
    submit(editor, action)
    submit(editor, "done")
    result = cvmlib.stage(film)
    assert result.stage and result.corrected == (("C2d",) if action == "import" else ())
    assert FilmEditor(film).session.user_points == ({"C2d": point} if action == "import" else {})
    assert not FilmEditor(clinic).notice.value


def test_a_correction_on_the_viewers_grid_is_converted_to_square_pixels(clinic):
    film = clinic.parent / "films/a.png"
    with Image.open(film) as image:
        width, height = image.size
        image.save(film, dpi=(300, 150))
    entry = Correction(name="a.png", width=width, height=height, points={}).moved("C2d", 99.5, 49.5)
    save_correction(clinic.with_name("corrections.json"), film_key(film), entry)
    session = FilmEditor(clinic).session
    rows, columns = session.pixels.shape
    assert rows / columns == pytest.approx(2 * height / width, rel=0.01)
    expected = 100 * columns / width - 0.5, 50 * rows / height - 0.5
    assert session.user_points["C2d"] == pytest.approx(expected)
    assert not session.has_unsaved_changes


def test_a_correction_of_another_size_is_reported_and_kept(clinic):
    key = film_key(clinic.parent / "films/a.png")
    entry = Correction(name="a.png", width=50, height=50, points={}).moved("C2d", 9, 9)
    save_correction(clinic.with_name("corrections.json"), key, entry)
    editor = FilmEditor(clinic)
    assert "50x50" in editor.controls.value and not editor.session.user_points
    submit(editor, "done")
    assert load_saved(clinic) == {key: entry}


def test_actions_that_were_submitted_for_an_earlier_film_are_ignored(clinic):
    editor = FilmEditor(clinic)
    for message in [prepare_submission(editor, "done")] * 2:
        editor.channel.value = message
    assert list_marks(editor)[:3] == ["done", "", ""] and editor.film.name.startswith("b ")


def test_the_done_mark_can_be_removed(clinic):
    editor = FilmEditor(clinic)
    for action in ("done", "previous", "not_done"):
        submit(editor, action)
    assert not any(list_marks(FilmEditor(clinic)))


@pytest.mark.parametrize("opens_pdf", [False, True])
def test_a_pdf_is_listed_and_exported_as_refused(clinic, opens_pdf):
    (clinic.parent / "films/scan.pdf").write_bytes(b"%PDF-1.4")
    editor = FilmEditor(clinic.parent / "films")
    assert list_options(editor, "film")[-1] == "scan.pdf (refused)"
    if opens_pdf:
        submit(editor, "film", film=6)
    submit(editor, "export")
    table = base64.b64decode(re.findall('base64,(.*?)"', editor.notice.value)[-1])
    rows = {row["file"]: row for row in csv.DictReader(table.decode("utf-8-sig").splitlines())}
    assert "PDF" in rows[str(clinic.parent / "films/scan.pdf")]["reason"]


def test_each_drag_mode_displays_as_selected(clinic):
    editor = FilmEditor(clinic)
    for mode in ("A vertebra", "All points", "A point"):
        submit(editor, "drag_mode", drag_mode=mode)
        checked = parse_page(editor.view).select("[name=drag_mode][checked]")
        assert [radio["value"] for radio in checked] == [mode]


def test_the_list_returns_from_an_upload(clinic):
    editor = FilmEditor(clinic)
    upload_film(editor, "upload.png", (clinic.parent / "films/c.png").read_bytes())
    assert get_selected_label(editor, "film") == "An uploaded film"
    submit(editor, "next")
    assert get_selected_label(editor, "film") == editor.session.entry.name == "a.png"


def test_a_table_is_reached_without_typing(clinic, monkeypatch):
    monkeypatch.setenv("HOME", str(clinic.parents[1]))
    editor = FilmEditor("")
    for label in ("clinic/", "films/", "↑ Parent directory", "labels.csv"):
        assert editor.session is None
        option = parse_page(editor.view).find("option", string=label)
        submit(editor, "browse", browse=option["value"])
    assert editor.session.entry.name == "a.png"


def test_corrections_are_never_stored_in_the_public_data(root, films):
    shutil.copytree(films, root / "data/aariz")
    correct_point(FilmEditor(), "C2d")
    assert list(root.rglob("corrections.json")) == [root / "runs/explore/corrections.json"]


def test_corrections_are_stored_in_a_git_repository_only_once_it_ignores_them(clinic):
    subprocess.run(["git", "init", "--quiet", clinic.parent], check=True)
    editor = FilmEditor(clinic)
    point = correct_point(editor, "C2d")
    assert ".gitignore" in editor.notice.value and not load_saved(clinic)
    clinic.with_name(".gitignore").write_text("corrections.json")
    submit(FilmEditor(clinic), "save")
    assert read_cohort_points(clinic) == {"C2d": point}


def test_a_correction_left_behind_by_a_moved_film_is_reported(clinic):
    correct_point(FilmEditor(clinic.parent / "films"), "C2d")
    (clinic.parent / "films/a.png").rename(clinic.with_name("moved.png"))
    assert "a.png" in FilmEditor(clinic.parent).notice.value


def test_two_raters_tables_of_the_same_films_share_no_point(root, films):
    tables = [root.parent / rater / "labels.csv" for rater in ("first", "second")]
    for table in tables:
        table.parent.mkdir()
        table.write_text(f"file,stage\n{films / 'a.png'},CS1\n")
    editor = FilmEditor(tables[0])
    correct_point(editor, "C2d")
    drag_point(editor, "C4la", (3, 0))
    assert not FilmEditor(tables[1]).session.user_points


@pytest.mark.parametrize("age", [12, 40])
def test_growth_is_described_only_if_the_table_gives_no_adults_age(clinic, age):
    pd.read_csv(clinic).assign(age=age).to_csv(clinic, index=False)
    assert ("growth" in FilmEditor(clinic).panel.value) == (age == 12)
