"""The one protocol for the files that cvmlib writes.

1. A file is written under a temporary name and then renamed, so it is never seen in part.
2. A hidden record beside an output lists the checksums of what was written, and by which command
   for which inputs. Only a file that still has such a checksum is replaced or removed.
3. The record is written first and lists the old and the new checksums, so it stays valid wherever
   the process is killed.
4. One process at a time writes an output.
"""

import hashlib
import itertools
import json
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cvmlib.data.file_size import check_file_size
from cvmlib.errors import InputError

#: The name of a directory's record, and the suffix of a single file's.
RECORD_NAME = ".cvmlib"
RECORD_VERSION = 2
#: Seconds between attempts to replace a file. Windows refuses while another program has it open.
RETRY_DELAYS = (0.02, 0.1, 0.3, 0.6, 1, 2)


def compute_checksum(contents: bytes) -> str:
    """Return the SHA-256 of `contents` in hexadecimal."""
    return hashlib.sha256(contents).hexdigest()


def compute_file_checksum(path: Path) -> str:
    """Return the SHA-256 of a file in hexadecimal, without loading the file into memory."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def get_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory` in POSIX form; absolute if it is on another drive."""
    try:
        return Path(os.path.relpath(path, directory)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


def _retry(operation: Callable[[], object], path: Path) -> None:
    """Run an operation on `path`, and repeat it through a passing sharing violation."""
    for delay in RETRY_DELAYS:
        with suppress(PermissionError):
            operation()
            return
        time.sleep(delay)
    raise InputError(f"{path} cannot be replaced: close any program that has it open")


def _replace_files(files: Mapping[Path, bytes], *, sync: bool) -> None:
    """Write all the temporary files before the first rename, so a full disk changes nothing."""
    with ExitStack() as cleanup:
        renames = []
        for link, contents in files.items():
            path = link.resolve()
            temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
            cleanup.callback(temporary_path.unlink, missing_ok=True)
            try:
                with temporary_path.open("wb") as stream:
                    with suppress(OSError):  # a new file, or a share that has no modes
                        shutil.copymode(path, temporary_path)
                    stream.write(contents)
                    stream.flush()
                    if sync:
                        os.fsync(stream)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(link)) from None
            renames.append((temporary_path, path))
        for temporary_path, path in renames:
            _retry(partial(temporary_path.replace, path), path)


def replace_file(path: Path, contents: bytes, *, sync: bool = True) -> None:
    """Write a file atomically: an interruption leaves the old contents or the new.

    Args:
        path: The file. A symbolic link is followed, and an existing file's mode is kept.
        contents: Its new contents.
        sync: Whether to wait for the disk, so that this holds through a power cut too.

    Raises:
        InputError: Another program keeps the file open.
        OSError: The file cannot be written.
    """
    _replace_files({path: contents}, sync=sync)


@contextmanager
def lock_file(path: Path, *, timeout: float = 10) -> Iterator[None]:
    """Hold the exclusive right to write a file or a directory's record.

    The lock is a marker file, so it needs no `flock`. A marker that a dead process on this computer
    left behind is reclaimed.

    Args:
        path: The file to lock. It need not exist.
        timeout: Seconds to wait for another holder.

    Raises:
        InputError: The lock is still held after `timeout`.
    """
    from filelock import SoftFileLock, Timeout  # slow to import, and many runs write nothing

    marker_path = path.with_name(f".{path.name.lstrip('.')}.writing")
    try:
        lock = SoftFileLock(marker_path).acquire(timeout=timeout)
    except Timeout:
        message = f"another run is writing in {path.parent}. If none is, delete {marker_path}"
        raise InputError(message) from None
    with lock:
        yield


def _hash_inputs(relative_paths: Iterable[str]) -> list[str]:
    """A record may be published, so it holds checksums of the input paths."""
    return sorted(compute_checksum(os.fsencode(path)) for path in relative_paths)


@dataclass
class _Record:
    command: str = ""
    inputs: list[str] = field(default_factory=list)
    checksums: dict[str, list[str]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    version: int = 1


def _load_record(path: Path) -> _Record:
    """Load a record of any version so far. A missing or damaged one lists no file."""
    try:
        check_file_size(path)
        record = _Record(**json.loads(path.read_bytes()))
    except FileNotFoundError, NotADirectoryError, TypeError, ValueError:
        return _Record()
    if record.version == 1 and record.command:  # a table's record held its input paths as text
        record.inputs = [] if record.command == "cvm stage" else _hash_inputs(record.inputs)
    return record


class Output:
    """The files under one record. Get it from `open_output` to write them.

    Attributes:
        directory: The directory of the record, to which file names are relative.
        recorded_names: The files that the record listed when it was opened.
        is_same_source: Whether that record was of the same command and inputs.
        checksums: The checksum of each file that is our own unchanged output.
        metadata: JSON values of the caller's, which are stored in the record.
    """

    def __init__(self, record_path: Path, command: str = "", inputs: Sequence[Path] = ()) -> None:
        self.directory, self._record_path = record_path.parent, record_path
        paths = [get_relative_path(path.resolve(), self.directory.resolve()) for path in inputs]
        self._source = command, _hash_inputs(paths)
        record = _load_record(record_path)
        self.recorded_names = list(record.checksums)
        self.is_same_source = (record.command, record.inputs) == self._source
        self.checksums: dict[str, str] = {}
        self._pending_checksums: dict[str, str] = {}
        self.metadata: dict[str, Any] = {}
        if self.is_same_source:
            self.metadata = record.metadata
            for name, recorded_checksums in record.checksums.items():
                if (current := self._compute_checksum(name)) in recorded_checksums:
                    self.checksums[name] = current

    def _compute_checksum(self, name: str) -> str:
        path = self.directory / name
        return compute_file_checksum(path) if path.is_file() else ""

    def is_replaceable(self, name: str) -> bool:
        """Return whether a file is missing, empty, or our own unchanged output."""
        path = self.directory / name
        if not os.path.lexists(path) or (path.is_file() and path.stat().st_size == 0):
            return True
        own_checksums = {self.checksums.get(name), self._pending_checksums.get(name)} - {None}
        return bool(own_checksums) and self._compute_checksum(name) in own_checksums

    def check(self, names: Iterable[str]) -> None:
        """Raise InputError, with the cause, unless each of the named files is replaceable."""
        for name in itertools.filterfalse(self.is_replaceable, names):
            if name not in self.recorded_names and name not in self.checksums:
                cause = "is in the way, and no record shows that cvmlib wrote it"
            elif name in self.checksums or self.is_same_source:
                cause = "has been changed since it was written"
            else:
                cause = "was written for another input, or by another command"
            raise InputError(f"{self.directory / name} {cause}: move it, or choose another name")

    def write(self, files: Mapping[str, bytes | None]) -> None:
        """Write and remove files as one change.

        Args:
            files: The contents by relative POSIX path. None removes the file.

        Raises:
            InputError: One of the files is not replaceable. Nothing has been changed.
        """
        self.check(files)
        new_files = {name: contents for name, contents in files.items() if contents is not None}
        self._pending_checksums = {name: compute_checksum(new_files[name]) for name in new_files}
        self.save_record()
        for name in files.keys() - new_files.keys():
            self._remove(name)
        for name in new_files:
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        _replace_files({self.directory / name: new_files[name] for name in new_files}, sync=False)
        self.checksums |= self._pending_checksums
        self._pending_checksums = {}

    def _remove(self, name: str) -> None:
        path = self.directory / name
        _retry(partial(path.unlink, missing_ok=True), path)
        self.checksums.pop(name, None)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # it is not empty
                (self.directory / parent).rmdir()

    def save_record(self) -> None:
        """Write the record, which also accepts the checksums of files about to be written."""
        checksums = {name: [value] for name, value in self.checksums.items()}
        for name, value in self._pending_checksums.items():
            checksums.setdefault(name, []).append(value)
        record = _Record(*self._source, checksums, self.metadata, RECORD_VERSION)
        replace_file(self._record_path, json.dumps(vars(record)).encode(), sync=False)


@contextmanager
def open_output(
    record_path: Path, *, command: str = "", inputs: Sequence[Path] = (), timeout: float = 0
) -> Iterator[Output]:
    """Lock an output, and load its record.

    Args:
        record_path: The record. Its directory is created.
        command: The command that writes the output.
        inputs: The paths that it is made from. Another command's or input's files are not replaced.
        timeout: Seconds to wait for another run that writes it.

    Raises:
        InputError: Another run is writing it.
    """
    record_path.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(record_path, timeout=timeout):
        yield Output(record_path, command, inputs)


def find_backup_path(path: Path) -> Path:
    """Return an unused path beside a file or directory: `a.earlier.csv`, `a.earlier-2.csv`, ..."""
    tags = itertools.chain(["earlier"], (f"earlier-{number}" for number in itertools.count(2)))
    candidates = (path.with_name(f"{path.stem}.{tag}{path.suffix}") for tag in tags)
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def require_outside_publishable(path: Path) -> None:
    """Raise InputError if a private file or directory would lie in one that is safe to publish.

    Those are the results of `cvm validate`, `cvm adapt` and `cvm benchmark score`, and a run's
    report. Their records list a page and a metrics file.
    """
    for directory in (path.resolve(), *path.resolve().parents):
        with suppress(OSError):
            names = _load_record(directory / RECORD_NAME).checksums
            if "index.html" in names and any(name.endswith("metrics.json") for name in names):
                raise InputError(
                    f"{path} is private, and would lie inside the publishable {directory}: "
                    "choose a path outside it"
                )


def check_directory(
    directory: Path, *, inputs: Sequence[Path] = (), names: Iterable[str] = ()
) -> None:
    """Check, before the work, that `update_directory` would find only our own unchanged files.

    Args:
        directory: The output directory. It need not exist.
        inputs: As for `open_output`.
        names: Further files that are to be written.

    Raises:
        InputError: A file was changed, is another input's, or is not ours.
    """
    if os.path.lexists(directory) and not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    output = Output(directory / RECORD_NAME, inputs=inputs)
    output.check([*output.recorded_names, *names])


def read_directory(directory: Path) -> dict[str, bytes]:
    """Return the contents of the files under a directory, as `update_directory` takes them."""
    paths = [path for path in sorted(directory.rglob("*")) if path.is_file()]
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in paths
        if path.name != RECORD_NAME
    }


def update_directory(
    directory: Path, files: Mapping[str, bytes], *, inputs: Sequence[Path] = ()
) -> None:
    """Make `files` the whole of our output in a directory.

    Our unchanged files that are not among them are removed, and other people's files stay. Since
    the work is done by now, a file that is in the way stops nothing: it moves to a backup directory
    beside this one.

    Args:
        directory: The output directory. It is created.
        files: The contents by relative POSIX path.
        inputs: As for `open_output`.

    Raises:
        InputError: Another run is writing the directory.
    """
    with open_output(directory / RECORD_NAME, inputs=inputs) as output:
        backup_directory = find_backup_path(directory.resolve())
        for name in itertools.filterfalse(output.is_replaceable, files):
            path = directory / name
            if path.is_file() and compute_file_checksum(path) == compute_checksum(files[name]):
                output.checksums[name] = compute_checksum(files[name])
            else:
                (backup_directory / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, backup_directory / name)
        if backup_directory.exists():
            print(f"Earlier files of {directory} are kept in {backup_directory}", file=sys.stderr)
        output.write({**dict.fromkeys(output.checksums), **files})
        output.save_record()
