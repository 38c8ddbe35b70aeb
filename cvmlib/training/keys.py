"""Cache keys. A key covers what a `train` stage of dvc.yaml depends on, for one task.

That is the task's arguments, the shared training code, the package of each of our classes and
functions in it, the weights that its estimators load, and the installed training libraries.
"""

import hashlib
import inspect
import json
import secrets
import sys
import sysconfig
from dataclasses import is_dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel
from sklearn.base import BaseEstimator

from cvmlib.data.outputs import compute_file_checksum

PACKAGE = Path(__file__).resolve().parents[1]
#: The libraries that can change a fit, pinned as in requirements.lock.
LIBRARIES = PACKAGE / "training/libraries.txt"
SHARED_CODE = ("anatomy", "training", "models/common", "regions/frames.py", "regions/crops.py")
#: By package: the code that it calls, beyond its own and SHARED_CODE.
CALLED_CODE = {
    "study": ("data", "clinic", "regions"),
    "regions": ("data",),
    "models/cvnet": ("data",),
    "models/acf": ("data",),
    "models/locator": ("data", "regions"),
    "models/shape_stager": ("staging",),
}


@cache  # once a process, as the modules themselves are imported
def hash_code(*paths: str) -> str:
    """Compute one digest of source files and packages, given by their paths in cvmlib."""
    files = []
    for path in paths:
        files += [PACKAGE / path] if path.endswith(".py") else sorted(PACKAGE.glob(f"{path}/*.py"))
    return hashlib.sha256("".join(map(compute_file_checksum, files)).encode()).hexdigest()


@cache
def get_library_versions() -> dict[str, str]:
    """Get the installed version of each library in LIBRARIES."""
    names = [line.partition("==")[0] for line in LIBRARIES.read_text(encoding="utf-8").split()]
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def _describe_module(name: str) -> str:
    file = Path(getattr(sys.modules[name], "__file__", None) or "").resolve()
    if file.is_relative_to(PACKAGE):
        package = file.parent.relative_to(PACKAGE).as_posix()
        return hash_code(package, *CALLED_CODE.get(package, ()))
    version = getattr(sys.modules[name.partition(".")[0]], "__version__", None)
    if version and file.is_relative_to(Path(sysconfig.get_path("platlib")).resolve()):
        return version
    raise TypeError(f"the dependencies of module {name} are unknown")


def _describe_value(value: Any) -> Any:
    """Convert a value to one that JSON can hold, or raise TypeError."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        return value.tolist()
    if isinstance(value, pd.DataFrame):
        return [value.index, *value.items()]
    if isinstance(value, Path):
        # A rename or a rewrite can keep the size and mtime, but not the inode and ctime too.
        status = value.stat()
        return [str(value), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, complex) or value is pd.NA:
        return repr(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__self__, value.__name__]
    if (inspect.isfunction(value) or inspect.isclass(value)) and "<" not in value.__qualname__:
        return [value.__module__, value.__qualname__, _describe_module(value.__module__)]
    if is_dataclass(value) or isinstance(value, BaseEstimator | BaseModel):
        weight_files: list[Path] = getattr(value, "get_weight_files", list)()
        return [type(value), vars(value), [compute_file_checksum(file) for file in weight_files]]
    raise TypeError(f"a value of {type(value)} cannot be described")


def compute_key(value: Any) -> str:
    """Compute the cache key of a task, or of any other value.

    Returns:
        32 hexadecimal digits. They are random if the value holds something that cannot be
        described, such as a class from a notebook, so that it is never taken from the cache.
    """
    described = [value, hash_code(*SHARED_CODE), get_library_versions()]
    try:
        text = json.dumps(described, sort_keys=True, default=_describe_value)
    except TypeError, ValueError:
        return secrets.token_hex(16)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
