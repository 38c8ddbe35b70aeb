"""Running tasks on local processes or on a Dask cluster.

A task is a `functools.partial` that needs no more arguments.
"""

import gc
import platform
import sys
import time
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import joblib
from joblib.externals.loky import get_reusable_executor

#: The modules whose versions a page's footer gives.
REPORTED_MODULES = ("numpy", "sklearn", "torch", "tensorflow", "keras", "onnxruntime")
#: Each worker keeps its own context and activations in the GPU's memory.
MAX_GPU_WORKERS = 3


@dataclass(frozen=True)
class Cost:
    """How long a task took, on what hardware, and under which library versions."""

    seconds: float
    hardware: str
    versions: tuple[str, ...]


def get_loaded_versions() -> tuple[str, ...]:
    """Get the versions of Python and of the REPORTED_MODULES that this process has imported."""
    loaded = [name for name in REPORTED_MODULES if name in sys.modules]
    versions = (f"{name} {sys.modules[name].__version__}" for name in loaded)
    return f"Python {platform.python_version()}", *versions


def summarize_costs(costs: Collection[Cost]) -> dict[str, Any]:
    """Give a record's `fits`, `seconds` by hardware, and `versions`: this process's if no fit."""
    seconds: dict[str, float] = {}
    for cost in costs:
        seconds[cost.hardware] = seconds.get(cost.hardware, 0) + cost.seconds
    versions = [version for cost in costs for version in cost.versions] or get_loaded_versions()
    return {"fits": len(costs), "seconds": seconds, "versions": list(dict.fromkeys(versions))}


def run_task(key: str, task: partial) -> tuple[str, bytes]:
    """Run one task in this process.

    Returns:
        `key`, and the pickled pair of the task's value and its Cost.
    """
    start = time.perf_counter()
    value = task()
    gpu = find_gpu()
    hardware = f"{gpu} GPU" if gpu else f"{platform.machine()} CPU"
    cost = Cost(time.perf_counter() - start, hardware, get_loaded_versions())
    return key, cloudpickle.dumps((value, cost))


def find_gpu() -> str:
    """Name the GPU that a framework which this process has imported trains on; empty for none."""
    device, tensorflow = (
        sys.modules.get("cvmlib.models.common.device"),
        sys.modules.get("tensorflow"),
    )
    if device and device.get_device().type == "cuda":
        return device.torch.cuda.get_device_name()
    if tensorflow and (gpus := tensorflow.config.list_physical_devices("GPU")):
        return tensorflow.config.experimental.get_device_details(gpus[0]).get(
            "device_name", "unknown"
        )
    return ""


def count_workers(task_count: int, jobs: int) -> int:
    """Choose the number of local processes.

    Five folds take three rounds on two workers, with a core idle in the last. Three workers that
    share the two cores need two and a half. So a few tasks get more workers than there are cores.

    Args:
        task_count: The number of pending tasks.
        jobs: The number of processes; -1 chooses it, and is at most MAX_GPU_WORKERS on a GPU.
    """
    worker_count = joblib.effective_n_jobs(jobs)
    if jobs == -1 and find_gpu():
        worker_count = min(worker_count, MAX_GPU_WORKERS)
    elif jobs == -1 and task_count < 3 * worker_count:
        worker_count += task_count % worker_count
    return min(worker_count, task_count)


def run_tasks(
    tasks: Mapping[str, partial], *, jobs: int, scheduler: str | None
) -> Iterator[tuple[str, bytes]]:
    """Run tasks in parallel.

    Args:
        tasks: By key.
        jobs: See `count_workers`.
        scheduler: A Dask scheduler's address, to run there instead.

    Yields:
        The result of `run_task` for each task, as it ends.
    """
    with ExitStack() as stack:
        # A worker that has grown by loading a framework is replaced between tasks. Nothing is lost.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        if scheduler:
            from distributed import Client

            stack.enter_context(Client(scheduler))
            stack.enter_context(joblib.parallel_config("dask", n_jobs=-1))
        else:
            worker_count = count_workers(len(tasks), jobs)
            stack.enter_context(joblib.parallel_config("loky", n_jobs=worker_count))
        parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from parallel(joblib.delayed(run_task)(*item) for item in tasks.items())


def stop_workers() -> None:
    """End the local workers, which otherwise wait for more tasks and warn when they are killed."""
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    gc.collect()
