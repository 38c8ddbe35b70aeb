"""A study's results, read from its tables, and their rank among the run's methods."""

import json
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cvmlib.anatomy.stages import Scheme
from cvmlib.errors import InputError
from cvmlib.evaluation.answers import HEADLINE, Answers
from cvmlib.evaluation.comparison import tabulate_differences, tabulate_metrics
from cvmlib.evaluation.files import PREDICTION_COLUMNS, read_csv
from cvmlib.evaluation.tables import expand_estimates
from cvmlib.study import plots
from cvmlib.study.cases import read_cases
from cvmlib.study.params import read_study_titles
from cvmlib.study.run import RECORD, Run

BY_HAND = " (by hand)"


class _LazyModels(Mapping[str, list[Any]]):
    """Fitted models by variant. They are large, so each variant's are loaded on access."""

    def __init__(self, names: Sequence[str], load: Callable[[str], list[Any]]) -> None:
        self.names, self.load = names, load

    def __getitem__(self, variant: str) -> list[Any]:
        if variant not in self.names:
            raise KeyError(variant)
        return self.load(variant)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Results:
    """A study's out-of-fold predictions by variant, on one cohort.

    Args:
        study: The study's name.
        run: A run's name or settings.
        cohort: A cohort's name or part, such as "shapes"; by default the staged films.
        models: Loads the fitted models of a variant and cohort.
        by_hand: Whether to read the work by hand, even where the pipeline has results of `study`.

    Attributes:
        record: The contents of train/record.json; empty if the study has no results.
        predictions, repeats: The rows of predictions.csv and repeats.csv, on every cohort.
    """

    def __init__(
        self,
        study: str,
        run: Run | Mapping[str, Any] | str,
        *,
        cohort: str | None = None,
        models: Callable[[str, str | None], list[Any]] | None = None,
        by_hand: bool = False,
    ) -> None:
        self.study, self.run, self._load_models = study, Run.open(run), models
        self.by_hand = by_hand or self.run.is_only_by_hand(study)
        self.directory = self.run.get_results_directory(study, by_hand=self.by_hand)
        self.private_directory = self.run.get_private_directory(study, by_hand=self.by_hand)
        file = self.directory / RECORD
        self.record: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else {}
        self.predictions = self.load("predictions", PREDICTION_COLUMNS)
        self.repeats = self.load("repeats", [*PREDICTION_COLUMNS, "seed"])
        names, scored = self.record.get("cohorts", {}), self.predictions["cohort"].tolist()
        if cohort is None and scored and names.get("films") not in scored:
            cohort = scored[0]
        self.cohort: str = names.get(cohort or "films", cohort)

    def load(self, name: str, columns: Sequence[str] = ()) -> pd.DataFrame:
        """Load a table that the study saved; only `columns`, and no rows, if it saved none."""
        file = self.directory / f"{name}.csv"
        if name in self.record.get("tables", ()) and file.exists():
            return read_csv(file)
        return pd.DataFrame(columns=list(columns))

    def on(self, cohort: str) -> Results:
        """Give the results on another cohort, by its name or its part, such as "shapes"."""
        options = {"models": self._load_models, "by_hand": self.by_hand}
        return Results(self.study, self.run, cohort=cohort, **options)  # type: ignore[arg-type]

    @cached_property
    def cases(self) -> pd.DataFrame:
        """The cohort's `group`, `fold`, `stage` and `device` by case, and perhaps `sex`."""
        owner = self.study if self.by_hand else "data"
        directory = self.run.get_results_directory(owner, by_hand=self.by_hand)
        private = self.run.get_private_directory(owner, by_hand=self.by_hand)
        return read_cases(directory, private if self.run.shows_demographics else None, self.cohort)

    @cached_property
    def answers(self) -> dict[str, Answers]:
        """Each variant's predictions on this cohort."""
        first = self.predictions[self.predictions["cohort"] == self.cohort]
        repeats = self.repeats[self.repeats["cohort"] == self.cohort]
        return {
            str(name): Answers.from_rows(
                rows, self.cases["group"], repeats[repeats["variant"] == name]
            )
            for name, rows in first.groupby("variant", sort=False)
        }

    @cached_property
    def leaderboard_titles(self) -> dict[str, str]:
        """The variants that go on the run's leaderboard, each with its title there."""
        methods = read_study_titles()
        titles = {"main": methods.get(self.study, self.study)}
        titles |= self.record.get("facts", {}).get("leaderboard", {})
        suffix = BY_HAND if self.by_hand and self.study in methods else ""
        return {variant: title + suffix for variant, title in titles.items()}

    def load_main_models(self) -> tuple[Scheme, list[Any]]:
        """Load the classes of `main`, and its model of each fold.

        Raises:
            InputError: If it was not fitted on this computer.
        """
        file = self.private_directory / "main.pkl"
        if not file.exists():
            raise InputError(f"no main model of {self.study} was fitted here in {self.run.name}")
        scheme, models = pickle.loads(file.read_bytes())
        return scheme, [pickle.loads(model) for model in models]

    @property
    def models(self) -> Mapping[str, list[Any]]:
        """By variant, the fitted model of each fold. Another notebook has only `main`."""
        load = self._load_models
        if load:
            return _LazyModels(list(self.answers), lambda variant: load(variant, self.cohort))
        return _LazyModels(["main"], lambda _: self.load_main_models()[1])

    def _get_answers(self, variant: str) -> Answers:
        if variant not in self.answers:
            raise InputError(f"there is no variant {variant!r}; there are: {list(self.answers)}")
        return self.answers[variant]

    def scores(self, metrics: Sequence[str] = HEADLINE) -> pd.DataFrame:
        """Give a row a variant: each metric's mean over the seeds, with its 95% interval's ends."""
        return expand_estimates(tabulate_metrics(self.answers, metrics)).rename_axis("variant")

    def compare(self, variant: str | None = None, metric: str = "kappa") -> pd.DataFrame:
        """Test the run's leaderboard, and this study's other variants, against one variant.

        Args:
            variant: By default `main`, or else the first.
            metric: The metric that is tested.

        Returns:
            A row a method, scored on the cases and in the classes that it shares with `variant`.
            `difference` is the row minus `variant`, and `p` is paired and Holm-corrected.
        """
        variant = variant or ("main" if "main" in self.answers else next(iter(self.answers), ""))
        reference, title = self._get_answers(variant), self.leaderboard_titles["main"]
        others = [study for study in list_results(self.run) if study.directory != self.directory]
        methods = collect_leaderboard(others, self.cohort, self.cases["stage"])
        methods |= {f"{title}: {name}": answers for name, answers in self.answers.items()}
        entries, pairs = {}, {}
        for name, answers in methods.items():
            scheme = min(reference.scheme, answers.scheme, key=lambda each: len(each.classes))
            entries[name] = answers.regroup(scheme).select_cases(reference.cases)
            if answers is not reference:
                pairs[name] = entries[name], reference.regroup(scheme)
        table = tabulate_metrics(entries, [metric])[["cases", metric]]
        table.insert(0, "classes", [len(answers.scheme.classes) for answers in entries.values()])
        table = expand_estimates(table).join(expand_estimates(tabulate_differences(pairs, metric)))
        return table.rename_axis("method").sort_values(["classes", metric], ascending=False)

    def plot_confusion(self, variant: str = "main", ax: Axes | None = None) -> Axes:
        """Draw a variant's confusion matrix on `ax`, or on a new figure."""
        return plots.plot_confusion(self._get_answers(variant), ax)

    def plot_roc(self, variant: str = "main", ax: Axes | None = None) -> Axes:
        """Draw a variant's one-against-rest ROC curves on `ax`, or on a new figure."""
        return plots.plot_roc(self._get_answers(variant), ax)

    def _repr_html_(self) -> str:
        return self.scores(HEADLINE[:2]).round(3).to_html()


def list_results(run: Run) -> list[Results]:
    """List the studies that have predictions: the pipeline's, then any work by hand."""
    return [
        Results(study, run, by_hand=by_hand)
        for by_hand in ([False] if run.pipeline else [False, True])
        for study in run.list_trained(by_hand=by_hand)
    ]


def collect_leaderboard(
    studies: Sequence[Results], cohort: str, stages: pd.Series
) -> dict[str, Answers]:
    """Collect each study's `main`, and the variants of its `study.note(leaderboard=...)`.

    Args:
        studies: From `list_results`.
        cohort: A cohort's name.
        stages: Its present stages by case. A variant that was scored against others is left out.

    Returns:
        Their predictions by title. No title replaces an earlier one.
    """
    leaderboard: dict[str, Answers] = {}
    for study in studies:
        scored = study.on(cohort).answers
        for variant, title in study.leaderboard_titles.items():
            answers = scored.get(variant)
            if answers is None or not answers.cases.isin(stages.dropna().index).all():
                continue
            if (answers.scheme.encode(stages[answers.cases]) == answers.true).all():
                leaderboard[title + BY_HAND if title in leaderboard else title] = answers
    return leaderboard
