"""The studies' notebooks: running one with papermill, and the copy of it that a run publishes."""

import json
import os
import re
from pathlib import Path
from typing import Any

import nbformat

from cvmlib.errors import InputError
from cvmlib.study import paths
from cvmlib.study.run import BUILT_IN, PUBLISHED, Run

#: Such as the progress bar of a download. It means nothing without its kernel.
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
#: An absolute path, to the end of its line or quotation, since it may hold spaces.
ABSOLUTE_PATH = re.compile(r"(?<![^\s'\"(\[=])(?:~?/[^\s/]+/|[A-Z]:\\)[^\n'\"]*")
#: Of every notebook in the repository, so that opening and saving one changes no byte of it.
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
STOP_WORKERS = "from cvmlib.training.workers import stop_workers\n\nstop_workers()"


def execute_notebook(source: Path, study: str, run: Run, parameters: dict[str, Any]) -> Any:
    """Run a notebook. The executed copy in the run's directory is private: it names the cohort.

    Args:
        source: The notebook.
        study: Its study's name.
        run: Becomes its parameter `run`.
        parameters: Its other parameters.

    Returns:
        The notebook with its outputs; None if it needs films that the cohort lacks.

    Raises:
        InputError: If it has no such parameter, a cell fails, or its kernel dies.
    """
    import papermill
    from nbclient.exceptions import DeadKernelError

    known = [name for name in papermill.inspect_notebook(source) if name != "run"]
    for name in parameters:
        if name not in known:  # papermill only warns
            raise InputError(f"{study} has no parameter {name!r}; it has: {', '.join(known)}")
    copy = run.directory / "notebooks" / study / source.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    notebook = nbformat.read(source, 4)
    if source.stem == "train":
        notebook.cells.append(nbformat.v4.new_code_cell(STOP_WORKERS))
    try:
        return papermill.execute_notebook(
            notebook,
            os.path.relpath(copy),
            {"run": run.model_dump(), **parameters},
            cwd=copy.parent,
            progress_bar=False,
            shutdown_kernel="immediate",
            request_save_on_cell_execute=False,
            # What a library writes to the process's own streams goes to the terminal, not the page.
            extra_arguments=["--IPKernelApp.capture_fd_output=False", "--log-level=ERROR"],
        )
    except DeadKernelError:
        raise InputError("its process died. If memory ran out, lower compute.jobs.") from None
    except papermill.PapermillExecutionError as error:
        if error.ename == "NoFilmsError":
            return None
        if error.ename == "InputError":
            raise InputError(error.evalue) from None
        location = f"cell {error.exec_count} of {copy.relative_to(paths.ROOT)}"
        raise InputError(f"{error.ename}: {error.evalue}\nThe traceback is in {location}") from None


def reset_metadata_on_save(model: dict[str, Any], **_: Any) -> None:
    """As JupyterLab's `pre_save_hook`, drop the interpreter's version, which DVC would see."""
    is_notebook = model["type"] == "notebook" and model.get("content")
    if is_notebook and model["content"]["metadata"].get("kernelspec", {}).get("name") == "python3":
        model["content"]["metadata"]["language_info"] = METADATA["language_info"]


def make_publishable(executed: Any, run: Run) -> Any:
    """Copy an executed notebook without its logs, timings, paths, or the name of a user's cohort.

    Cells tagged `links` point into the repository, and are dropped. Those tagged `public`, `full`
    or `published` are true of such runs only.
    """
    text = nbformat.writes(executed)
    for path in (Path(run.cohort), paths.ROOT, Path.home()):
        if len(path.relative_to(path.anchor).parts) > 1:  # one bare word could be any word
            text = text.replace(json.dumps(str(path), ensure_ascii=False)[1:-1], "…")
    notebook = nbformat.reads(text, 4)
    notebook.metadata = METADATA
    dropped = {"links", "injected-parameters"}
    if run.cohort != "public":
        dropped.add("public")
    if run.name != PUBLISHED:
        dropped.add("published")
    if not run.is_complete:
        dropped.add("full")
    notebook.cells = [c for c in notebook.cells if dropped.isdisjoint(c.metadata.get("tags", []))]
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        cell.metadata = {"tags": tags} if tags else {}
        if "parameters" in tags:
            cell.source = f"run = {run.name if run.cohort in BUILT_IN else 'your-run'!r}"
        if cell.cell_type == "code":
            cell.outputs = [
                o for o in cell.outputs if "data" in o and WIDGET_MIME_TYPE not in o.data
            ]
        for output in cell.get("outputs", []):
            if "text/plain" in output.data:
                output.data["text/plain"] = ABSOLUTE_PATH.sub("…", output.data["text/plain"])
    return notebook
