"""The file of landmarks that a user has corrected. docs/files.md describes its format."""

import glob
import itertools
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from cvmlib.anatomy.landmarks import NAMES, NAMES_19
from cvmlib.clinic.files import load_json
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.data.file_size import MAX_IMAGE_BYTES, check_file_size
from cvmlib.data.film import Size, rescale_points
from cvmlib.data.outputs import compute_checksum, compute_file_checksum, lock_file, replace_file
from cvmlib.errors import InputError

#: A cohort reads the files of this name beside its table, and in the directories above its films.
FILE_NAME = "corrections.json"
VERSION = 1


class StrictModel(BaseModel):
    """Unknown fields are refused: saving would otherwise drop them."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Point(StrictModel):
    """Pixels of the film as a viewer shows it, and who put the point there."""

    x: FiniteFloat
    y: FiniteFloat
    source: Literal["corrected-by-user", "model-labelled"]


class Correction(StrictModel):
    """One film's landmarks."""

    #: The file's name when it was corrected, for people to read. Matching does not use it.
    name: str
    width: PositiveInt
    height: PositiveInt
    points: dict[str, Point]

    @field_validator("points")
    @classmethod
    def _check_names(cls, points: dict[str, Point]) -> dict[str, Point]:
        if unknown := points.keys() - set(NAMES_19):
            raise ValueError(
                f"points must be keyed by landmark names such as C2p, got {min(unknown)!r}"
            )
        return points

    @classmethod
    def from_model(cls, name: str, shape: tuple[int, ...], points: np.ndarray) -> Self:
        """Create an entry in which every point is model-labelled.

        Args:
            name: The film's file name.
            shape: Its (rows, columns).
            points: (13 or 19, 2) as x and y in pixels. NaN points are left out.
        """
        model_points = {
            landmark: Point(x=x, y=y, source="model-labelled")
            for landmark, (x, y) in zip(NAMES_19, points.tolist(), strict=False)
            if np.isfinite([x, y]).all()
        }
        return cls(name=name, width=shape[1], height=shape[0], points=model_points)

    def moved(self, landmark: str, x: float, y: float) -> Self:
        """Return a copy in which the user has placed one point, in pixels.

        Raises:
            InputError: The point lies outside the film.
        """
        if not (-0.5 <= x <= self.width - 0.5 and -0.5 <= y <= self.height - 0.5):
            raise InputError(f"{landmark} would lie outside the film")
        points = self.points | {landmark: Point(x=x, y=y, source="corrected-by-user")}
        return type(self)(name=self.name, width=self.width, height=self.height, points=points)

    def rescale(self, size: Size) -> Self:
        """Return the entry for the same film on a grid of another (width, height)."""
        points = {}
        for name, point in self.points.items():
            x, y = rescale_points((point.x, point.y), (self.width, self.height), size)
            points[name] = Point(x=x, y=y, source=point.source)
        return type(self)(name=self.name, width=size[0], height=size[1], points=points)

    def corrected(self) -> dict[str, tuple[float, float]]:
        """Return the x and y of the points that the user placed, by landmark name."""
        return {
            name: (point.x, point.y)
            for name, point in self.points.items()
            if point.source == "corrected-by-user"
        }

    def array(self) -> np.ndarray:
        """Return all the points, (13, 2) or with any side midpoint (19, 2); NaN where unknown."""
        names = NAMES if self.points.keys() <= set(NAMES) else NAMES_19
        points = map(self.points.get, names)
        return np.array([(point.x, point.y) if point else (np.nan, np.nan) for point in points])


class CorrectionsFile(StrictModel):
    """The whole file."""

    format: Literal["cvmlib-corrections"]
    version: Literal[1]
    films: dict[Annotated[str, Field(pattern="^[0-9a-f]{64}$")], Correction]


def film_key(film: Path | bytes | memoryview) -> str:
    """Return a film's key in a corrections file: the SHA-256 of its file, whatever its name.

    Args:
        film: The file's path or contents.
    """
    return compute_file_checksum(film) if isinstance(film, Path) else compute_checksum(bytes(film))


def find_film_key(path: Path) -> str:
    """Return `film_key(path)`, or "" if the file is missing, unreadable or too large for a film."""
    try:
        check_file_size(path, MAX_IMAGE_BYTES)
        return film_key(path) if path.is_file() else ""
    except InputError, OSError:
        return ""


def load_corrections(path: Path) -> dict[str, Correction]:
    """Load a corrections file.

    Returns:
        The corrections by film key; none if the file does not exist.

    Raises:
        InputError: The file is unreadable, too large, damaged or of a later version.
    """
    if not path.exists():
        return {}
    match value := load_json(path):
        case {"version": int(version)} if version > VERSION:
            raise InputError(f"the corrections are of format {version}: update cvmlib to read them")
    try:
        return CorrectionsFile.model_validate(value).films
    except ValidationError as error:
        detail = error.errors()[0]
        location = "/".join(map(str, detail["loc"]))
        raise InputError(f"the corrections are damaged at '{location}': {detail['msg']}") from None


def save_correction(path: Path, key: str, correction: Correction | None) -> None:
    """Change one film's entry atomically, and keep all the others.

    Args:
        path: The corrections file. It is created if it is missing.
        key: The film's `film_key`.
        correction: The new entry; None removes it.

    Raises:
        InputError: The file cannot be understood or written. It is left as it was.
    """
    path = path.resolve()
    try:
        with lock_file(path):
            films = load_corrections(path)
            if correction is None:
                films.pop(key, None)
            else:
                films[key] = correction
            contents = CorrectionsFile(format="cvmlib-corrections", version=1, films=films)
            replace_file(path, json.dumps(contents.model_dump(), indent=1).encode())
    except OSError as error:
        raise InputError(f"the corrections could not be saved ({error.strerror})") from None


def find_corrections_files(root: Path, films: Iterable[Path]) -> list[Path]:
    """Return the corrections files of a cohort, in order of precedence.

    Args:
        root: The cohort's directory, whose file comes first.
        films: Its films. The files from their directories upwards follow.
    """
    directories = {film.parent for film in films}
    directories |= {directory.resolve() for directory in directories}
    ancestors = {parent for path in directories for parent in (path, *path.parents)} - {root}
    candidates = (directory / FILE_NAME for directory in (root, *sorted(ancestors, reverse=True)))
    files_by_target: dict[Path, Path] = {}
    for file in filter(os.path.isfile, candidates):
        files_by_target.setdefault(file.resolve(), file)
    return list(files_by_target.values())


def _merge(
    first: Correction | None, entry: Correction, location: str, findings: Findings
) -> Correction:
    """Add an entry's points to those of a file that takes precedence."""
    first = first or entry
    entry = entry.rescale((first.width, first.height))
    user_points = {name: first.points[name] for name in first.corrected()}
    merged = first.model_copy(update={"points": entry.points | user_points})
    if unused := sorted(dict(entry.corrected().items() - merged.corrected().items())):
        text = f"{format_names(unused)} of {entry.name!r} not used, as another file places them"
        findings.warn(location, f"{text}: check them in the editor, and save")
    return merged


def _warn_of_unmatched(
    entries: Mapping[str, Correction], keys: Collection[str], location: str, findings: Findings
) -> None:
    if names := [repr(entry.name) for key, entry in entries.items() if key not in keys]:
        findings.warn(location, f"not used, as no film matches: {format_names(names)}")


def load_cohort_corrections(
    root: Path, keys: Mapping[Path, str], findings: Findings
) -> dict[str, Correction]:
    """Load a cohort's corrections from the files that `find_corrections_files` lists.

    Args:
        root: The cohort's directory.
        keys: The key of each of its films.
        findings: Receives the damaged files, and the entries and points that are not used.

    Returns:
        The merged corrections by film key.
    """
    merged: dict[str, Correction] = {}
    film_keys = set(keys.values())
    for file in find_corrections_files(root, keys):
        is_inside = file.is_relative_to(root)
        location = str(file.relative_to(root) if is_inside else file)
        try:
            entries = load_corrections(file)
        except InputError as error:  # a file outside the cohort may be another program's
            (findings.error if is_inside else findings.warn)(location, str(error))
            continue
        if not is_inside:  # it may hold other cohorts' entries too
            stems = {film.stem for film, key in keys.items() if key not in entries}
            entries = {
                key: entry
                for key, entry in entries.items()
                if key in film_keys or Path(entry.name).stem in stems
            }
        _warn_of_unmatched(entries, film_keys, location, findings)
        for key in entries.keys() & film_keys:
            merged[key] = _merge(merged.get(key), entries[key], location, findings)
    return merged


def _load_by_film(
    films: Iterable[Path], findings: Findings, first: Path | None
) -> dict[Path, dict[Path, dict[str, Correction]]]:
    """Return, for each film that has any, the entries of each corrections file that applies."""

    @cache
    def load_entries(file: Path) -> dict[str, Correction]:
        check_file_size(file, name=str(file))
        try:
            return load_corrections(file)
        except InputError as error:
            if file == first or b"cvmlib-corrections" in file.read_bytes():
                raise InputError(f"{file}: {error}") from None
            findings.warn(str(file), "not read, as it holds no corrections of landmarks")
            return {}

    @cache
    def load_directory(directory: Path) -> dict[Path, dict[str, Correction]]:
        files = ([first] if first else []) + find_corrections_files(
            directory, [directory / FILE_NAME]
        )
        return {file: load_entries(file) for file in files if load_entries(file)}

    if first and not first.is_file():
        raise InputError(f"there is no corrections file {first}")
    directories = {film: Path(os.path.normpath(film.absolute().parent)) for film in films}
    return {film: files for film, path in directories.items() if (files := load_directory(path))}


def load_film_corrections(
    films: Iterable[Path],
    findings: Findings,
    *,
    first: Path | None = None,
    directories: Sequence[Path] = (),
) -> dict[Path, Correction]:
    """Load the corrections of films that are in no cohort, from each film's directory upwards.

    Args:
        films: The films' paths.
        findings: Receives another program's files, and the entries and points that are not used.
        first: A further corrections file, which takes precedence.
        directories: Those whose films are all among `films`. An entry under them that matches no
            film draws a warning.

    Returns:
        The merged correction of each film that has one.

    Raises:
        InputError: `first` is missing, or a corrections file is damaged or too large.
    """
    merged: dict[Path, Correction] = {}
    entries_by_file: dict[Path, dict[str, Correction]] = {}
    film_keys = set()
    for film, files in _load_by_film(films, findings, first).items():
        key = find_film_key(film)
        film_keys.add(key)
        entries_by_file |= files
        for file, entries in files.items():
            if key in entries:
                merged[film] = _merge(merged.get(film), entries[key], str(file), findings)
    for file, entries in entries_by_file.items():
        if any(file.resolve().is_relative_to(directory.resolve()) for directory in directories):
            _warn_of_unmatched(entries, film_keys, str(file), findings)
    return merged


def find_stale_corrections(
    films: Sequence[Path], *, first: Path | None = None
) -> dict[Path, tuple[Path, str]]:
    """Find the films that seem to have been saved again since a user corrected them.

    Such a film has no entry of its own. An entry with a user's points has its name, suffix aside,
    and matches no file: none of `films`, none beside the film, and none of that name under the
    corrections file's directory.

    Args:
        films, first: As for `load_film_corrections`.

    Returns:
        The corrections file and the key of each such film's entry.
    """
    get_key, get_stem = cache(find_film_key), cache(lambda name: Path(name).stem)

    @cache
    def has_film(file: Path, key: str, name: str) -> bool:
        namesakes = file.parent.rglob(glob.escape(Path(name).name))
        return key in map(get_key, itertools.chain(films, namesakes))

    stale: dict[Path, tuple[Path, str]] = {}
    for film, files in _load_by_film(films, Findings(), first).items():
        stem = film.stem
        namesake_entries = [
            (file, key, entry.name)
            for file, entries in files.items()
            for key, entry in entries.items()
            if get_stem(entry.name) == stem and entry.corrected()
        ]
        if not namesake_entries or any(get_key(film) in entries for entries in files.values()):
            continue
        for file, key, name in namesake_entries:
            if not has_film(file, key, name) and key not in map(get_key, film.parent.glob("*")):
                stale.setdefault(film, (file, key))
    return stale
