"""The variants of one study on one cohort: their names, their paired tests, and claims on them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import pandas as pd

from cvmlib.errors import InputError
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.bootstrap import Estimate, compute_min_p
from cvmlib.evaluation.claims import Claim
from cvmlib.evaluation.comparison import tabulate_differences
from cvmlib.evaluation.landmarks import LandmarkErrors
from cvmlib.evaluation.units import Metric, format_p
from cvmlib.reporting import show
from cvmlib.reporting.formatting import format_cohort


@dataclass(eq=False, kw_only=True)
class VariantSet[Entry: (Answers, LandmarkErrors)]:
    """Variants by id. One that is declared but was not run is left out; any other id is an error.

    Attributes:
        cohort: The cohort's name; None if the run has no such cohort.
        cases: Its `group`, `stage`, `device` and perhaps `sex`, by case.
        entries: The results of each variant that was run.
        declared: By id, the `title` and other attributes from `Study.declare`.
        part: Which of the cohort's cases or classes these are, if not all.
    """

    cohort: str | None
    cases: pd.DataFrame
    entries: dict[str, Entry]
    declared: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    part: str = ""

    #: The metrics of the paired tests. The first is also that of a claim that names none.
    TESTED_METRICS: ClassVar[tuple[str, ...]]
    TEST_METHOD: ClassVar[str]
    #: By the kind of claim, the metrics that are shown beside its own.
    SECONDARY_METRICS: ClassVar[dict[str, tuple[str, ...]]] = {}

    def describe_metric(self, metric: str) -> Metric:
        """Give a metric's label and unit."""
        raise NotImplementedError

    def __contains__(self, variant: str) -> bool:
        if variant not in self.entries and variant not in self.declared:
            known = "; ".join({**self.entries, **self.declared})
            raise InputError(f"there is no variant {variant!r}; there are: {known}")
        return variant in self.entries

    def get_title(self, variant: str) -> str:
        """Get a variant's declared title, or else its id."""
        return self.declared.get(variant, {}).get("title", variant)

    def select(self, **attributes: Any) -> list[str]:
        """Select the ids that were declared with these attributes, whether or not they were run."""
        return [name for name, have in self.declared.items() if attributes.items() <= have.items()]

    def select_first_seed(self) -> Self:
        """Give the same variants without their further seeds."""
        entries = {name: replace(entry, repeats=()) for name, entry in self.entries.items()}
        return replace(self, entries=entries)

    def estimate(self, variant: str, metric: str) -> Estimate:
        """Estimate a variant's metric, as the mean of its seeds."""
        return self.entries[variant].estimate(metric)

    @property
    def label(self) -> str:
        """The cohort and its part, as the result files name them."""
        synthetic = "synthetic" if (self.cohort or "").startswith("phantom") else ""
        return ", ".join(filter(None, [self.cohort, synthetic, self.part]))

    def format_caption(self, text: str, variants: Collection[str]) -> str:
        """Append the cohort, and the number of cases that these variants score, to a caption."""
        counts = sorted({len(self.entries[name]) for name in variants})
        count = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        return f"{text} {format_cohort(self.label)}; n = {count}."

    def _format_file_name(self, kind: str, *words: str) -> str:
        return " ".join([kind, self.label, *words])

    def _explain_absence(self, variants: Iterable[str]) -> str:
        """Say why any of these variants has no results; empty if all have."""
        missing = dict.fromkeys(self.get_title(name) for name in variants if name not in self)
        if self.cohort is None:
            return "This run has no cohort of the kind that this needs."
        return f"Not run in this profile: {'; '.join(missing)}." if missing else ""

    def _get_entries(self, variants: Iterable[str]) -> dict[str, Entry]:
        """Get those of the variants that were run, `main` by default, and show which were not."""
        names = list(variants) or ["main"]
        if absence := self._explain_absence(names):
            show.absent(absence)
        return {name: self.entries[name] for name in names if name in self}

    def paired(self, pairs: Sequence[tuple[str, str]], name: str = "") -> None:
        """Show each pair's differences, with p-values that are corrected down each column.

        Args:
            pairs: Variant ids. A pair with a variant that was not run is left out.
            name: Names the table's files.
        """
        pairs = [pair for pair in pairs if not self._explain_absence(pair)]
        if not pairs:
            show.absent("This run has no pair to test here.")
            return
        entries = {
            " against ".join(map(self.get_title, pair)): (
                self.entries[pair[0]],
                self.entries[pair[1]],
            )
            for pair in pairs
        }
        table = pd.DataFrame(index=pd.Index(entries, name="First against second"))
        table["Seeds"] = [
            f"{1 + len(a.repeats)}, {1 + len(b.repeats)}" for a, b in entries.values()
        ]
        formats: dict[str, Any] = {}
        for metric in self.TESTED_METRICS:
            description = self.describe_metric(metric)
            headings = [description.label, f"p ({description.label})"]
            table[headings] = tabulate_differences(entries, metric)
            formats |= {headings[0]: description.format_difference, headings[1]: format_p}
        text = (
            f"Paired differences, first minus second, with 95% intervals. {self.TEST_METHOD} "
            "Each column of p-values has Holm's correction, after which the smallest that the "
            f"bootstrap can give is {compute_min_p(len(pairs)):.3f}."
        )
        caption = self.format_caption(text, {variant for pair in pairs for variant in pair})
        show.table(table, self._format_file_name("paired", name), caption, formats=formats)

    def _measure_claim(
        self,
        text: str,
        kind: Literal["level", "difference", "similar"],
        paper: float | str | None,
        metric: str | None,
        variants: tuple[str, ...],
    ) -> Claim:
        metric = metric or self.TESTED_METRICS[0]
        claim = Claim(text, kind, paper, self.describe_metric(metric), variants=variants)
        if absence := self._explain_absence(variants):
            return replace(claim, reason=absence, was_run=self.cohort is None)
        entries = [self.entries[name] for name in variants]
        others = [name for name in self.SECONDARY_METRICS.get(kind, ()) if name != metric]
        if kind == "level":
            estimate, case_count = entries[0].estimate(metric), entries[0].count_cases(metric)
            p = estimate.compute_p(float(paper or 0))
            secondary = [entries[0].estimate(name) for name in others]
        else:
            difference = entries[0].compare(entries[1], metric)
            estimate, p, case_count = difference.estimate, difference.p, difference.case_count
            secondary = [entries[0].compare(entries[1], name).estimate for name in others]
        unanswered = [entry.unanswered_count for entry in entries]
        return replace(
            claim,
            estimate=estimate,
            p=p,
            case_count=case_count,
            cohort=self.label,
            reason=f"Unanswered: {' and '.join(map(str, unanswered))}." if any(unanswered) else "",
            seeds=tuple(1 + len(entry.repeats) for entry in entries),
            secondary=tuple(zip(map(self.describe_metric, others), secondary, strict=True)),
        )

    def level(
        self, text: str, paper: float, variant: str = "main", *, metric: str | None = None
    ) -> Claim:
        """Measure the claim that a variant reaches the `paper`'s figure. Shares are fractions."""
        return self._measure_claim(text, "level", paper, metric, (variant,))

    def difference(
        self,
        text: str,
        better: str,
        worse: str,
        *,
        paper: float | str | None = None,
        metric: str | None = None,
    ) -> Claim:
        """Measure the claim that one variant beats another. `paper` is better minus worse."""
        return self._measure_claim(text, "difference", paper, metric, (better, worse))

    def similar(
        self,
        text: str,
        first: str,
        second: str,
        *,
        paper: float | str | None = None,
        metric: str | None = None,
    ) -> Claim:
        """Measure the claim that two variants do equally well."""
        return self._measure_claim(text, "similar", paper, metric, (first, second))
