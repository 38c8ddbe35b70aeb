"""A train notebook's handle on its run."""

import pickle
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cvmlib.data.cohort import Cohort
from cvmlib.data.folds import select_held_out
from cvmlib.data.outputs import compute_file_checksum, replace_file
from cvmlib.errors import InputError
from cvmlib.evaluation.files import PREDICTION_COLUMNS, write_csv, write_json
from cvmlib.models.common.demographics import normalize_demographics
from cvmlib.regions.crops import CROP_SIDE
from cvmlib.regions.locator import Locator
from cvmlib.regions.necks import Necks
from cvmlib.study.cases import build_case_table, get_folds, write_cases
from cvmlib.study.necks import (
    build_crop_task,
    build_new_case,
    load_locator,
    locate_cohort,
    read_necks,
)
from cvmlib.study.params import format_yaml
from cvmlib.study.results import Results
from cvmlib.study.run import RECORD, Run
from cvmlib.study.sources import Sources, load_sources
from cvmlib.training.cache import Cache
from cvmlib.training.cross_validation import (
    TRAINING_ONLY,
    CrossValidation,
    Variant,
    split_scored_cases,
    tabulate_curves,
    tabulate_fit_sizes,
)
from cvmlib.training.fold import predict_classes
from cvmlib.training.landmark_errors import tabulate_landmark_errors
from cvmlib.training.saliency import save_saliency
from cvmlib.training.workers import Cost, summarize_costs


class NoFilmsError(InputError):
    """A study needs staged films, and the cohort has only landmarks. The pipeline skips it."""


class Study:
    """One study of a run: its cases, its cached fits, and the results that it keeps.

    Nothing is read until it is needed, and nothing is written until there is a result.

    Args:
        name: The study's name. Outside the pipeline its results are kept apart, as work by hand.
        run: A run's name, such as "public-quick", or its settings.

    Raises:
        InputError: If `name` cannot name a directory, or there is no such run.
    """

    def __init__(self, name: str, run: Run | Mapping[str, Any] | str = "public-quick") -> None:
        if not re.fullmatch(r"\w[\w -]*", name):
            raise InputError(f"name must be letters, digits, spaces, - and _, got {name!r}")
        self.name, self.run = name, Run.open(run)
        self.by_hand = not self.run.pipeline
        self.directory = self.run.get_results_directory(name, by_hand=self.by_hand)
        self.private_directory = self.run.get_private_directory(name, by_hand=self.by_hand)
        self.cache = Cache(self.run.cache)
        self._record: dict[str, Any] = {"variants": {"main": {}}, "tables": {}, "facts": {}}
        self._has_written = False
        self._costs: dict[str, Cost] = {}
        self._located: dict[str, Necks] = {}
        #: By cohort and variant: the first seed's cross-validation, and each seed's predictions.
        self._validations: dict[tuple[str, str], CrossValidation] = {}
        self._predictions: dict[tuple[str, str], list[pd.DataFrame]] = {}

    def read_parameters(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Read the run's parameters for this study, and keep them for `report.parameters`.

        Args:
            overrides: A notebook's `globals()`. Each one that is not None there takes that value.
        """
        parameters = self.run.read_parameters(self.name)
        for name in parameters:
            if overrides.get(name) is not None:
                parameters[name] = overrides[name]
        self._record["parameters"] = parameters
        return parameters

    # The cases

    @cached_property
    def sources(self) -> Sources:
        """The run's cohorts."""
        return load_sources(self.run)

    @cached_property
    def cases(self) -> pd.DataFrame:
        """The staged films: `stage`, `fold`, `landmarks`, `crop` and the user's own columns."""
        return self.load_cases("films", region=self.run.region, side=CROP_SIDE)

    @cached_property
    def films(self) -> pd.DataFrame | None:
        """The same without crops, for methods that read landmarks; None if there are none."""
        return self.load_cases("films") if self.sources.films else None

    @cached_property
    def shapes(self) -> pd.DataFrame | None:
        """The staged cases whose landmarks people placed, with or without a film."""
        return self.load_cases("shapes") if self.sources.shapes else None

    @cached_property
    def marked(self) -> pd.DataFrame | None:
        """The films whose landmarks people placed. No landmark model trains on those `held_out`."""
        return self.load_cases("marked") if self.sources.marked else None

    def get_cohort(self, part: str) -> Cohort:
        """Get the cohort of a part: "films", "shapes", "marked" or "crops".

        Raises:
            InputError: If the run has none; NoFilmsError for "films".
        """
        if part not in self.sources.parts:
            error = NoFilmsError if part == "films" else InputError
            raise error(f"this needs the staged {part}, and the cohort has none")
        return self.sources.parts[part]

    def _get_region_directories(self) -> tuple[Path, Path]:
        """Get the results and the private directory of the region study that this one reads."""
        by_hand = self.by_hand if self.name == "region" else self.run.is_only_by_hand("region")
        results = self.run.get_results_directory("region", by_hand=by_hand)
        return results, self.run.get_private_directory("region", by_hand=by_hand)

    def load_locator(self) -> Locator:
        """Load the locator that this run's region study saved, or else the shipped one."""
        return load_locator(self._get_region_directories()[1])

    def load_necks(self, part: str) -> Necks:
        """Load a part's necks from the region study. Where that has none, locate them now."""
        cohort = self.get_cohort(part)
        necks = read_necks(self._get_region_directories()[0] / "landmarks.csv", cohort)
        if necks is None and part not in self._located:
            self._located[part] = locate_cohort(cohort, self.load_locator(), self.cache)
        return necks or self._located[part]

    def load_cases(self, part: str, *, region: str = "locator", side: int = 0) -> pd.DataFrame:
        """Load a table of cases.

        Args:
            part: "films", "shapes", "marked" or "crops".
            region: Which detector frames each neck: "locator" or "acf".
            side: The side in pixels of each case's `crop`; 0 cuts none.

        Raises:
            InputError: If the run lacks the part, or the region study has not run the detector.
        """
        cohort = self.get_cohort(part)
        necks = None if part == "shapes" else self.load_necks(part)
        if necks and region == "acf" and not necks.get_found_mask(region).any():
            raise InputError("there are no ACF boxes yet: run the region study of this run first")
        cases = build_case_table(cohort, necks, region)
        if necks and side:
            cases["crop"] = list(self.cache.call_task(build_crop_task(cohort, necks, region, side)))
        cases["fold"] = get_folds(self.run, self.sources, part)
        if part == "marked":
            cases["held_out"] = select_held_out(cohort)
        return cases if cohort.extra is None else cases.join(cohort.extra, suffixes=("", " (own)"))

    # The variants

    def declare(self, *variants: str, title: str = "", **attributes: Any) -> None:
        """Declare variants that this profile may leave out. A report refuses any other absent one.

        Args:
            variants: Their ids, as in predictions.csv.
            title: What a reader calls the variant; its id by default.
            attributes: What a report selects it by, as in `scores.select(filters="none")`.
        """
        for variant in variants:
            declaration = self._record["variants"].setdefault(variant, {})
            declaration |= attributes | ({"title": title} if title else {})

    def choose[T](self, variants: Mapping[str, T], names: Collection[str]) -> dict[str, T]:
        """Declare all the `variants`, and give those that a profile `names`.

        Raises:
            InputError: If a name is not among the variants.
        """
        for name in names:
            if name not in variants:
                raise InputError(f"there is no variant {name!r}; there are: {', '.join(variants)}")
        self.declare(*variants)
        return {name: variants[name] for name in names}

    def best_shot(self, model: Any, **settings: Any) -> Variant:
        """Give an image classifier our common recipe: augmentation, class weights and more necks.

        Args:
            model: The classifier.
            settings: Further changes to it, such as its `epochs`.
        """
        settings = {"augmentation": "affine", "class_weight": "balanced"} | settings
        tables = [self.cases]
        if self.sources.crops:
            tables.append(self.load_cases("crops", side=CROP_SIDE).assign(fold=TRAINING_ONLY))
        return Variant(clone(model).set_params(**settings), cases=pd.concat(tables))

    def smaller(self, name: str, model: Any, shares: Collection[float]) -> dict[str, Variant]:
        """Declare and give the variants of a learning curve, with attributes `base` and `share`.

        Args:
            name: The id of the variant that trains on all the cases.
            model: Its estimator or Variant.
            shares: The fractions of the training cases.
        """
        variant, variants = model if isinstance(model, Variant) else Variant(model), {}
        title = self._record["variants"].get(name, {}).get("title", name)
        for share in shares:
            suffix = f", {share:.0%} of the films"
            self.declare(name + suffix, title=title + suffix, base=name, share=share)
            variants[name + suffix] = replace(variant, share=share)
        return variants

    # The fits

    def _finish_tasks(self, tasks: Sequence[partial]) -> list[str]:
        options = self.run.model_dump(include={"jobs", "scheduler"})
        return self.cache.finish_tasks(tasks, label=self.name, **options)

    def _load_value(self, key: str) -> Any:
        value, self._costs[key] = self.cache.load_entry(key)
        return value

    def compute_tasks(self, tasks: Sequence[partial]) -> list[Any]:
        """Give the values of fits that read no file: cached, and run in parallel or on Dask."""
        return [self._load_value(key) for key in self._finish_tasks(tasks)]

    def _plan_variant(
        self, name: str, model: Any, seeds: Sequence[int]
    ) -> dict[CrossValidation, dict[int, partial]]:
        variant = model if isinstance(model, Variant) else Variant(model)
        if not (hasattr(variant.model, "fit") or callable(variant.model)):
            raise InputError(f"variant {name!r} must be a scikit-learn estimator, got {model!r}")
        cases = self.cases if variant.cases is None else variant.cases
        if variant.folds and variant.folds != self.run.folds:
            cases = split_scored_cases(cases, folds=variant.folds, seed=self.run.seed)
        plans = {}
        for seed in seeds:
            validation = CrossValidation(name, cases, variant.scheme, seed)
            saliency = name == "main" and seed == self.run.seed
            plans[validation] = validation.plan_tasks(variant, self.cache, saliency=saliency)
        return plans

    def cross_validate(self, *variants: Mapping[str, Any], repeat: Collection[str] = ()) -> Results:
        """Fit each variant on every fold, and score each case out of fold.

        Args:
            variants: Estimators or Variants by id. Give one mapping for each cohort where an id
                occurs in several.
            repeat: The ids that are trained with each of the run's seeds, as `main` always is.

        Returns:
            The results of all the calls so far.

        Raises:
            InputError: If a variant is no estimator, an id occurs twice on one cohort, or no case
                is usable.
        """
        plans: dict[CrossValidation, dict[int, partial]] = {}
        for mapping in variants:
            for name, model in mapping.items():
                seeds = self.run.all_seeds if name in ("main", *repeat) else [self.run.seed]
                plans |= self._plan_variant(name, model, seeds)
        for (cohort, name, _), count in Counter((v.cohort, v.name, v.seed) for v in plans).items():
            if count > 1:
                raise InputError(f"variant {name!r} is given {count} times on cohort {cohort}")

        if plans and not any(plans.values()):
            raise InputError(f"{self.name} has no usable case: the locator may refuse every film")

        keys = iter(self._finish_tasks([task for plan in plans.values() for task in plan.values()]))
        for validation, tasks in plans.items():
            for fold in tasks:
                validation.keys[fold] = next(keys)
                validation.fits[fold] = replace(self._load_value(validation.keys[fold]), model=b"")
            key = validation.cohort, validation.name
            if validation.seed == self.run.seed:
                self._validations[key], self._predictions[key] = validation, []
            self._predictions[key].append(validation.tabulate_predictions())
        self.save("train/curves", tabulate_curves(self._validations.values()))
        self.save("train/fits", tabulate_fit_sizes(self._validations.values()))
        if any(validation.name == "main" for validation in plans):
            self._save_main()
        return self._save_predictions()

    def _get_validation(self, variant: str, cohort: str | None = None) -> CrossValidation:
        """Get a variant that was fitted here: on the staged films if there is a choice."""
        by_cohort = {key[0]: value for key, value in self._validations.items() if key[1] == variant}
        if not by_cohort or (cohort and cohort not in by_cohort):
            raise InputError(f"variant {variant!r} has not been fitted in this notebook")
        if cohort is None and self.sources.films and self.sources.films.name in by_cohort:
            cohort = self.sources.films.name
        return by_cohort[cohort or next(iter(by_cohort))]

    def models(self, variant: str = "main", cohort: str | None = None) -> list[Any]:
        """Load a variant's fitted model of each fold, with the first seed."""
        keys = self._get_validation(variant, cohort).keys.values()
        return [pickle.loads(self.cache.load_entry(key)[0].model) for key in keys]

    def out_of_fold(
        self,
        ask: Callable[[Any, pd.DataFrame], Any],
        variant: str = "main",
        cohort: str | None = None,
    ) -> pd.DataFrame:
        """Give the rows of `ask(model, cases)` by case, each from the model that never saw it."""
        tests = self._get_validation(variant, cohort).tests.values()
        pairs = zip(self.models(variant, cohort), tests, strict=True)
        return pd.concat(pd.DataFrame(ask(model, test), test.index) for model, test in pairs)

    def add(self, name: str, probabilities: pd.DataFrame, *, like: str, cohort: str) -> Results:
        """Score probabilities from `out_of_fold` as one more variant, in the folds of `like`."""
        validation = replace(self._get_validation(like, cohort), name=name)
        self._predictions[cohort, name] = [validation.tabulate_predictions(probabilities)]
        return self._save_predictions()

    def stage(
        self, film: str | Path, *, age: float | None = None, sex: str | None = None
    ) -> pd.Series:
        """Stage a new film with the saved `main` model: this Study's own, else the pipeline's.

        Args:
            film: Its path.
            age: In years, for a model that reads it.
            sex: Such as "F" or "female", likewise.

        Returns:
            The probability of each class, as the mean of the folds' models.

        Raises:
            InputError: If no model is saved, no neck is found, or `age` or `sex` is impossible.
        """
        age, sex = normalize_demographics(age, sex)
        by_hand = self.by_hand and bool(self._validations)
        scheme, models = Results(self.name, self.run, by_hand=by_hand).load_main_models()
        case = build_new_case(Path(film), self.run.region, self._get_region_directories()[1])
        case = case.assign(age=age, sex=sex)
        by_fold = [predict_classes(model, case, len(scheme.classes))[1][0] for model in models]
        return pd.Series(np.mean(by_fold, axis=0), scheme.classes, name=Path(film).name)

    # The results

    def save(self, name: str, table: pd.DataFrame) -> None:
        """Keep a table's columns as `<name>.csv`, for `report.load(name)`. It is published."""
        file = self.directory / f"{name}.csv"
        write_csv(table, file)
        self._record["tables"][name] = compute_file_checksum(file)[:16]
        self.note()

    def note(self, **facts: Any) -> None:
        """Keep numbers, text or small arrays, for `report.facts`. They are published."""
        self._record["facts"] |= facts
        provenance = {
            "data": self.sources.digest,
            "cohorts": {part: cohort.name for part, cohort in self.sources.parts.items()},
            "run": self.run.fit_settings,
            **summarize_costs(self._costs.values()),
        }
        write_json(provenance | self._record, self.directory / RECORD)
        if not self._has_written and (self.by_hand or self.name == "data"):
            write_cases(self.run, self.sources, self.directory, self.private_directory)
        if not self._has_written and self.by_hand:  # so that the run can be opened by its name
            settings = format_yaml(self.run.model_dump(exclude_defaults=True))
            replace_file(self.run.directory / "run.yaml", settings.encode())
        self._has_written = True

    def save_landmarks(
        self,
        cases: pd.DataFrame,
        points: Mapping[str, np.ndarray],
        repeats: Mapping[int, Mapping[str, np.ndarray]] | None = None,
    ) -> None:
        """Keep landmark errors, for `report.landmarks()`.

        Args:
            cases: Rows of `marked`.
            points: By variant, its landmarks (cases, 13 or 19, 2); NaN where it failed.
            repeats: The same for each further seed.
        """
        self.declare(*points)
        errors, self._record["unit"] = tabulate_landmark_errors(cases, points)
        self.save("landmark-errors", errors)
        if repeats:
            tables = [
                tabulate_landmark_errors(cases, repeats[s])[0].assign(seed=s) for s in repeats
            ]
            self.save("train/landmark-repeats", pd.concat(tables))

    def _save_main(self) -> None:
        main = self._get_validation("main")
        models = [self.cache.load_entry(key)[0].model for key in main.keys.values()]
        self.private_directory.mkdir(parents=True, exist_ok=True)
        replace_file(self.private_directory / "main.pkl", pickle.dumps((main.scheme, models)))
        self.note(saliency=save_saliency(main, self.private_directory / "saliency.npz"))

    def _save_predictions(self) -> Results:
        self.declare(*(name for _, name in self._predictions))
        tables = [rows for by_seed in self._predictions.values() for rows in by_seed]
        table = pd.concat(tables or [pd.DataFrame(columns=[*PREDICTION_COLUMNS, "seed"])])
        is_first = table["seed"] == self.run.seed
        self.save("predictions", table[is_first].drop(columns="seed"))
        self.save("repeats", table.loc[~is_first, [*table.columns.drop("seed"), "seed"]])
        return Results(self.name, self.run, models=self.models, by_hand=self.by_hand)
