"""A run's cache of finished tasks. It resumes a stopped run, and skips unchanged fits."""

import pickle
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cvmlib.data.outputs import replace_file
from cvmlib.training.keys import compute_key
from cvmlib.training.workers import Cost, run_task, run_tasks


def show_progress(total: int, label: str, unit: str) -> tqdm:
    """Open a progress bar on the process's own stream, which reaches the terminal and no page."""
    return tqdm(desc=label, total=total, unit=unit, file=sys.__stderr__)


@dataclass(frozen=True)
class Cache:
    """A directory with a file for each task: a CRC-32, then the pickled value and Cost."""

    directory: Path

    def __contains__(self, key: str) -> bool:
        """Whether the entry exists and is intact. A damaged one is computed again."""
        if not (self.directory / key).exists():
            return False
        contents = (self.directory / key).read_bytes()
        return len(contents) > 4 and contents[:4] == zlib.crc32(contents[4:]).to_bytes(4)

    def _write_entry(self, key: str, contents: bytes) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        replace_file(self.directory / key, zlib.crc32(contents).to_bytes(4) + contents)

    def load_entry(self, key: str) -> tuple[Any, Cost]:
        """Load a finished task's value and cost."""
        return pickle.loads((self.directory / key).read_bytes()[4:])

    def store_value(self, task: partial, value: Any) -> None:
        """Store a task's value that was computed in another way."""
        self._write_entry(*run_task(compute_key(task), partial(lambda: value)))

    def call_task(self, task: partial) -> Any:
        """Give a task's value, computing it in this process unless it is stored."""
        key = compute_key(task)
        if key not in self:
            self._write_entry(*run_task(key, task))
        return self.load_entry(key)[0]

    def finish_tasks(
        self, tasks: Sequence[partial], *, label: str, jobs: int = -1, scheduler: str | None = None
    ) -> list[str]:
        """Run in parallel the tasks that are not stored, and store each as it ends.

        Args:
            tasks: Equal tasks run once.
            label: For the progress bar.
            jobs, scheduler: See `run_tasks`.

        Returns:
            Each task's key, for `load_entry`.
        """
        keys = [compute_key(task) for task in tasks]
        pending = {key: task for key, task in zip(keys, tasks, strict=True) if key not in self}
        if pending:
            with show_progress(len(pending), label, "fit") as progress:
                for key, contents in run_tasks(pending, jobs=jobs, scheduler=scheduler):
                    self._write_entry(key, contents)
                    progress.update()
        return keys
