"""The organiser's pages of a reader study: one to create it, and one for its results."""

from pathlib import Path
from typing import Any

import ipywidgets as widgets

from cvmlib.anatomy.stages import STAGES
from cvmlib.errors import InputError
from cvmlib.explore.analysis import analyse_answers
from cvmlib.explore.correction_paths import get_public_films_directory
from cvmlib.explore.path_picker import strip_quotes
from cvmlib.explore.reader_study import ReaderStudy, list_study_names
from cvmlib.explore.run_files import RunFiles
from cvmlib.explore.study_creation import create_study_from_cohort, create_study_from_run
from cvmlib.explore.tool import Fields, Tool
from cvmlib.study.run import Run, find_runs


def _is_usable(run: Run) -> bool:
    """Return whether `run` has films, their necks and six-stage predictions."""
    built_in = {"public": get_public_films_directory(), "phantom": run.directory}
    files = RunFiles(run)
    return built_in.get(run.cohort, Path(run.cohort)).exists() and any(
        files.read_necks(cohort)
        for rows in files.predictions.values()
        for cohort in rows["cohort"][rows["true"].isin(STAGES)].unique()
    )


class StudyForm(Tool):
    """A notebook tool that creates a reader study from a run, a table or a directory."""

    def __init__(self) -> None:
        super().__init__({"create": self._create_study})
        self._runs = {name: run for name, run in find_runs().items() if _is_usable(run)}
        self._fields: Fields = {}
        self.form = widgets.HTML()
        self.view.children = [self.form, self.notice, self.channel]
        self.render()

    def render(self) -> None:
        """Redraw the form with the values last submitted."""
        sources = {name: f"the run {name}" for name in self._runs} | {"": "a table or directory"}
        self.form.value = self.render_form("new_study", sources, self._fields)

    def _create_study(self, fields: Fields) -> None:
        self._fields = fields
        name, path = fields["name"].strip(), strip_quotes(fields["path"])
        if not (fields["run"] or path):
            raise InputError("Give the path of your table or directory.")
        options: dict[str, Any] = {
            key: int(float(fields[key])) for key in ("film_count", "seed", "washout_days")
        }
        if "repeats_alone" in fields:
            options["rounds"] = "alone", "alone again", "helped"
        self.show_message("Preparing the films.")
        if fields["run"]:
            plan = create_study_from_run(name, self._runs[fields["run"]], **options).plan
        else:
            heading = fields["stage_column"].strip()
            columns = {"stage": heading} if heading else None
            plan = create_study_from_cohort(name, path, columns=columns, **options).plan
        film_count = len(plan.items)
        cause = ", as there are no more patients" if film_count < options["film_count"] else ""
        self.show_message(f"Made {name} with {film_count} films{cause}. Help: {plan.source}.")


class StudyResults(Tool):
    """A study's analysis, on a page that no reader shares."""

    page_name = "results"

    def __init__(self) -> None:
        super().__init__({"study": self._select_study, "analyse": self._analyse_study})
        self._study_name = ""
        self.form, self.tables = widgets.HTML(), widgets.HTML()
        self.view.children = [self.form, self.notice, self.tables, self.channel]
        self.render()

    def render(self) -> None:
        """Redraw the choice of study."""
        studies = {name: name for name in list_study_names()}
        self.form.value = self.render_form("study_choice", studies, self._study_name)

    def _select_study(self, fields: Fields) -> None:
        self._study_name, self.tables.value = fields.get("study", ""), ""

    def _analyse_study(self, fields: Fields) -> None:
        self._select_study(fields)
        if not self._study_name:
            raise InputError("Make a study first.")
        study = ReaderStudy(self._study_name)
        analysis = analyse_answers(study.plan, study.read_answers())
        self.tables.value = analysis._repr_html_()
        directory = study.directory / "analysis"
        analysis.save_tables(directory)
        self.show_message(f"The tables are also in {directory}. Do not show this page to a reader.")
