"""A command's two output directories: a publishable one, and a private one beside it."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from cvmlib.clinic.check import print_lines
from cvmlib.clinic.inspection import Inspection
from cvmlib.clinic.layouts import get_cohort_root, make_absolute
from cvmlib.data.outputs import check_directory, require_outside_publishable, update_directory
from cvmlib.errors import InputError
from cvmlib.evaluation.files import encode_table
from cvmlib.validation.demographics import PAGE_NAME
from cvmlib.validation.key import build_key

KEY_NAME = "key.csv"
RESULT_NAMES = ("index.html", "predictions.csv", "metrics.json", "cases.csv")


def get_private_directory(public_directory: Path) -> Path:
    """Return the absolute path `DIR-private`, beside the publishable directory `DIR`."""
    public_directory = make_absolute(public_directory)
    return public_directory.with_name(f"{public_directory.name}-private")


def _require_separate(public: Path, private: Path) -> None:
    """Raise InputError if a private directory is, or would be, inside a publishable one."""
    require_outside_publishable(private)
    if private.resolve().is_relative_to(public.resolve()):
        raise InputError(f"{private} is private, and links inside the publishable {public}")
    if key_path := next(public.rglob(KEY_NAME), None):
        raise InputError(
            f"--out {public} may be published, but holds the private {key_path}: "
            "move that out, or choose another --out"
        )


def _require_writable(directory: Path) -> None:
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{directory} cannot be written, as {nearest} is no writable directory")


@dataclass(frozen=True)
class OutputDirectories:
    """The directories of one command.

    Attributes:
        public: The absolute path of `--out`.
        private: The directory beside it, for everything that identifies or describes a patient.
        inputs: The paths that earlier output must have been written for, to be replaced.
    """

    public: Path
    private: Path
    inputs: list[Path]

    @classmethod
    def check(
        cls,
        output_directory: Path,
        *,
        command: str,
        cohort: Path,
        model: Path | None = None,
        extra_names: Sequence[str] = (),
    ) -> Self:
        """Check that a command can write its output, before it does any work.

        Args:
            output_directory: The value of `--out`.
            command: "validate" or "adapt".
            cohort: The cohort's table or directory.
            model: The value of `--model`, if any.
            extra_names: Files that the command writes to `--out`, besides RESULT_NAMES.

        Returns:
            The two directories. Neither has been created.

        Raises:
            InputError: If a directory is not writable or holds another input's or modified
                output, or if the cohort or a key would be inside a publishable directory.
        """
        public, cohort = make_absolute(output_directory), make_absolute(cohort)
        if get_cohort_root(cohort).resolve().is_relative_to(public.resolve()):
            raise InputError(f"--out {public} holds the cohort: choose a new directory")
        private = get_private_directory(public)
        _require_separate(public, private)
        # The command counts as an input, so that a validation never replaces an adapted model.
        inputs = [cohort, public / command, *([model] if model else [])]
        public_names = [*RESULT_NAMES, *extra_names]
        for directory, names in ((public, public_names), (private, [KEY_NAME])):
            _require_writable(directory)
            check_directory(directory, inputs=inputs, names=names)
        return cls(public, private, inputs)

    def write(
        self,
        inspection: Inspection,
        cases: pd.DataFrame,
        *,
        public_files: Mapping[str, bytes],
        private_files: Mapping[str, bytes],
        summary: str,
    ) -> None:
        """Write both directories, and print the summary and the paths to open.

        Args:
            inspection: The cohort's inspection.
            cases: The staged cases, for the key.
            public_files: Contents by relative path, for the publishable directory.
            private_files: The same for the private directory, which also gets the key.
            summary: The finding, in a few lines.

        Raises:
            InputError: If the publishable directory holds one of the cohort's films.
        """
        public = self.public.resolve()
        for case in inspection.cases:
            if case.image and case.image.parent.resolve().is_relative_to(public):
                raise InputError(
                    f"--out {self.public} holds the cohort's film {case.image}: "
                    "choose a new directory"
                )
        key = encode_table(build_key(inspection, cases))
        private_files = {**private_files, KEY_NAME: key, ".gitignore": b"*\n"}
        update_directory(self.private, private_files, inputs=self.inputs)
        update_directory(self.public, public_files, inputs=self.inputs)

        lines = ["", *summary.splitlines(), ""]
        lines.append(f"The page, which is safe to publish: {self.public / 'index.html'}")
        if PAGE_NAME in private_files:
            lines.append(
                f"Results by age, sex and visit, to keep private: {self.private / PAGE_NAME}"
            )
        lines.append(f"Each film's result, to keep private: {self.private / KEY_NAME}")
        print_lines(lines, sys.stdout)
