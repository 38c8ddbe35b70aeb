"""The landmark editor: choose or upload a film, correct it, and export the results."""

import os
from collections import Counter
from pathlib import Path

import ipywidgets as widgets

from cvmlib.clinic.findings import Findings, format_names
from cvmlib.data.spreadsheet import encode_csv
from cvmlib.errors import InputError, escape_unprintable
from cvmlib.explore.collection import FilmCollection
from cvmlib.explore.correction_paths import get_public_films_directory
from cvmlib.explore.edit_session import EditSession
from cvmlib.explore.film_view import FilmView
from cvmlib.explore.path_picker import list_path_options, strip_quotes
from cvmlib.explore.progress import MARKS, Progress
from cvmlib.explore.tool import Fields, encode_data_url, render_part
from cvmlib.parallel import map_films
from cvmlib.staging.corrected import SavedCorrections
from cvmlib.staging.result import HEADER, Staging
from cvmlib.staging.stager import Stager, load_stager


class FilmEditor(FilmView):
    """A notebook tool that stages films one by one, with landmarks to drag.

    Args:
        source: A table, a directory or a film. By default the Aariz films, if they are present.
        stager: The model; by default the shipped one.

    Attributes:
        film: The path on display; None for an upload.
        marks: The marks of each film in the list.
    """

    def __init__(self, source: str | Path | None = None, *, stager: Stager | None = None) -> None:
        super().__init__()
        self.stager = stager or load_stager()
        self.actions |= {
            "open": lambda fields: self._open_source(fields["source"]),
            "browse": self._browse,
            "film": lambda fields: self._open_index(int(fields["film"] or self._film_index)),
            "previous": lambda _: self._step(-1),
            "next": lambda _: self._step(1),
            "done": self._finish_film,
            "not_done": lambda _: self._set_done(False),
            "find_refused": self._find_refused,
            "export": self._export,
        }
        self.toolbar = widgets.HTML()
        self.upload = widgets.FileUpload(description="Upload a film", layout={"flex": "none"})
        self.upload.observe(self._receive_upload, "value")
        # A fixed height, so that no message moves the image.
        message_row = widgets.HBox([self.upload, self.notice], layout={"height": "4.2em"})
        self.view.children = [self.toolbar, message_row, self.workspace, self.channel]
        if source is None and get_public_films_directory().is_dir():
            source = get_public_films_directory()
        self.run_action(lambda: self._open_source(str(source or "")))

    def render(self) -> None:
        """Redraw the forms, with each film's current marks."""
        super().render()
        try:
            self.marks = self.progress.load_marks()
        except (InputError, OSError) as error:
            self.marks = {film: [] for film in self.collection.films}
            self.show_message(str(error), is_error=True)
        root = os.path.commonpath([film.parent for film in self.marks] or [Path()])
        labels: dict[int | str, str] = {}
        if self.session and not self.film:
            labels[""] = "An uploaded film"
        for index, (film, marks) in enumerate(self.marks.items()):
            suffix = f" ({', '.join(marks)})" if marks else ""
            labels[index] = film.relative_to(root).as_posix() + suffix
        counts = Counter(mark for marks in self.marks.values() for mark in marks)
        tally = {"Films": len(self.marks)} | {mark: counts[mark] for mark in MARKS}
        selected = self._film_index if self.film else ""
        is_done = self.film and "done" in self.marks[self.film]
        source = self._source, list_path_options(self._source)
        self.toolbar.value = self.render_form("toolbar", *source, labels, selected, is_done, tally)

    def close_film(self) -> None:
        """Display no film."""
        super().close_film()
        self.film: Path | None = None

    def _open_source(self, source: str) -> None:
        self.close_film()
        self._source, self._film_index = strip_quotes(source), 0
        self.collection = FilmCollection()
        self.progress = Progress(self.collection)
        if not self._source:
            self.show_message("Browse to your table or directory and open it, or upload a film.")
            return
        self.collection = FilmCollection(self._source)
        self.progress = Progress(self.collection)
        marks = self.progress.load_marks()
        is_done = ["done" in film_marks for film_marks in marks.values()]
        self._open_index(0 if all(is_done) else is_done.index(False))
        if names := self.progress.find_unmatched_names():
            text = f"Corrections that match no film in their directory: {format_names(names)}."
            self.show_message(text, is_error=True)

    def _browse(self, fields: Fields) -> None:
        self._source = fields["browse"]
        if not Path(self._source).is_dir():  # a directory may be intermediate, and slow to search
            self._open_source(self._source)

    def _step(self, offset: int) -> None:
        self._open_index(self._film_index + offset if self.film else self._film_index)

    def _open_index(self, index: int) -> None:
        if not 0 <= index < len(self.collection.films):
            self.show_message(f"This is the {'first' if index < 0 else 'last'} film.")
            return
        self.close_film()
        film = self.collection.films[index]
        self.film, self._film_index = film, index
        try:
            self._start_session(film, film.name)
        finally:
            self.progress.set_mark("refused", {film: not self.session or self.session.is_refused})

    def _receive_upload(self, _: object) -> None:
        if self.upload.value:
            file, self.upload.value = self.upload.value[0], ()  # so that it can be uploaded again
            self.close_film()
            self.run_action(lambda: self._start_session(bytes(file["content"]), file["name"]))

    def _start_session(self, film: Path | bytes, name: str) -> None:
        session = EditSession(self.stager, film, escape_unprintable(name), self.collection)
        self.show_session(session)
        if session.user_points != session.saved.points:
            self.show_message("Your unsaved edits of this film are restored.")

    def _set_done(self, is_done: bool) -> None:
        if self.film:
            self.progress.set_mark("done", {self.film: is_done})

    def _finish_film(self, _: Fields) -> None:
        if self.session and self.session.has_unsaved_changes:
            self.apply_edit(EditSession.save_points)
        self._set_done(True)
        self._step(1)

    def _find_refused(self, _: Fields) -> None:
        self.render()  # unblocks the page, which would otherwise report a silent server
        films, refused = self.collection.films, {}
        for film, result in zip(films, map_films(self.stager.stage, films), strict=True):
            refused[film] = result.stage is None
            self.show_message(f"The model refuses {sum(refused.values())} of {len(refused)} films.")
        self.progress.set_mark("refused", refused)

    def _stage_saved(self, film: Path) -> Staging:
        path = self.collection.get_correction_paths(film).existing_default_path
        corrections = SavedCorrections.load([film], Findings(), first=path)
        return corrections.stage_file(self.stager, film)[0]

    def _export(self, _: Fields) -> None:
        session = self.session
        if session and session.has_unsaved_changes:
            raise InputError("Save or discard this film's changes first.")
        if session and any(stored.stale_key for stored in session.unapplied_corrections):
            raise InputError("Import or delete this film's stale correction first.")
        films = [film for film, marks in self.marks.items() if set(marks) - {"unsaved"}]
        rows = {result.file: result.to_row() for result in map_films(self._stage_saved, films)}
        downloads = {}
        if session:
            rows[session.result.file] = session.result.to_row()
            page = session.result.render_page(checksum=session.key, pixels=session.pixels)
            page_name = f"{Path(session.entry.name).stem}.html"
            downloads[page_name] = encode_data_url(page.encode(), "text/html")
        downloads["stages.csv"] = encode_data_url(encode_csv([HEADER, *rows.values()]), "text/csv")
        self.notice.value = render_part("downloads", downloads, len(rows))
