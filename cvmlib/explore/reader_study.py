"""A reader study on disk: its plan, its images, and the answers so far."""

import csv
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import AwareDatetime, Field, ValidationError

from cvmlib.clinic.corrections import StrictModel
from cvmlib.data.outputs import lock_file, replace_file
from cvmlib.data.spreadsheet import encode_csv, unescape_cell
from cvmlib.errors import InputError
from cvmlib.explore.correction_paths import get_private_directory

Stage = Literal["CS1", "CS2", "CS3", "CS4", "CS5", "CS6"]
Round = Literal["alone", "alone again", "helped"]


class Item(StrictModel):
    """One film: its reference stage, and the model's stage and confidence, if it gave any."""

    case: str
    true: Stage
    advice: Stage | None = None
    confidence: float = Field(0, ge=0, le=1)


class Plan(StrictModel):
    """The contents of `plan.json`, fixed before the first answer. Each patient has one film."""

    format: Literal[1] = 1
    #: A description of the model that gives the advice.
    source: str
    synthetic: bool = False
    seed: int = 0
    rounds: tuple[Round, ...] = ("alone", "helped")
    #: The minimum interval between a reader's rounds, against recall of the films.
    washout_days: float = Field(default=14, ge=0)
    items: list[Item] = Field(min_length=1)

    def get_order(self, reader: str, round_name: Round) -> list[int]:
        """Return the indices of `items`, in a seeded order that differs by reader and round."""
        generator = random.Random(f"{self.seed}/{reader}/{round_name}")
        return sorted(range(len(self.items)), key=lambda _: generator.random())


class Answer(StrictModel):
    """A row of `answers.csv`."""

    reader: str = Field(min_length=1)
    round: Round
    case: str
    stage: Stage
    seconds: float = Field(ge=0, allow_inf_nan=False)
    at: AwareDatetime
    simulated: bool = False


def tabulate_answers(answers: list[Answer]) -> pd.DataFrame:
    """Return a table with a row for each answer, and a column for each field of Answer."""
    rows = [answer.model_dump() for answer in answers]
    return pd.DataFrame(rows, columns=list(Answer.model_fields))


def get_study_directory(name: str) -> Path:
    """Return the directory of the study `name`, or raise InputError if the name is invalid."""
    if not re.fullmatch(r"\w[\w -]{0,59}", name):
        raise InputError(
            f"the name must be 1 to 60 letters, digits, spaces or dashes, got {name!r}"
        )
    return get_private_directory() / "readers" / name


def list_study_names() -> list[str]:
    """Return the names of the existing studies, sorted."""
    plan_paths = get_private_directory().glob("readers/*/plan.json")
    return sorted(path.parent.name for path in plan_paths)


class ReaderStudy:
    """An existing study. Progress is read from the answers, so any kernel can resume a reader.

    Args:
        name: The study's name.

    Raises:
        InputError: If its plan cannot be read.
    """

    def __init__(self, name: str) -> None:
        self.name, self.directory = name, get_study_directory(name)
        self.answers_path, plan_path = self.directory / "answers.csv", self.directory / "plan.json"
        try:
            self.plan = Plan.model_validate_json(plan_path.read_bytes())
        except OSError, ValidationError:
            raise InputError(f"{plan_path} is missing, damaged or of a newer format") from None

    def read_image(self, item_index: int) -> bytes:
        """Return the PNG of `plan.items[item_index]`."""
        return (self.directory / f"{item_index}.png").read_bytes()

    def read_answers(self) -> list[Answer]:
        """Return every answer, in the order given.

        Raises:
            InputError: If a row is invalid, repeated, or not in the plan.
        """
        if not self.answers_path.exists():
            return []
        cases, rounds = {item.case for item in self.plan.items}, self.plan.rounds
        answers: dict[tuple[str, str, str], Answer] = {}
        with self.answers_path.open(encoding="utf-8-sig", newline="") as stream:
            rows = csv.DictReader(stream, restval="")
            try:
                for row in rows:
                    answer = Answer.model_validate(
                        {k: unescape_cell(str(v)) for k, v in row.items()}
                    )
                    key = answer.reader, answer.round, answer.case
                    if key in answers or answer.case not in cases or answer.round not in rounds:
                        raise ValueError
                    answers[key] = answer
            except ValueError:
                raise InputError(
                    f"{self.answers_path} is invalid at line {rows.line_num}: expected each answer "
                    f"once, as {','.join(Answer.model_fields)}. If it was edited or saved from a "
                    "spreadsheet, undo that and work on a copy"
                ) from None
        return list(answers.values())

    def find_reader(self, name: str) -> str | None:
        """Return the stored name that equals `name` in any letter case; None for a new reader."""
        readers = {answer.reader.casefold(): answer.reader for answer in self.read_answers()}
        return readers.get(name.casefold())

    def find_remaining_items(self, reader: str) -> tuple[Round, list[int]] | None:
        """Find where `reader` continues.

        Returns:
            The current round and its unanswered item indices, in order; None after the last round.

        Raises:
            InputError: During the washout period, with the time at which the next round opens.
        """
        answers = [answer for answer in self.read_answers() if answer.reader == reader]
        for round_name in self.plan.rounds:
            answered = {answer.case for answer in answers if answer.round == round_name}
            order = self.plan.get_order(reader, round_name)
            remaining = [index for index in order if self.plan.items[index].case not in answered]
            if not remaining:
                continue
            if answers and not answered and self.plan.washout_days:
                opening_time = answers[-1].at + timedelta(days=self.plan.washout_days)
                if datetime.now(UTC) < opening_time:
                    local_time = f"{opening_time.astimezone():%Y-%m-%d at %H:%M}"
                    raise InputError(f"Your next round opens on {local_time}.")
            return round_name, remaining
        return None

    def record_answer(
        self, reader: str, round_name: Round, item_index: int, stage: str, seconds: float
    ) -> None:
        """Add one answer to `answers.csv`, atomically.

        Args:
            reader, round_name, item_index: Who answered which film.
            stage: "CS1" to "CS6".
            seconds: How long the film was displayed.

        Raises:
            InputError: If that is not the reader's next film, or the file is invalid.
        """
        case, now = self.plan.items[item_index].case, datetime.now(UTC).replace(microsecond=0)
        fields = {"reader": reader, "round": round_name, "case": case, "stage": stage, "at": now}
        answer = Answer.model_validate(fields | {"seconds": round(seconds, 2)})
        with lock_file(self.answers_path):
            if self.find_reader(reader) not in (None, reader):
                raise InputError("That name was just taken in another window.")
            remaining = self.find_remaining_items(reader)
            if remaining is None or (remaining[0], remaining[1][0]) != (round_name, item_index):
                raise InputError("That film was already answered in another window.")
            rows = [row.model_dump(mode="json").values() for row in (*self.read_answers(), answer)]
            replace_file(self.answers_path, encode_csv([Answer.model_fields, *rows]))
