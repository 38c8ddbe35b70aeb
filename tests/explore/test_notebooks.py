"""The notebooks in JupyterLab and Voila, on loopback, driven through Chromium."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains

from cvmlib.clinic.corrections import load_corrections
from cvmlib.explore.editor import FilmEditor
from cvmlib.explore.reader_study import ReaderStudy
from cvmlib.study.paths import ROOT
from tests.explore.proxy import StallingProxy

NOTEBOOKS = ROOT / "notebooks" / "explore"
CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
#: Seconds that any one step may take on a busy computer.
TIMEOUT = 180
WINDOW_SIZE = 1366, 1500
#: `./run.sh lab` or `./run.sh readers`, in another root and without fetching the data.
LAUNCH = """
import pathlib, sys
from cvmlib.pipeline import servers
servers.paths.ROOT = pathlib.Path(sys.argv[1])
getattr(servers, sys.argv[2])(sys.argv[3:])
"""
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


def wait_until(condition, description):
    """The condition's first true value."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.3)
    return value


@pytest.fixture
def environment(root, tmp_path):
    """Jupyter's, so that kernels use the tests' root and stub stager."""
    home, token = tmp_path / "jupyter", secrets.token_hex()
    conftest = str(Path(__file__).with_name("conftest.py"))
    files = {f"settings/{name}.jupyterlab-settings": json.dumps(s) for name, s in SETTINGS.items()}
    files["ipython/profile_default/startup/stubs.py"] = (
        f"import runpy; runpy.run_path({conftest!r})['install_stubs']({str(root)!r})"
    )
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    directories = {
        **{f"JUPYTER_{name.upper()}_DIR": name for name in ("config", "data", "runtime")},
        **{f"JUPYTERLAB_{name.upper()}_DIR": name for name in ("settings", "workspaces")},
        "IPYTHONDIR": "ipython",
    }
    environment = os.environ | {
        name: str(home / directory) for name, directory in directories.items()
    }
    shutil.copytree(NOTEBOOKS, root / "notebooks" / "explore")
    return environment | {"JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT)}


@pytest.fixture
def server(root, environment):
    """JupyterLab's address and token."""
    runtime, token = Path(environment["JUPYTER_RUNTIME_DIR"]), environment["JUPYTER_TOKEN"]
    options = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    command = [sys.executable, "-c", LAUNCH, root, "open_lab", *options]
    with subprocess.Popen(command, env=environment) as process:
        try:
            [file] = wait_until(lambda: list(runtime.glob("jpserver-*.json")), "JupyterLab")
            yield json.loads(wait_until(file.read_text, "its address"))["url"], token
        finally:
            process.terminate()


@pytest.fixture
def readers(root, environment, tmp_path):
    """Gives the address that `./run.sh readers` prints."""
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        options = ["--no-browser", "--Voila.ip=127.0.0.1", f"--port={free_socket.getsockname()[1]}"]
    command, log = [sys.executable, "-c", LAUNCH, root, "open_reading_page"], tmp_path / "voila.log"
    # Voila prints only a token that it made itself.
    environment = {name: text for name, text in environment.items() if name != "JUPYTER_TOKEN"}
    with (
        log.open("w") as stream,
        subprocess.Popen([*command, *options], env=environment, stderr=stream) as process,
    ):
        try:
            yield lambda: wait_until(
                lambda: re.search(r"(http\S+token=\w+)\n", log.read_text()), log
            )[1]
        finally:
            process.terminate()


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for option in (
        *(
            "--headless",
            "--window-size={},{}".format(*WINDOW_SIZE),
            "--disable-gpu",
            "--disable-dev-shm-usage",
        ),
        *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(option)
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        driver.set_script_timeout(TIMEOUT)
        yield driver
        driver.save_screenshot(tmp_path / "last.png")  # to see where a failure stopped


class LabPage:
    """What a user does on the page."""

    def __init__(self, page, server, screenshot_directory):
        self.page, self.screenshot_directory, self.kernel = (
            page,
            screenshot_directory,
            {"name": "python3"},
        )
        page.get("{}lab?token={}".format(*server))
        wait_until(lambda: page.find_elements("css selector", ".jp-Launcher"), "the launcher")
        wait_until(lambda: not page.find_elements("id", "jupyterlab-splash"), "the splash to go")

    def run_notebook(self, name):
        """Open a notebook and run all its cells. One kernel serves all, to import only once."""
        script = """
            const [path, kernel] = arguments, commands = jupyterapp.commands;
            return (async () => {
                const panel = await commands.execute("docmanager:open", {path, kernel});
                await panel.context.ready;
                await panel.sessionContext.ready;
                await panel.sessionContext.session.kernel.info;
                await panel.revealed;
                await commands.execute("notebook:run-all-cells");
                return {id: panel.sessionContext.session.kernel.id};
            })();"""
        self.name = name
        self.kernel = self.page.execute_script(
            script, f"notebooks/explore/{name}.ipynb", self.kernel
        )

    def find(self, path):
        """The first element of the open notebook's outputs that is on show."""
        panel = "//*[contains(@class, 'jp-NotebookPanel ') and not(contains(@class, 'mod-hidden'))]"
        output = "//*[contains(@class, 'jp-OutputArea-output')]"
        path = f"({panel} | //*[@id='rendered_cells']){output}//{path}"
        script = """
            const found = document.evaluate(arguments[0], document, null, 7);
            return Array.from({length: found.snapshotLength}, (_, i) => found.snapshotItem(i))
                .find(element => element.checkVisibility());"""
        return wait_until(lambda: self.page.execute_script(script, path), path)

    def find_text(self, text):
        return self.find(f"*[text()[contains(., '{text}')]]")

    def find_button(self, label):
        return self.find(f"form[not(@inert)]//button[.='{label}' and not(@disabled)]")

    def click(self, label):
        self.find_button(label).click()

    def double_click(self, label):
        """Click twice, slowly enough for the kernel to reply in between."""
        mouse = ActionChains(self.page, duration=0)
        mouse.click(self.find_button(label)).pause(0.35).click().perform()

    def type_text(self, label, text):
        self.find(f"label[.='{label}']/../input").send_keys("\ue009a\ue000", text)

    def save_notebook(self):
        """Keep a screenshot, and return the notebook as JupyterLab saves it."""
        self.page.save_screenshot(self.screenshot_directory / f"{self.name}.png")
        return self.page.execute_script("return jupyterapp.shell.currentWidget.model.toString()")


def drag_a_landmark(lab, clinic):
    reference = FilmEditor(clinic)  # it tells where C2d is drawn
    (x, y), box = (
        reference.canvas.ax.transData.transform(reference.canvas.points[1]),
        reference.canvas.ax.bbox,
    )
    lab.type_text("Films", f"{clinic}\ue007")  # Enter
    lab.find("div[text()='a.png']")
    canvas = lab.find(f"canvas[@height={box.height:.0f}][last()]")
    get_colour = """
        const [canvas, x, y] = arguments, layer = canvas.parentNode.querySelector("canvas");
        const [red, , blue] = layer.getContext("2d").getImageData(x, y, 1, 1).data;
        return Math.abs(red - blue) > 100 && (red > blue ? "yellow" : "blue");"""
    wait_until(
        lambda: lab.page.execute_script(get_colour, canvas, x, box.height - y) == "yellow", "C2d"
    )

    mouse = ActionChains(lab.page, duration=50)
    mouse.move_to_element_with_offset(canvas, round(x - box.width / 2), round(box.height / 2 - y))
    mouse.click_and_hold().move_by_offset(0, -7).pause(0.2).move_by_offset(0, -7).perform()
    lab.find(
        f"b[@class='cvm-stage' and .!='{reference.session.model_result.stage}']"
    )  # while still held
    ActionChains(lab.page).release().perform()
    wait_until(
        lambda: lab.page.execute_script(get_colour, canvas, x, box.height - y - 14) == "blue", "it"
    )
    lab.click("Save")
    lab.find_text("Saved.")

    [entry] = load_corrections(clinic.with_name("corrections.json")).values()
    assert list(entry.corrected()) == ["C2d"] and len(entry.points) == 13
    reopened = FilmEditor(clinic).canvas
    assert reopened.ax.transData.transform(reopened.points[1]) == pytest.approx(
        (x, y + 14), abs=1.5
    )


def finish_a_film(lab, clinic):
    """A double click marks one film, the image stays in position, and the stage is beside it."""
    image_box = lab.find("canvas").rect
    stage_box = lab.find("b[@class='cvm-stage']").rect
    assert image_box["y"] < stage_box["y"] < image_box["y"] + image_box["height"]
    lab.double_click("Done")
    lab.find("div[starts-with(text(), 'b <img')]")
    lab.click("Export")
    lab.find_text("stages.csv")
    assert lab.find("canvas").rect == image_box
    assert list(FilmEditor(clinic).marks.values())[:3] == [["done", "corrected"], [], []]
    lab.find("option[.='d.png']/..").find_element("xpath", "option[.='d.png']").click()
    lab.find("div[text()='d.png']")


def upload_an_invalid_file(lab, film):
    film.write_bytes(b"no picture" * 1_200_000)  # over a websocket's usual limit, as DICOM often is
    # The button makes a file input and clicks it, which would open the system's dialog.
    catch = "HTMLInputElement.prototype.click = function () { window.chooser = this; }"
    lab.page.execute_script(catch)
    lab.find("button[contains(., 'Upload')]").click()
    chooser = lab.page.execute_script("return document.body.appendChild(window.chooser)")
    lab.page.execute_script("window.chooser.style.display = 'block'")
    chooser.send_keys(str(film))
    lab.find_text("this is no JPEG, PNG")


def follow_link(lab, link):
    """Click a link, and switch to the tab that it opens."""
    tabs = set(lab.page.window_handles)
    lab.find_text(link).click()
    lab.page.switch_to.window(*wait_until(lambda: set(lab.page.window_handles) - tabs, link))


def answer_film(lab, film_number, heading):
    lab.find_text(f"Film {film_number} of 2")
    lab.find_text(heading)
    assert not lab.page.find_elements("css selector", ".cvm-form [aria-pressed=true]")
    lab.click("CS3")
    is_on_screen = "return arguments[0].getBoundingClientRect().bottom + scrollY <= innerHeight"
    for element in ("img", "button[.='Confirm']"):
        assert lab.page.execute_script(is_on_screen, lab.find(element))
    lab.double_click("Confirm")


def answer_during_a_stall(lab, proxy):
    """Choose CS2 and then CS3, confirm, and click again as if that had failed."""
    lab.find_text("Film 1 of 2")
    with proxy.stall():
        time.sleep(1)
        buttons = [lab.find(f"button[.='{label}']") for label in ("CS2", "CS3", "Confirm")]
        for button in buttons * 2:
            ActionChains(lab.page, duration=0).click(button).perform()
        wait_until(
            lab.page.find_element("css selector", ".cvm-waiting").is_displayed, "the warning"
        )
    lab.find_text("Film 2 of 2")
    assert not lab.page.find_elements("css selector", ".cvm-form [aria-pressed=true]")
    [answer] = [answer for answer in ReaderStudy("trial").read_answers() if answer.reader == "Bob"]
    assert answer.stage == "CS3" and answer.seconds > 1


def read_concurrently(lab, readers):
    """One reader uses the notebook's link, and one `./run.sh readers`."""
    page, reader, notebook = lab.page, "<script>=cmd()", lab.page.current_window_handle
    for label, text in (("Name", "trial"), ("Films", "2"), ("Days between rounds", "0")):
        lab.type_text(label, text)
    lab.click("Make the study")
    lab.find_text("Made trial with 2 films")
    lab.find_text("SIMULATED readers")
    follow_link(lab, "Open the reading page")
    page.set_window_size(1280, 720)

    def sign_in(name, *buttons):
        lab.type_text("Reader", name)
        for label in ("Start or resume", *buttons):
            lab.click(label)

    sign_in(reader, "Start as a new reader")
    for film_number in (1, 2):
        answer_film(lab, film_number, f"Study: trial. Reader: {reader}. Round: alone")
    lab.find_text("is finished and saved")
    sign_in(reader)
    lab.find_text("The model says")
    helped_tab = page.current_window_handle
    page.switch_to.new_window("tab")
    with StallingProxy(readers()) as proxy:
        page.get(proxy.url)
        sign_in("Bob", "Start as a new reader")
        answer_during_a_stall(lab, proxy)
    assert "The model says" not in page.page_source
    page.set_window_size(500, 900)
    size = lab.find("img").size
    assert size["width"] == size["height"] < 500
    page.set_window_size(1280, 720)
    page.switch_to.window(helped_tab)
    answer_film(lab, 1, f"{reader}. Round: helped")
    lab.find_text("Film 2 of 2")
    answers = ReaderStudy("trial").read_answers()
    timed = [(answer.reader, answer.round) for answer in answers if answer.seconds > 0]
    assert timed == [(reader, "alone"), (reader, "alone"), ("Bob", "alone"), (reader, "helped")]

    page.switch_to.window(notebook)
    page.set_window_size(*WINDOW_SIZE)
    follow_link(lab, "Open the results page")
    lab.click("Analyse")
    lab.find(f"td[.='{reader}']")
    page.switch_to.window(notebook)


@pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")
def test_a_user_corrects_a_film_browses_errors_and_reads(
    clinic, run, readers, server, page, tmp_path
):
    lab = LabPage(page, server, tmp_path)
    lab.run_notebook("stage_a_film")
    drag_a_landmark(lab, clinic)
    finish_a_film(lab, clinic)
    notebooks = [lab.save_notebook()]
    upload_an_invalid_file(lab, tmp_path / "notes.png")

    lab.run_notebook("browse_errors")
    lab.find("button[@title='CS2 staged as CS4']").click()
    lab.find_text("CS4 (60%)")
    lab.find_text("<img src=x")
    notebooks.append(lab.save_notebook())

    lab.run_notebook("reader_study")
    read_concurrently(lab, readers)
    notebooks.append(lab.save_notebook())
    for text in notebooks:
        assert not any(private in text for private in ("Traceback", "a.png", "cmd()", "base64"))


@pytest.mark.parametrize(
    "path",
    sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("pages/*.ipynb")]),
    ids=lambda path: path.stem,
)
def test_notebooks_are_committed_without_outputs(path):
    assert not any(cell.get("outputs") for cell in json.loads(path.read_bytes())["cells"])
