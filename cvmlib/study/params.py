"""params.yaml, which is the `full` profile, and the other profiles' changes to it."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from cvmlib.errors import InputError
from cvmlib.study import paths

Params = dict[str, Any]


def read_yaml(source: Path | str) -> Any:
    """Parse a file or a text as YAML 1.2, as DVC does: 1e-3 is a number.

    Raises:
        InputError: If it is not valid YAML.
    """
    try:
        return YAML(typ="safe").load(source)
    except YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None


def format_yaml(value: Any) -> str:
    """Format a value as YAML, keeping the order of keys."""
    writer, text = YAML(), io.StringIO()
    writer.width = 1000
    writer.representer.ignore_aliases = lambda _: True
    writer.dump(value, text)
    return text.getvalue()


def read_study_titles() -> dict[str, str]:
    """Read the title of each method that the pipeline compares, by its study's name."""
    studies = read_yaml(paths.DEFINITIONS / "params.yaml")["studies"]
    return {name: study["title"] for name, study in studies.items()}


def read_profile(profile: str) -> Params:
    """Read params.yaml, with the keys that profiles/<section>.yaml replaces for `profile`.

    Raises:
        InputError: If there is no such profile.
    """
    params = read_yaml(paths.DEFINITIONS / "params.yaml")
    changes = {file.stem: read_yaml(file) for file in paths.DEFINITIONS.glob("profiles/*.yaml")}
    profiles = sorted({"full"}.union(*changes.values()))
    if profile not in profiles:
        raise InputError(f"profile must be one of ({', '.join(profiles)}), got {profile!r}")
    for section, by_profile in changes.items():
        params[section] = (params.get(section) or {}) | (by_profile.get(profile) or {})
    params["run"]["profile"] = profile
    return params
