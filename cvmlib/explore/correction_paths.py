"""Which files hold a film's corrections. They belong to the directory tree that holds the film."""

import hashlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cvmlib.clinic.corrections import FILE_NAME, find_corrections_files
from cvmlib.study.paths import ROOT


def get_private_directory() -> Path:
    """Return the tools' own directory, which git ignores."""
    return ROOT / "runs" / "explore"


def get_public_films_directory() -> Path:
    """Return the directory that the Aariz films are fetched to."""
    return ROOT / "data" / "aariz"


def is_public_data(path: Path) -> bool:
    """Return whether `path` is in `data/`, which the shipped model was trained on."""
    return path.resolve().is_relative_to(get_public_films_directory().parent.resolve())


def is_visible_to_git(path: Path) -> bool:
    """Return whether a file at `path` is in a git work tree that does not ignore it."""
    path = path.resolve()
    command = ["git", "check-ignore", "--quiet", path.name]
    return subprocess.run(command, cwd=path.parent, capture_output=True).returncode == 1


@dataclass(frozen=True)
class CorrectionPaths:
    """The corrections files of one directory's films.

    Attributes:
        root: The cohort's directory, or the private directory for films in no cohort.
        film_directory: The films' directory; `root` for an upload.
    """

    root: Path
    film_directory: Path

    @property
    def default_path(self) -> Path:
        """The file that receives a film's first correction."""
        return (self.root / FILE_NAME).resolve()

    @property
    def existing_default_path(self) -> Path | None:
        """`default_path`, or None if that file does not exist yet."""
        return self.default_path if self.default_path.exists() else None

    @property
    def draft_path(self) -> Path:
        """The films' unsaved edits, in the corrections format. No command reads them."""
        # Two raters' tables in their own directories may list the same films.
        owner = self.film_directory if self.film_directory.is_relative_to(self.root) else self.root
        owner_key = hashlib.sha256(os.fsencode(owner.resolve())).hexdigest()
        return get_private_directory() / f"unsaved-{owner_key[:16]}.json"

    def find_existing(self) -> list[Path]:
        """Return the resolved files in `root` and above the films, in order of precedence."""
        return [
            path.resolve()
            for path in find_corrections_files(self.root, [self.film_directory / FILE_NAME])
        ]
