"""The further files that add landmarks or other details to a cohort's cases."""

from collections import defaultdict
from pathlib import Path

from cvmlib.clinic import corrections
from cvmlib.clinic.cases import Case
from cvmlib.clinic.exports import read_export
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.clinic.names import FileIndex, list_files, normalize_id, parse_path, remove_suffix
from cvmlib.clinic.options import CohortOptions
from cvmlib.clinic.roles import is_model_output
from cvmlib.clinic.sheets import TABLE_SUFFIXES, read_sheet
from cvmlib.clinic.tables import read_rows
from cvmlib.data.outputs import get_relative_path

EXPORT_SUFFIXES = (".json", ".xml")
#: Directories that hold a JSON file for each film, beside the table or the films' directory.
LABEL_DIRECTORIES = ("label", "labels", "landmarks")


def is_landmark_table(path: Path) -> bool:
    """Return whether a table is named as one that adds landmarks to another's cases."""
    return path.suffix.lower() in TABLE_SUFFIXES and path.name.lower().startswith("landmarks")


def match_films(case: Case, films: FileIndex) -> list[Path]:
    """Return the films that a further file's case may refer to."""
    uploaded = films.find_closest(case.upload_name) if case.upload_name else []
    return uploaded or films.find_closest(case.name)


def _get_stem(case: Case) -> str:
    return remove_suffix(parse_path(case.name).name)


def attach_cases(additions: list[Case], cases: list[Case], source: str, findings: Findings) -> None:
    """Merge each of `additions`, from the file `source`, into the case with its film or id."""
    by_film = {case.image: case for case in cases if case.image}
    films = FileIndex(by_film)
    by_id = defaultdict(list)
    for case in cases:
        ids = case.case_id, None if case.image else _get_stem(case)
        for key in set(map(normalize_id, filter(None, ids))):
            by_id[key].append(case)
    unmatched = []
    for addition in additions:
        with_film = [by_film[film] for film in match_films(addition, films)]
        with_id = by_id.get(normalize_id(_get_stem(addition)), [])
        is_id = addition.name == addition.case_id
        matches = (with_id or with_film) if is_id else (with_film or with_id)
        if len(matches) > 1:
            candidates = format_names(case.location for case in matches)
            findings.error(addition.location, f"{addition.name!r} could be any of {candidates}")
        elif matches:
            matches[0].update(addition, findings)
        else:
            unmatched.append(repr(addition.name))
    if unmatched:
        names = format_names(dict.fromkeys(unmatched))
        findings.warn(source, f"not used, as the cohort has no such case: {names}")


def unify_raters(additions: list[Case], earlier_raters: list[str], findings: Findings) -> None:
    """Count a further file's one rater as the cohort's one rater, so that the two must agree."""
    if len(earlier_raters) == 1 and len(findings.raters) == 2:
        new_rater, _ = findings.raters.popitem()
        for case in additions:
            if new_rater in case.stages:
                case.stages[earlier_raters[0]] = case.stages.pop(new_rater)


def _find_exports(root: Path, cases: list[Case]) -> list[Path]:
    """Return the JSON and XML files where landmarks may be kept."""
    film_directories = {case.image.parent for case in cases if case.image} - {root}
    parents = {root, *film_directories, *(directory.parent for directory in film_directories)}
    label_directories = {parent / name for parent in parents for name in LABEL_DIRECTORIES}
    directories = sorted({root} | film_directories | label_directories)
    paths = (path for directory in directories for path in list_files(directory, EXPORT_SUFFIXES))
    return [path for path in paths if path.name != corrections.FILE_NAME]


def _read_supplement(
    path: Path, root: Path, options: CohortOptions, findings: Findings
) -> list[Case]:
    if is_landmark_table(path):
        sheet = read_sheet(path, options, findings)
        if not is_model_output(sheet):
            return read_rows(sheet, options, findings)
        findings.warn(path.name, "not read, as its landmarks are model-labelled")
        return []
    cases = read_export(path, options, findings)
    if cases is None:
        findings.notes.append(f"{path.name}: not read, as it is no known export")
        return []
    for case in cases:
        if case.name == path.stem:  # named after its film, which may be beside it
            case.name = get_relative_path(path.with_suffix(""), root)
    return cases


def attach_landmark_files(
    root: Path, cases: list[Case], options: CohortOptions, findings: Findings
) -> None:
    """Add every export and landmark table that is kept with the cohort in `root` to its `cases`."""
    additions: list[Case] = []
    used = []
    paths = [*_find_exports(root, cases), *filter(is_landmark_table, list_files(root))]
    for path in [path for path in paths if path not in findings.files]:
        earlier_raters = list(findings.raters)
        with findings.catch_errors(get_relative_path(path, root)):
            if found := _read_supplement(path, root, options, findings):
                unify_raters(found, earlier_raters, findings)
                additions += found
                used.append(get_relative_path(path, root))
    if used:
        findings.notes.append(f"landmarks from {format_names(used, 3)}")
    attach_cases(additions, cases, "landmarks", findings)
