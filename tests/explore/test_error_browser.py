import shutil

import numpy as np
import pytest

from cvmlib.explore.error_browser import ErrorBrowser
from cvmlib.study.run import find_runs
from tests.explore.forms import get_selected_label, parse_page, submit


def test_it_opens_on_the_most_frequent_error_with_the_other_methods_predictions(run):
    browser = ErrorBrowser()
    assert browser.gallery.compute_confusion_matrix().loc["CS1"].to_dict() == {
        **{f"CS{stage}": 0 for stage in range(1, 7)},
        "none": 1,
    }
    assert browser.cards[0].predictions["CNNDF"] == "none"
    submit(browser, "cell", cell="CS3|CS4")
    [card] = browser.cards
    assert card.file == "c.png" and card.image_url
    assert card.predictions == {
        "CNNDF": "CS4 (65%)",
        "Stacking": "peak (65%)",
        "CVnet": "CS5 (65%)",
    }


def test_grad_cam_covers_the_strip_that_the_network_read(run):
    browser = ErrorBrowser()
    assert get_selected_label(browser, "overlay") == "Grad-CAM"
    assert browser.cards[0].heatmap_width == pytest.approx(256 * 35 / 77)
    assert browser.cards[0].heatmap_url in browser.images.value
    submit(browser, "overlay", overlay="Landmarks")
    assert browser.images.value.count("<polyline") == 3


def test_cvnet_shows_its_own_landmarks_and_stacking_its_three_classes(run):
    browser, outlines = ErrorBrowser(), {}
    for method, cell in (("stacking", ("pre-peak", "pre-peak")), ("cvnet", ("CS2", "CS5"))):
        submit(browser, "method", method=method)
        submit(browser, "cell", cell="|".join(cell))
        assert browser.cards[0].file.startswith("b <img")  # the more confident of stacking's two
        assert "<img" not in browser.images.value
        outlines[method] = np.concatenate(browser.cards[0].outlines)
    assert np.hypot(*(outlines["cvnet"] - outlines["stacking"]).T).min() > 3


def test_a_variant_on_joined_cohorts_shows_its_films_and_landmarks(run):
    file = run / "report/cnndf/predictions.csv"
    rows = file.read_text().split("\n", 1)[1].replace("main,clinic", "official split,clinic-test")
    file.write_text(file.read_text() + rows)
    browser = ErrorBrowser()
    submit(browser, "variant", variant="official split on clinic-test")
    assert browser.cards[0].image_url and len(browser.cards[0].outlines) == 3


def test_pages_hold_each_case_once(run, monkeypatch):
    monkeypatch.setattr("cvmlib.explore.error_browser.PAGE_SIZE", 1)
    browser = ErrorBrowser()
    submit(browser, "method", method="stacking")
    submit(browser, "cell", cell="peak|peak")
    first = browser.cards[0].file
    submit(browser, "page", page=parse_page(browser.view).find("button", string="Next")["value"])
    assert (first, browser.cards[0].file) == ("d.png", "c.png")
    buttons = parse_page(browser.view).select("[name=page]:not([disabled])")
    assert [button.text for button in buttons] == ["Previous"]


def test_a_fresh_clone_shows_the_published_landmarks_and_says_why(run, root, clinic):
    shutil.move(run / "report", root / "published")
    text = (run / "params.yaml").read_text().replace("results: report", "results: published")
    (root / "params.yaml").write_text(text)
    shutil.rmtree(run)
    shutil.rmtree(clinic.parent)
    assert [run.results for run in find_runs().values()] == [root / "published"]
    browser = ErrorBrowser()
    assert "not published" in browser.images.value and "No films" in browser.images.value
    assert "<polyline" in browser.images.value and "<image" not in browser.images.value


def test_a_run_with_broken_settings_hides_no_other(run):
    (run.parent / "edited").mkdir()
    (run.parent / "edited/params.yaml").write_text("run: {folds: one")
    browser = ErrorBrowser()
    assert browser.cards and "edited" in browser.notice.value


def test_with_no_run_it_says_how_to_make_one(root):
    assert "./run.sh" in ErrorBrowser().notice.value
