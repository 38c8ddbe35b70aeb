"""How long the kernel takes over one step of a drag."""

import time
from pathlib import Path

import numpy as np

from cvmlib.errors import InputError
from cvmlib.explore.canvas import NeckCanvas
from cvmlib.explore.editor import FilmEditor
from cvmlib.staging.stager import Stager


def send_mouse_event(
    canvas: NeckCanvas, kind: str, position: np.ndarray, *, is_pressed: bool = True
) -> None:
    """Send what a browser does for "button_press", "motion_notify" or "button_release".

    `position` is in Matplotlib's screen pixels, from the bottom left.
    """
    x, y = position[0], canvas.widget.figure.bbox.height - position[1]
    event = {"type": kind, "x": x, "y": y, "button": 0, "buttons": int(is_pressed), "modifiers": []}
    canvas.widget.manager.handle_json(event)


def time_drag(
    film: Path, *, stager: Stager | None = None, steps: int = 60, plain: bool = False
) -> np.ndarray:
    """CPU seconds for each step: restaging, the panel's HTML, drawing, and the frame's PNG.

    `plain` resamples the image at every step, as `imshow` does. Nothing is saved.
    """
    editor = FilmEditor(film, stager=stager)
    if editor.session is None or editor.session.is_refused:
        raise InputError(f"film must be one that the model stages, got {film}")
    canvas = editor.canvas
    canvas.widget.syncing_data_url = False  # as it is once a browser has connected
    canvas.widget.draw()
    start = canvas.ax.transData.transform(canvas.points[1])
    send_mouse_event(canvas, "button_press", start)
    seconds = []
    for step in range(steps):
        start_time = time.process_time()
        send_mouse_event(canvas, "motion_notify", start + np.array([0, step % 10 + 1]))
        if plain:
            canvas.image.invalidate_cache()
        canvas.widget.draw()
        seconds.append(time.process_time() - start_time)
    return np.array(seconds)
