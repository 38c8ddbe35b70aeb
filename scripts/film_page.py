"""The README's picture of a film's page: `scripts/python scripts/film_page.py`. It needs Chromium.

The locator refuses drawings, so the phantom is staged from its own exact landmarks.
"""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from selenium import webdriver

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.data.phantom import draw_phantom
from cvmlib.regions.locator import Neck
from cvmlib.staging.stager import load_stager

PICTURE = Path(__file__).parents[1] / "docs/film-page.png"

if __name__ == "__main__":
    pixels, points = draw_phantom(3, seed=5, close_up=True)
    result = load_stager().stage_neck("A synthetic phantom", pixels, Neck(points[: len(NAMES)]))
    options = webdriver.ChromeOptions()
    options.add_argument("--headless")
    options.add_argument("--hide-scrollbars")
    for feature in ("background-networking", "component-update", "sync"):
        options.add_argument(f"--disable-{feature}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with TemporaryDirectory() as directory, webdriver.Chrome(options, service) as browser:
        (page := Path(directory) / "page.html").write_text(result.render_page(), encoding="utf-8")
        browser.set_window_size(860, 745)
        browser.get(page.as_uri())
        browser.save_screenshot(PICTURE)
    Image.open(PICTURE).convert("RGB").quantize().save(PICTURE, optimize=True)
