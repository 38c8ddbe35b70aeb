"""The reader's page. The browser is never sent a film's name or its reference stage."""

import unicodedata
from collections import defaultdict
from typing import NamedTuple

import ipywidgets as widgets

from cvmlib.anatomy.stages import STAGES
from cvmlib.errors import InputError
from cvmlib.explore.reader_study import ReaderStudy, Round, list_study_names
from cvmlib.explore.tool import Fields, Tool, encode_data_url


class Question(NamedTuple):
    """One film, for one reader in one round."""

    study_name: str
    reader: str
    round_name: Round
    item_index: int


class ReaderPage(Tool):
    """A sign-in form, and then one film at a time. The browser measures the time on each.

    Attributes:
        question: The film on display; None at the sign-in form.
    """

    page_name = "reading"

    def __init__(self) -> None:
        start, confirm = self._sign_in, self._confirm_answer
        super().__init__(
            {"start": start, "register": start, "confirm": confirm, "pause": self._pause}
        )
        self.form = widgets.HTML()
        self.view.children = [self.notice, self.form, self.channel]
        self._seconds: defaultdict[Question, float] = defaultdict(float)
        self._sign_out()
        self.render()

    def render(self) -> None:
        """Redraw the film, or else the sign-in form."""
        if self.question:
            self.form.value = self.render_form("reading", *self._screen, STAGES)
            return
        studies = {name: name for name in list_study_names()}
        if len(studies) > 1:
            studies = {"": ""} | studies
        self.form.value = self.render_form("sign_in", studies, *self._login, self._is_unknown)

    def _sign_out(self) -> None:
        """Return to an empty sign-in form, so that the next person cannot answer as this one."""
        self.question: Question | None = None
        self._login, self._is_unknown = ("", ""), False
        self.screen_id += 1

    def _sign_in(self, fields: Fields) -> None:
        study_name = fields.get("study", "")
        name = " ".join(unicodedata.normalize("NFC", fields["reader"]).split())
        is_confirmed = fields["action"] == "register" and self._login == (study_name, name)
        self._login, self._is_unknown = (study_name, name), False
        if not study_name:
            raise InputError(
                "Choose your study." if "study" in fields else "There is no study yet."
            )
        if not name:
            raise InputError("Give your name or a code first.")
        study = ReaderStudy(study_name)
        reader = study.find_reader(name)
        if reader or is_confirmed:
            self._sign_out()
            self._show_next_film(study, reader or name)
            return
        self._is_unknown = True
        self.show_message(
            f"Nobody named “{name}” has read in the study “{study_name}”. If you have read "
            "before, check the study and your name. If not, start as a new reader."
        )

    def _show_next_film(self, study: ReaderStudy, reader: str) -> None:
        remaining = study.find_remaining_items(reader)
        if remaining is None:
            self.show_message("You have finished every round. Thank you.")
            return
        (round_name, indices), items = remaining, study.plan.items
        title = f"Film {len(items) - len(indices) + 1} of {len(items)}"
        notes = [f"Study: {study.name}. Reader: {reader}. Round: {round_name}."]
        if study.plan.synthetic:
            notes.append("These films are SYNTHETIC.")
        advised_item = items[indices[0]] if round_name == "helped" else None
        self._screen = title, notes, advised_item, encode_data_url(study.read_image(indices[0]))
        self.question = Question(study.name, reader, round_name, indices[0])

    def _close_question(self, fields: Fields) -> Question:
        question = self.question
        assert question, "screen_id admits this form only while a film is displayed"
        self._seconds[question] += float(fields["seconds"])
        self._sign_out()
        return question

    def _pause(self, fields: Fields) -> None:
        self._close_question(fields)
        self.show_message("Paused. Your answers are saved: give your name to continue.")

    def _confirm_answer(self, fields: Fields) -> None:
        question = self._close_question(fields)
        study_name, reader, round_name, index = question
        study = ReaderStudy(study_name)
        study.record_answer(reader, round_name, index, fields["stage"], self._seconds[question])
        if index == study.plan.get_order(reader, round_name)[-1]:
            self.show_message(f"The round “{round_name}” is finished and saved.")
        else:
            self._show_next_film(study, reader)
