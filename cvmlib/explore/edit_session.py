"""The state of one film whose landmarks are being corrected. It uses no widget."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.clinic.corrections import Correction, Point, film_key, load_corrections, save_correction
from cvmlib.data.images import read_film
from cvmlib.errors import InputError
from cvmlib.explore.collection import FilmCollection
from cvmlib.explore.correction_paths import get_private_directory
from cvmlib.explore.film_corrections import FilmCorrections, UnappliedCorrection, UserPoints
from cvmlib.explore.outline import ANCHORS, fit_outline
from cvmlib.staging.corrected import apply_user_points
from cvmlib.staging.stager import Stager

#: Points by landmark name; None reverts one to the model's.
type PointChanges = dict[str, tuple[float, float] | None]


def _diff_points(before: UserPoints, after: UserPoints) -> PointChanges:
    return {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}


def _apply_changes(points: UserPoints, changes: PointChanges) -> UserPoints:
    return {name: point for name, point in (points | changes).items() if point}


class EditSession:
    """The model's landmarks, overridden by the user's saved points and then by the unsaved ones.

    A film that the model refuses starts from a schematic outline, which is never saved.

    Args:
        stager: The model.
        film: A path in `collection`, or an upload's contents.
        name: The film's file name.
        collection: The open films, which determine the corrections files.

    Attributes:
        model_result, result: The staging without and with the user's points.
        user_points: The points that the user placed, saved or not.
        entry: The film's record for the corrections file.
        cohort_points: Points (13, 2) from the cohort's landmark files; NaN where absent.
        anchors: The clicks so far that position a refused film's outline.
        history: The undo stack of `user_points`.

    Raises:
        InputError: If the film or its cohort's corrections file cannot be read.
    """

    def __init__(
        self, stager: Stager, film: Path | bytes, name: str, collection: FilmCollection
    ) -> None:
        decoded = read_film(film)
        self.stager, self.pixels, self.key = stager, decoded.pixels, film_key(film)
        file = str(film) if isinstance(film, Path) else name
        self.model_result = stager.stage_film(file, decoded)
        if (age := collection.get_age(film)) is not None:
            self.model_result = replace(self.model_result, patient_age=age)
        self.is_refused = self.model_result.stage is None
        model_points = self.model_result.neck.points
        self._model_entry = Correction.from_model(name, self.pixels.shape, model_points)
        self.cohort_points = collection.read_landmarks(film)
        self._initial_points = None if self.is_refused else model_points
        self.anchors: UserPoints = {}

        paths = collection.get_correction_paths(film)
        self.has_cohort = paths.root != get_private_directory()
        self._draft_path = paths.draft_path
        film_path = film if isinstance(film, Path) else None
        self._load_saved = partial(FilmCorrections, paths, self.key, decoded, film_path)
        self.saved, draft = self._load_saved(), self._load_draft()
        changes = {
            name: (point.x, point.y) if point.source == "corrected-by-user" else None
            for name, point in draft.items()
        }
        user_points = _apply_changes(self.saved.points, changes)
        if self.is_refused:
            pairs = zip(NAMES, self.cohort_points, strict=True)
            known_points = {name: (x, y) for name, (x, y) in pairs if np.isfinite(x)}
            if (outline := fit_outline(known_points | user_points)) is not None:
                is_absent = np.isnan(self.cohort_points)
                self._initial_points = np.where(is_absent, outline, self.cohort_points)
        self._set_user_points(user_points)
        # The draft's other points are another window's.
        self._drafted_names = set(draft)
        self.history = [self.user_points]
        if draft:
            self.commit_step()

    def _load_draft(self) -> dict[str, Point]:
        """Load the unsaved changes. A model-labelled point reverts a saved one."""
        entry = load_corrections(self._draft_path).get(self.key)
        return entry.points if entry else {}

    def _set_user_points(self, user_points: UserPoints) -> None:
        entry = self._model_entry
        for name, point in user_points.items():
            entry = entry.moved(name, *point)
        self.entry, self.user_points = entry, user_points
        self.result = apply_user_points(self.stager, self.model_result, self.pixels, user_points)
        if self._initial_points is None:
            self._initial_points = fit_outline(user_points)

    @property
    def points(self) -> np.ndarray | None:
        """The current landmarks (13, 2) in film pixels; None while there is no outline."""
        if self._initial_points is None:
            return None
        pairs = zip(NAMES, self._initial_points, strict=True)
        return np.array([self.user_points.get(name, point) for name, point in pairs])

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether the points differ from those in any of the film's corrections files."""
        return self.user_points != self.saved.points or not self.saved.is_consistent

    @property
    def unapplied_corrections(self) -> list[UnappliedCorrection]:
        """The stored corrections that are not applied, and that would change a point."""
        current = self.user_points.items()
        return [stored for stored in self.saved.unapplied if stored.points.items() - current]

    def _clip_to_film(self, points: np.ndarray) -> np.ndarray:
        return points.clip(0, np.array(self.pixels.shape[::-1]) - 1).round(2)

    def add_anchor(self, x: float, y: float) -> None:
        """Set the next of ANCHORS to (`x`, `y`) in film pixels. The last one fits the outline."""
        if (x, y) in self.anchors.values():  # a double click
            return
        self.anchors[ANCHORS[len(self.anchors)]] = x, y
        if len(self.anchors) == len(ANCHORS):
            outline, self.anchors = fit_outline(self.anchors), {}
            self._initial_points = None if outline is None else self._clip_to_film(outline)

    def move_point(self, name: str, x: float, y: float, *, group: Sequence[str] = ()) -> None:
        """Apply one step of a drag. Points stop at the film's edge.

        Args:
            name: The dragged landmark.
            x, y: Its new position in film pixels.
            group: Landmarks that move with it. Moving an outline's group places none of them.
        """
        points, rows = self.points, [NAMES.index(member) for member in group or [name]]
        assert points is not None and self._initial_points is not None
        moved = points[rows] + (x, y) - points[NAMES.index(name)]
        overshoot = self._clip_to_film(moved) - moved
        moved = self._clip_to_film(moved + overshoot[abs(overshoot).argmax(axis=0), [0, 1]])
        placed = {NAMES[row]: (a, b) for row, (a, b) in zip(rows, moved.tolist(), strict=True)}
        if self.is_refused and len(rows) > 1:
            self._initial_points[rows] = moved
            placed = {member: placed[member] for member in placed if member in self.user_points}
        self._set_user_points(self.user_points | placed)

    def accept_point(self, name: str) -> None:
        """Make the landmark `name` a user's point at its current position."""
        if (points := self.points) is not None:
            self.move_point(name, *points[NAMES.index(name)])

    def import_points(self) -> None:
        """Apply and save the first of `unapplied_corrections`, which replaces a stale entry."""
        stored = self.unapplied_corrections[0]
        self.commit_step(self.user_points | stored.points)
        self.save_points()
        if stored.stale_key not in ("", self.key):
            save_correction(stored.path, stored.stale_key, None)

    def delete_stale_correction(self) -> None:
        """Remove the first of `unapplied_corrections`, which must be stale, from its file."""
        stored = self.unapplied_corrections[0]
        save_correction(stored.path, stored.stale_key, None)
        self.saved.unapplied.remove(stored)

    def discard_changes(self) -> None:
        """Revert to the saved points."""
        self.commit_step(self.saved.points)

    def reset_points(self) -> None:
        """Revert to the model's points, or to no outline for a refused film."""
        if self.is_refused:
            self._initial_points, self.anchors = None, {}
        self.commit_step({})

    def commit_step(self, user_points: UserPoints | None = None) -> None:
        """End one undoable step and write the draft. `user_points` replaces the current points."""
        if user_points is not None:
            self._set_user_points(user_points)
        if self.user_points != self.history[-1]:
            self.history.append(self.user_points)
        changed_names = set(_diff_points(self.saved.points, self.user_points))
        replaced_names = self._drafted_names | changed_names
        points = {n: point for n, point in self._load_draft().items() if n not in replaced_names}
        points |= {n: point for n, point in self.entry.points.items() if n in changed_names}
        draft = self.entry.model_copy(update={"points": points}) if points else None
        self._draft_path.parent.mkdir(parents=True, exist_ok=True)
        save_correction(self._draft_path, self.key, draft)
        self._drafted_names = changed_names

    def undo_step(self) -> None:
        """Revert the last step, if there is one."""
        if len(self.history) > 1:
            self.history.pop()
            self.commit_step(self.history[-1])

    def save_points(self) -> None:
        """Write the corrections, merged with any that another window has saved meanwhile.

        Raises:
            InputError: If both windows moved one point, the shape is impossible, or writing fails.
        """
        previous_points, self.saved = self.saved.points, self._load_saved()
        local = _diff_points(previous_points, self.user_points)
        if external := _diff_points(previous_points, self.saved.points):
            self.commit_step(_apply_changes(self.saved.points, local))
            self.history = [self.user_points]
        if conflicts := [name for name in local if external.get(name, local[name]) != local[name]]:
            names = ", ".join(conflicts)
            raise InputError(f"Not saved: {names} was just saved elsewhere. Save again to replace.")
        if (
            self.user_points
            and (points := self.points) is not None
            and is_implausible_shape(points)
        ):
            raise InputError("Not saved: the points form an impossible shape.")
        self.saved.write(self.entry)
        self.saved = self._load_saved()
        self.commit_step()
