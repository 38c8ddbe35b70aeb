"""The necks behind each cell of a confusion matrix."""

from pathlib import Path

import ipywidgets as widgets
import numpy as np

from cvmlib.clinic.findings import format_names
from cvmlib.errors import InputError
from cvmlib.explore.gallery import CARD_SIZE, Card, Gallery
from cvmlib.explore.run_files import RunFiles
from cvmlib.explore.tool import Tool, render_part
from cvmlib.parallel import map_films
from cvmlib.study.results import list_results
from cvmlib.study.run import find_runs

PAGE_SIZE = 8


class ErrorBrowser(Tool):
    """A notebook tool that opens at the first run, on its first method's most frequent error.

    Attributes:
        gallery: The selected variant's predictions; None if the run cannot be read.
        cards: The cases on the current page.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "run": lambda fields: self._open_run(fields["run"]),
                "method": lambda fields: self._open_method(fields["method"]),
                "variant": lambda fields: self._open_variant(fields["variant"]),
                "overlay": lambda fields: self._selected.update(overlay=fields["overlay"]),
                "cell": lambda fields: self._open_cell(*fields["cell"].split("|")),
                "page": lambda fields: self._open_page(int(fields["page"])),
            }
        )
        unreadable: list[Path] = []
        self._runs = {name: run for name, run in find_runs(unreadable).items() if list_results(run)}
        self._menus: dict[str, dict[str, str]] = {}
        self._selected: dict[str, str] = {}
        self.gallery: Gallery | None = None
        self.cards: list[Card] = []
        self.form, self.images = widgets.HTML(), widgets.HTML()
        self.view.children = [self.form, self.notice, self.images, self.channel]
        if self._runs:
            self.run_action(lambda: self._open_run(next(iter(self._runs))))
        else:
            self.show_message("There is no run to browse yet: ./run.sh makes one.")
        if unreadable:
            self.show_message(f"Cannot parse {format_names(unreadable)}.", is_error=True)

    def render(self) -> None:
        """Redraw the menus, the confusion matrix and the cards."""
        page, self.images.value = None, ""
        if self.gallery:
            counts = self.gallery.compute_confusion_matrix()
            page = counts, self._cell, self._page_start, PAGE_SIZE, len(self._cases)
            heading = render_part("heading", "", self.gallery.notes)
            cards = render_part("cards", self.cards, self._selected["overlay"], CARD_SIZE)
            self.images.value = heading + cards
        self.form.value = self.render_form("error_matrix", self._menus, self._selected, page)

    def _open_run(self, name: str) -> None:
        self.gallery, self._selected = None, {"run": name}
        self._menus = {"run": {name: name for name in self._runs}}
        self._files = files = RunFiles(self._runs[name])
        if not files.predictions:
            raise InputError("No method has finished in this run yet.")
        self._menus["method"] = {method: files.titles[method] for method in files.predictions}
        self._open_method(next(iter(files.predictions)))

    def _open_method(self, method: str) -> None:
        rows = self._files.predictions[method]
        pairs = dict.fromkeys(zip(rows["variant"], rows["cohort"], strict=True))
        with_films = {name for name in set(rows["cohort"]) if self._files.read_necks(name)}
        order = sorted(pairs, key=lambda pair: (pair[0] != "main", pair[1] not in with_films))
        self._variants = {" on ".join(pair): pair for pair in order}
        self._selected["method"] = method
        self._menus["variant"] = {label: label for label in self._variants}
        self._open_variant(next(iter(self._variants)))

    def _open_variant(self, label: str) -> None:
        self.gallery = Gallery(self._files, self._selected["method"], *self._variants[label])
        overlays = ["Landmarks", "Film alone"]
        if self.gallery.saliency_maps:
            overlays.insert(0, "Grad-CAM")
        self._menus["overlay"] = {overlay: overlay for overlay in overlays}
        self._selected |= {"variant": label, "overlay": overlays[0]}
        counts = self.gallery.compute_confusion_matrix()
        errors = counts * (1 - np.eye(*counts.shape))
        self._open_cell(*(errors if errors.any(axis=None) else counts).stack().idxmax())

    def _open_cell(self, true: str, predicted: str) -> None:
        assert self.gallery
        self._cell, self._cases = (true, predicted), self.gallery.list_cases(true, predicted)
        self._open_page(0)

    def _open_page(self, start: int) -> None:
        assert self.gallery
        self._page_start, cases = start, self._cases[start : start + PAGE_SIZE]
        self.cards = list(map_films(self.gallery.create_card, cases))
