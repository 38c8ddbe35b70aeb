"""A neck with landmarks to drag."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ipympl.backend_nbagg import Canvas, FigureManager
from matplotlib.backend_bases import MouseButton, MouseEvent
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.text import Annotation

from cvmlib.anatomy.landmarks import NAMES, OUTLINES, select_points
from cvmlib.explore.outline import describe_landmark

#: The image's (rows, columns), in the proportions of the stager's crop.
IMAGE_SHAPE = 896, 640
#: Its (width, height) on the screen, in hundreds of CSS pixels.
FIGURE_SIZE = 4.0, 5.6
#: The maximum distance from a press to the point that it selects, in screen pixels.
PICK_RADIUS = 14
#: A point of the model's, of the user's, still to be placed, and from the cohort's landmark files.
COLOURS = {"model": "#ffc933", "user": "#35d0ff", "unplaced": "#ff5a8c", "cohort": "#4be36b"}


class CachedImage(AxesImage):
    """An image that is resampled only when it or the view changes, and not at each mouse move."""

    _cache: tuple[object, Any] = (None, None)

    def invalidate_cache(self) -> None:
        """Resample at the next draw."""
        self._cache = (None, None)

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        view = (renderer, ax.viewLim.bounds, ax.bbox.bounds)
        if view == self._cache[0]:
            renderer.restore_region(self._cache[1])
            return
        super().draw(renderer)
        if hasattr(renderer, "copy_from_bbox"):  # not in a download as PDF or SVG
            self._cache = (view, renderer.copy_from_bbox(ax.bbox))


class NeckCanvas:
    """An ipympl figure of an image and 13 draggable points. Coordinates are the image's pixels.

    Args:
        on_drag: Called with a landmark's name and its new (x, y), at each step of a drag.
        on_drop: Called with the name when the drag ends.
        on_click: Called with (x, y) for a click while there are no points.
    """

    def __init__(
        self,
        on_drag: Callable[[str, np.ndarray], None],
        on_drop: Callable[[str], None],
        on_click: Callable[[np.ndarray], None],
    ) -> None:
        self._on_drag, self._on_drop, self._on_click = on_drag, on_drop, on_click
        self._dragged: tuple[str, np.ndarray] | None = None
        self.points = np.empty((0, 2))

        figure = Figure(FIGURE_SIZE, dpi=100)
        figure.set_layout_engine("none")
        self.widget = Canvas(figure)
        FigureManager(self.widget, 0)
        self.widget.header_visible = self.widget.footer_visible = self.widget.resizable = False
        self.widget.toolbar_visible, self.widget.layout.flex = "visible", "none"
        self.ax = figure.add_axes((0, 0, 1, 1))
        self.ax.set_axis_off()
        self.ax.format_coord = lambda x, y: ""  # type: ignore[method-assign]
        self.image = CachedImage(self.ax, cmap="gray", mouseover=False)
        self.image.set_data(np.zeros(IMAGE_SHAPE))
        self.ax.add_image(self.image)
        self._lines = [self.ax.plot([], [], COLOURS["model"], lw=0.6)[0] for _ in OUTLINES]
        self._crosses = self.ax.plot([], [], "x", color=COLOURS["cohort"], markersize=7)[0]
        self._name_labels = [self._create_name_label(name) for name in NAMES]
        self._dots = self.ax.scatter([], [], s=28, edgecolors="black", linewidths=0.5, zorder=3)
        self._label = self.ax.text(
            0.11, 0.96, "", transform=self.ax.transAxes, color="white", backgroundcolor="black"
        )
        self.widget.mpl_connect("button_press_event", self._handle_press)
        self.widget.mpl_connect("motion_notify_event", self._handle_motion)
        self.widget.mpl_connect("button_release_event", self._handle_release)

    def _create_name_label(self, name: str) -> Annotation:
        """Label a point beside its corner, or above a deepest point, so that no edge is hidden."""
        alignment, y_offset = {"a": ("left", 0), "p": ("right", 0), "d": ("center", 9)}[name[-1]]
        y_offset = y_offset or (-4 if name[2] == "u" else 4)
        offset = {"left": 8, "right": -8, "center": 0}[alignment], y_offset
        style: dict[str, Any] = {"ha": alignment, "va": "center", "size": 8, "color": "white"}
        style["bbox"] = {"facecolor": "black", "alpha": 0.45, "linewidth": 0, "pad": 1}
        return self.ax.annotate(name, (0, 0), offset, textcoords="offset points", **style)

    def set_image(self, image: np.ndarray, cohort_points: np.ndarray, *, shows_names: bool) -> None:
        """Replace the image and reset the zoom.

        Args:
            image: uint8, of IMAGE_SHAPE.
            cohort_points: Points (13, 2) to mark with an x; NaN where absent.
            shows_names: Whether to label the landmarks.
        """
        self._dragged, self._shows_names = None, shows_names
        self.image.set_data(image)
        self.image.set_clim(*np.percentile(np.append(image[image > 0], 1), [0.5, 99.5]))
        self.image.invalidate_cache()
        self._crosses.set_data(*cohort_points.T)
        self._dots.set_sizes([28 if shows_names else 10])
        self.ax.set(xlim=(-0.5, IMAGE_SHAPE[1] - 0.5), ylim=(IMAGE_SHAPE[0] - 0.5, -0.5))
        self.widget.toolbar.update()

    def show_prompt(self, prompt: str, anchors: np.ndarray) -> None:
        """Display `prompt` and the clicked `anchors` (n, 2) instead of the landmarks."""
        self.points = np.empty((0, 2))
        self._draw_overlay(anchors, ["unplaced"] * len(anchors), prompt)

    def set_points(self, points: np.ndarray, kinds: list[str]) -> None:
        """Draw `points` (13, 2), each in the colour that its entry of `kinds` has in COLOURS."""
        self.points = points
        label = describe_landmark(self._dragged[0]) if self._dragged else ""
        self._draw_overlay(points, kinds, label)

    def _draw_overlay(self, dots: np.ndarray, kinds: list[str], label: str) -> None:
        has_points = len(self.points) > 0
        for line, names in zip(self._lines, OUTLINES, strict=True):
            line.set_data(*(select_points(self.points, *names) if has_points else self.points).T)
        for text in self._name_labels:  # during a drag they would hide the bone, and take time
            text.set_visible(has_points and self._shows_names and not self._dragged)
        for text, (x, y) in zip(self._name_labels, self.points, strict=False):
            text.xy = x, y
        self._dots.set_offsets(dots)
        self._dots.set_facecolor([COLOURS[kind] for kind in kinds])
        self._label.set_text(label)
        self.widget.draw_idle()

    def _handle_press(self, event: MouseEvent) -> None:
        is_zooming = self.widget.widgetlock.locked()
        if event.button != MouseButton.LEFT or event.dblclick or is_zooming:
            return
        if not len(self.points):
            self._on_click(self.ax.transData.inverted().transform((event.x, event.y)))
            return
        offsets = self.ax.transData.transform(self.points) - (event.x, event.y)
        nearest = np.hypot(*offsets.T).argmin()
        if np.hypot(*offsets[nearest]) <= PICK_RADIUS * self.widget.device_pixel_ratio:
            # The point keeps its distance from the pointer, so that it does not jump on a press.
            self._dragged = NAMES[nearest], offsets[nearest]
            self._last_position = event.x, event.y

    def _handle_motion(self, event: MouseEvent) -> None:
        # With no button down, it was released outside the image.
        (self._update_drag if event.buttons else self._end_drag)(event)  # type: ignore[attr-defined]

    def _handle_release(self, event: MouseEvent) -> None:
        self._update_drag(event)  # the browser sends only some of the moves
        self._end_drag(event)

    def _update_drag(self, event: MouseEvent) -> None:
        if self._dragged and event.inaxes and (event.x, event.y) != self._last_position:
            (name, offset), self._last_position = self._dragged, (event.x, event.y)
            point = self.ax.transData.inverted().transform(offset + self._last_position)
            self._on_drag(name, point)

    def _end_drag(self, _: MouseEvent) -> None:
        if self._dragged:
            name, self._dragged = self._dragged[0], None
            self._on_drop(name)
