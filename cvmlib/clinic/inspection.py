"""Everything that can be known of a user's cohort before a study runs."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from cvmlib.clinic import corrections
from cvmlib.clinic.cases import Case, group_indices
from cvmlib.clinic.films import FilmSummary, Visitor, summarize_films
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.clinic.landmarks import resolve_landmarks
from cvmlib.clinic.layouts import get_cohort_root, list_cases, make_absolute
from cvmlib.clinic.tables import MISSING_FILM
from cvmlib.data.duplicates import group_copies, join_groups
from cvmlib.data.images import find_images
from cvmlib.data.outputs import get_relative_path

#: The most folds that a profile uses.
FOLD_COUNT = 5
NO_LABELS = (
    "no stages or landmarks were found: expected films in directories CS1 to CS6, or a table with "
    "the columns 'file' and 'stage' (rename its stage column, or give --column stage=HEADING)"
)


@dataclass
class Inspection:
    """A cohort's cases in the user's order, and sequences with an item for each case.

    Attributes:
        root: The directory that the cohort's paths are relative to.
        films: None where a case has no readable film.
        landmarks: (cases, 19, 2) in pixels, NaN where unknown.
        corrections_by_key: The corrections of the cohort's films, by film key.
        ids: Pseudonyms; empty for a case with neither a readable film nor landmarks.
        groups: Equal for the cases of one patient or one film.
    """

    root: Path
    findings: Findings
    cases: list[Case]
    films: list[FilmSummary | None]
    landmarks: np.ndarray
    corrections_by_key: Mapping[str, corrections.Correction]
    ids: list[str]
    groups: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def raters(self) -> list[str]:
        """The raters' names, with the reference first."""
        return list(self.findings.raters)

    @property
    def stages(self) -> list[int | None]:
        """The reference rater's stages."""
        reference = next(iter(self.findings.raters), "")
        return [case.stages.get(reference) for case in self.cases]

    @property
    def corrected(self) -> list[int]:
        """How many of each case's points a user corrected."""
        fixes = (self.corrections_by_key.get(film.key) if film else None for film in self.films)
        return [len(fix.corrected()) if fix else 0 for fix in fixes]


def _hash_landmarks(points: np.ndarray) -> str:
    text = str(points.round(3).tolist())
    return "" if np.isnan(points).all() else hashlib.sha256(text.encode()).hexdigest()


def _make_pseudonyms(films: list[FilmSummary | None], landmarks: np.ndarray) -> list[str]:
    """Derive ids from each case's pixels, or else its points. No name or number goes into them."""
    counts: Counter[str] = Counter()
    ids = []
    for film, points in zip(films, landmarks, strict=True):
        digest = film.digest if film else _hash_landmarks(points)
        name = f"case-{digest[:12]}"
        counts[name] += 1
        ids.append(digest and (name if counts[name] == 1 else f"{name}-{counts[name]}"))
    return ids


def _group_cases(inspection: Inspection) -> np.ndarray:
    """Join a patient's cases and the copies of a film or shape, and warn of the copies."""
    cases, stages, findings = inspection.cases, inspection.stages, inspection.findings
    copies: list[Hashable] = [_hash_landmarks(points) or None for points in inspection.landmarks]
    fingerprints = {index: film.fingerprint for index, film in enumerate(inspection.films) if film}
    if fingerprints:
        distinct = list(dict.fromkeys(fingerprints.values()))  # n exact copies would make n² pairs
        arrays = np.array([np.frombuffer(bytes.fromhex(text), np.int8) for text in distinct])
        copy_labels = dict(zip(distinct, group_copies(arrays).tolist(), strict=True))
        for index, text in fingerprints.items():
            copies[index] = copy_labels[text]
    for rows in group_indices(copies):
        kind = "films" if rows[0] in fingerprints else "landmarks"
        given = sorted({f"CS{stages[row]}" for row in rows if stages[row]})
        conflict = f" with conflicting stages ({format_names(given)})" if len(given) > 1 else ""
        message = f"duplicate {kind}{conflict}; all are kept, in one fold"
        findings.warn(format_names(cases[row].location for row in rows), message)
    patients, labels = [case.patient_key for case in cases], [case.case_id for case in cases]
    for rows in group_indices(labels):
        message = f"the id {labels[rows[0]]!r} is repeated, and is taken for one patient's"
        findings.warn(format_names(cases[row].location for row in rows), message)
    return join_groups(*(pd.Series(keys, dtype=object) for keys in (patients, labels, copies)))


def _check_cases(inspection: Inspection) -> None:
    """Report cases that no study can use, or that only some can."""
    findings, unstaged = inspection.findings, []
    for case, stage, points in zip(
        inspection.cases, inspection.stages, inspection.landmarks, strict=True
    ):
        has_landmarks = bool(case.annotations) or not np.isnan(points).all()
        if case.has_error:
            continue
        if not (case.image or has_landmarks):
            unnamed = "it has neither a film nor landmarks"
            findings.error(case.location, MISSING_FILM.format(case.name) if case.name else unnamed)
        elif not (case.stages or (has_landmarks and case.image)):
            findings.error(case.location, "it has no stage: give it one, or remove it")
        elif stage is None:
            unstaged.append(case.location)
    if unstaged:
        findings.warn(
            format_names(unstaged), "no stage from the reference rater, so not scored for stage"
        )


def _check_stage_counts(inspection: Inspection) -> None:
    """Warn of stages that are absent, or too rare to appear in every fold."""
    pairs = {pair for pair in zip(inspection.stages, inspection.groups, strict=True) if pair[0]}
    counts = Counter(stage for stage, _ in pairs)
    warn = inspection.findings.warn
    if pairs and (absent := [f"CS{stage}" for stage in range(1, 7) if not counts[stage]]):
        warn("stages", f"there is no case of {format_names(absent)}")
    if rare := [f"CS{stage} ({n})" for stage, n in sorted(counts.items()) if n < FOLD_COUNT]:
        warn(
            "stages",
            f"too few patients to appear in each of {FOLD_COUNT} folds: {format_names(rare)}",
        )


def _warn_of_unused_films(path: Path, films: list[Path], findings: Findings) -> None:
    """List the unused files that could hold a film, in the cohort's directory or a film's."""
    root = get_cohort_root(path)
    directories = {root if film.is_relative_to(root) else film.parent for film in films}
    found = find_images(sorted(directories | {path}), unread=True)
    used = {file.resolve() for file in (*films, *findings.files)}
    if unused := [get_relative_path(file, root) for file in found if file.resolve() not in used]:
        cause = "not listed, or in a format that is not read, and so not used"
        findings.warn("films", f"{len(unused)} {cause}: {format_names(unused, 100)}")


def inspect_cohort(
    path: str | Path,
    *,
    rater: str | None = None,
    columns: Mapping[str, str] | None = None,
    progress: bool = False,
    visit: Visitor | None = None,
    on_roles: Callable[[list[str]], None] | None = None,
) -> Inspection:
    """Read a cohort and all its films. Problems are listed in its findings, never raised.

    Args:
        path: A table, an export or a directory.
        rater: The reference rater; by default the first.
        columns: Headings by role, as in {"stage": "CVMI"}.
        progress: Whether to show a progress bar on a terminal.
        visit: Is given each film's pixels, unless the tables already have an error.
        on_roles: Is given the lines that say which column fills each role, before any film is read.
    """
    path, findings = make_absolute(path), Findings()
    cases = list_cases(path, rater, findings, columns)
    if on_roles:
        on_roles(findings.notes)
    is_valid = not findings.errors and all(case.stages or case.annotations for case in cases)
    images = [case.image for case in cases if case.image]
    summaries = summarize_films(images, progress=progress, visit=visit if is_valid else None)
    keys = {image: film.key for image, film in summaries.items() if not isinstance(film, str)}
    fixes = (
        corrections.load_cohort_corrections(get_cohort_root(path), keys, findings) if cases else {}
    )
    if not (fixes or any(case.stages or case.annotations or case.has_error for case in cases)):
        if not findings.errors:
            findings.error(path.name, NO_LABELS)
        for case in cases:
            case.has_error = True

    films, landmarks = [], np.empty((len(cases), 19, 2))
    for index, case in enumerate(cases):
        film = summaries[case.image] if case.image else None
        if isinstance(film, str):
            name = "" if case.name == case.location else f" {case.name!r}"
            findings.error(case.location, f"the film{name} is unreadable: {film}")
            film = None
        films.append(film)
        landmarks[index] = resolve_landmarks(
            case, film, fixes.get(film.key) if film else None, findings
        )

    ids = _make_pseudonyms(films, landmarks)
    inspection = Inspection(get_cohort_root(path), findings, cases, films, landmarks, fixes, ids)
    if cases:
        _warn_of_unused_films(path, images, findings)
        _check_cases(inspection)
        inspection.groups = _group_cases(inspection)
        _check_stage_counts(inspection)
    return inspection
