"""The user's changes to a profile's parameters: `-S cnndf.epochs=5`."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from cvmlib.errors import InputError
from cvmlib.study.params import Params, read_yaml
from cvmlib.study.run import Run

#: These follow from the command and the run's directory.
FIXED_KEYS = ("run.cohort", "run.name", "run.profile", "paths.", "studies.", "pages.")


def apply_settings(params: Params, settings: Iterable[str]) -> None:
    """Apply settings of the form KEY=VALUE to `params`, in place.

    Raises:
        InputError: If a key is unknown or fixed, or a value of `run` or `compute` is invalid.
    """
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or "." not in key:
            raise InputError(f"a setting must have the form cnndf.epochs=5, got {setting!r}")
        if key.startswith(FIXED_KEYS):
            raise InputError(f"{key} follows from the profile and --cohort, and cannot be set")
        node = params
        for part in key.split("."):
            if not isinstance(node, dict) or part not in node:
                known = ", ".join(map(str, node)) if isinstance(node, dict) else "none"
                raise InputError(f"{key}: there is no parameter {part!r}; there are: {known}")
            parent, node = node, node[part]
        parent[part] = text if key == "run.rater" else read_yaml(text)
    try:
        Run(**params["run"], **params["compute"])
    except ValidationError as error:
        problems = (f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise InputError("; ".join(problems)) from None


def list_differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Yield a line for each value that differs between two nested dicts, with its dotted key."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from list_differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield f"{key}: {old!r} -> {new!r}"
