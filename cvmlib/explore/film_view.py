"""One film in the editor: its image and landmarks, its stage, and the landmark guide."""

from collections.abc import Callable

import ipywidgets as widgets
import numpy as np

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.measurements import MEASUREMENTS
from cvmlib.anatomy.stages import STAGE_COLOURS
from cvmlib.explore.canvas import COLOURS, IMAGE_SHAPE, NeckCanvas
from cvmlib.explore.edit_session import EditSession
from cvmlib.explore.outline import ANCHORS, OUTLINE, describe_landmark
from cvmlib.explore.tool import Fields, Tool, render_part
from cvmlib.regions.finder import CROP_HEIGHT
from cvmlib.regions.frames import Frame

#: What a drag moves: the landmarks whose names share a prefix of this length.
DRAG_MODES = {"A point": 4, "A vertebra": 2, "All points": 0}


class FilmView(Tool):
    """The editor's working area.

    Attributes:
        session: The film on display, if any.
        workspace: The widget that holds the area.
        frame: The part of the film that the canvas shows.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "save": lambda _: self.apply_edit(EditSession.save_points),
                "undo": lambda _: self.apply_edit(EditSession.undo_step),
                "discard": lambda _: self.apply_edit(EditSession.discard_changes),
                "reset": lambda _: self.apply_edit(EditSession.reset_points),
                "import": lambda _: self.apply_edit(EditSession.import_points),
                "delete_stale": lambda _: self.apply_edit(EditSession.delete_stale_correction),
                "drag_mode": self._set_view_options,
                "whole_film": self._set_view_options,
            }
        )
        self.session: EditSession | None = None
        self.drag_mode, self.shows_whole_film = "A point", False
        self.canvas = NeckCanvas(self._on_drag, self._on_drop, self._on_click)
        self.controls, self.panel, self.status = widgets.HTML(), widgets.HTML(), widgets.HTML()
        points = dict(zip(NAMES, OUTLINE.tolist(), strict=True))
        guide = widgets.HTML(render_part("guide", points, describe_landmark, COLOURS))
        guide.layout.width = "13em"
        sidebar = widgets.VBox([self.controls, self.panel, self.status])
        sidebar.layout.flex, sidebar.layout.max_width = "1 1 24em", "31em"
        # The guide is last, so that it wraps before the stage does.
        self.workspace = widgets.HBox([self.canvas.widget, sidebar, guide])
        self.workspace.layout.flex_flow, self.workspace.layout.grid_gap = "row wrap", ".5em"

    def render(self) -> None:
        """Redraw the edit controls, and hide the area if no film is open."""
        self.workspace.layout.display = None if self.session else "none"
        options = DRAG_MODES, self.drag_mode, self.shows_whole_film
        self.controls.value = (
            self.render_form("edit_controls", self.session, *options) if self.session else ""
        )

    def close_film(self) -> None:
        """Display no film, and ignore any form that was submitted for the previous one."""
        self.session = None
        self.screen_id += 1

    def show_session(self, session: EditSession) -> None:
        """Display a film: its neck if it has points, and otherwise all of it."""
        self.session, self.shows_whole_film = session, session.points is None
        self._draw_image(session)

    def apply_edit(self, edit: Callable[[EditSession], None]) -> None:
        """Call `edit` on the open film, if any, and display the outcome even if it raises."""
        if session := self.session:
            had_points = session.points is not None
            try:
                edit(session)
            finally:
                if had_points != (session.points is not None):
                    self.show_session(session)
                self._draw_points(session)

    def _set_view_options(self, fields: Fields) -> None:
        self.drag_mode = fields["drag_mode"]
        if self.session and self.shows_whole_film != ("whole_film" in fields):
            self.shows_whole_film = "whole_film" in fields
            self._draw_image(self.session)

    def _draw_image(self, session: EditSession) -> None:
        rows, columns = session.pixels.shape
        height = max(rows, columns * IMAGE_SHAPE[0] / IMAGE_SHAPE[1])
        self.frame = Frame(complex(columns - 1, rows - 1) / 2, 1j * height)
        if session.points is not None and not self.shows_whole_film:
            neck_frame = Frame.from_landmarks(session.points, height=CROP_HEIGHT)
            self.frame = neck_frame if neck_frame.down else self.frame
        pixels = ~session.pixels if session.model_result.neck.negative else session.pixels
        image = self.frame.crop_image(pixels, IMAGE_SHAPE)
        cohort_points = self.frame.to_crop(session.cohort_points, IMAGE_SHAPE)
        self.canvas.set_image(image, cohort_points, shows_names=not self.shows_whole_film)
        self._draw_points(session)

    def _on_drag(self, name: str, point: np.ndarray) -> None:
        if session := self.session:
            prefix = name[: DRAG_MODES[self.drag_mode]]
            group = [other for other in NAMES if other.startswith(prefix)]
            session.move_point(name, *self.frame.to_film(point, IMAGE_SHAPE), group=group)
            self._draw_points(session)

    def _on_drop(self, name: str) -> None:
        if self.session and self.session.is_refused and self.drag_mode == "A point":
            self.session.accept_point(name)
        self.run_action(lambda: self.apply_edit(EditSession.commit_step))

    def _on_click(self, point: np.ndarray) -> None:
        x, y = self.frame.to_film(point, IMAGE_SHAPE)
        self.run_action(lambda: self.apply_edit(lambda session: session.add_anchor(x, y)))

    def _draw_points(self, session: EditSession) -> None:
        if session.points is None:
            anchors = np.reshape(list(session.anchors.values()), (-1, 2))
            prompt = f"Click {describe_landmark(ANCHORS[len(anchors)])}"
            self.canvas.show_prompt(prompt, self.frame.to_crop(anchors, IMAGE_SHAPE))
        else:
            default_kind = "unplaced" if session.is_refused else "model"
            kinds = ["user" if name in session.user_points else default_kind for name in NAMES]
            self.canvas.set_points(self.frame.to_crop(session.points, IMAGE_SHAPE), kinds)
        current, model = session.result.measurements, session.model_result.measurements
        rows = [(label, current.get(name), model.get(name)) for name, label in MEASUREMENTS.items()]
        self.panel.value = render_part("staging", session, rows, STAGE_COLOURS)
        self.status.value = render_part("save_status", session)
