"""One film's saved corrections."""

from dataclasses import dataclass
from pathlib import Path

from cvmlib.clinic.corrections import (
    FILE_NAME,
    Correction,
    find_stale_corrections,
    load_corrections,
    save_correction,
)
from cvmlib.data.film import Film
from cvmlib.errors import InputError
from cvmlib.explore.correction_paths import (
    CorrectionPaths,
    get_private_directory,
    is_visible_to_git,
)

#: The points that a user placed, by landmark name, as (x, y) in film pixels.
type UserPoints = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class UnappliedCorrection:
    """Points that may be this film's and this rater's. Only the user can confirm that.

    Attributes:
        path: The corrections file.
        reason: Why they are not applied.
        points: The points, scaled to the film.
        stale_key: Their key in `path` if they no longer match the film; else empty.
    """

    path: Path
    reason: str
    points: UserPoints
    stale_key: str = ""


class FilmCorrections:
    """A snapshot of what the corrections files hold for one film.

    Args:
        paths: The film's corrections files.
        key: The SHA-256 of the film's file.
        film: The decoded film.
        film_path: Its path; None for an upload.

    Attributes:
        points: The saved points. Where files disagree, the first in order of precedence counts.
        is_consistent: Whether the files agree.
        target_paths: The files that `write` updates.
        unapplied: Corrections that no longer match the film, or that belong to no cohort.
        warnings: Files that cannot be read, or that disagree.

    Raises:
        InputError: If the cohort's own corrections file is damaged.
    """

    def __init__(
        self, paths: CorrectionPaths, key: str, film: Film, film_path: Path | None
    ) -> None:
        self.key, self._default_path = key, paths.default_path
        self.warnings: list[str] = []
        self.unapplied: list[UnappliedCorrection] = []

        def add_unapplied(path: Path, entry: Correction, reason: str, stale_key: str = "") -> None:
            points = entry.rescale(film.size).corrected()
            self.unapplied.append(UnappliedCorrection(path, reason, points, stale_key))

        files = {path: self._load_file(path) for path in paths.find_existing()}
        entries = {path: films[key] for path, films in files.items() if key in films}
        self.target_paths = list(entries) or [paths.default_path]
        self.points: UserPoints = {}
        self.is_consistent = True
        for path, entry in entries.items():
            if (entry.width, entry.height) not in (film.size, film.viewer_size):
                reason = f"placed on a {entry.width}x{entry.height} image; Save replaces them"
                add_unapplied(path, entry, reason, key)
                continue
            points = entry.rescale(film.size).corrected()
            self.points = points | self.points
            if conflicts := dict(points.items() - self.points.items()):
                self.is_consistent = False
                self.warnings.append(f"{path} has other positions for {', '.join(conflicts)}.")
        if film_path and not entries:
            stale = find_stale_corrections([film_path], first=paths.existing_default_path)
            for path, stale_key in stale.values():
                reason = "saved for a file of this name with other contents"
                add_unapplied(path, self._load_file(path)[stale_key], reason, stale_key)
        for file_name in (FILE_NAME, "unsaved.json"):
            path = (get_private_directory() / file_name).resolve()
            if path not in files and key in (films := self._load_file(path)):
                add_unapplied(path, films[key], "which belongs to no cohort")

    def _load_file(self, path: Path) -> dict[str, Correction]:
        try:
            return load_corrections(path)
        except InputError as error:
            if path == self._default_path:
                raise InputError(f"{path}: {error}") from None
            self.warnings.append(f"{path} is not read: {error}.")
            return {}

    def write(self, entry: Correction) -> None:
        """Save `entry` to `target_paths`, or remove the film if the user placed none of its points.

        Raises:
            InputError: If a file cannot be written, or a new one would be visible to git.
        """
        for path in self.target_paths:
            is_private = path.parent == get_private_directory().resolve()
            if not is_private and not path.exists() and is_visible_to_git(path):
                raise InputError(
                    f"Not saved: {path} may name patients, and git does not ignore it. "
                    f"Add {FILE_NAME} to .gitignore, and save again."
                )
            save_correction(path, self.key, entry if entry.corrected() else None)
