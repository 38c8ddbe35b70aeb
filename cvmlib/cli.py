"""The `cvm` command: argument parsing only. Each command imports what it needs when it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from cvmlib.errors import InputError, escape_unprintable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Csv = Annotated[
    str | None, typer.Option(metavar="FILE", help="Write the table here; - is standard output.")
]
Model = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A model directory, such as `cvm adapt` writes.")
]
NoCorrections = Annotated[
    bool, typer.Option("--no-corrections", help="Use the model's own landmarks only.")
]
Cohort = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE_OR_DIRECTORY",
        help="A CSV, TSV, XLSX, XLS or ODS table, an export, or a directory.",
    ),
]
Rater = Annotated[
    str | None, typer.Option(metavar="NAME", help="The reference rater; the first by default.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=HEADING", help="Say which column holds what, as in stage=CVMI. Repeatable."
    ),
]
Out = Annotated[
    Path,
    typer.Option(metavar="DIR", help="Write the results here, and their key to DIR-private."),
]


@contextmanager
def report_errors() -> Iterator[None]:
    """End with a message and the exit status 2 if the command cannot run."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        typer.echo(escape_unprintable(f"error: {error}"), err=True)
        raise typer.Exit(2) from None


def show_version(is_requested: bool) -> None:
    """Print the version and stop."""
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"cvmlib {version('cvmlib')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Print the version.")
    ] = False,
) -> None:
    """Cervical vertebral maturation staging. Research software, not a medical device."""


@app.command()
def stage(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Films or neck crops, or directories of them.", readable=False
        ),
    ],
    csv: Csv = None,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a printable page for each film here.")
    ] = None,
    model: Model = None,
    corrections: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Corrected landmarks that do not lie with the films."),
    ] = None,
    no_corrections: NoCorrections = False,
) -> None:
    """Give each film's stage. The exit status is 1 if any film is refused."""
    from cvmlib.staging.batch import stage_films

    with report_errors():
        selection = False if no_corrections else corrections or True
        status = stage_films(paths, csv=csv, report=report, model=model, corrections=selection)
    raise typer.Exit(status)


@app.command()
def check(cohort: Cohort, csv: Csv = None, rater: Rater = None, column: Columns = None) -> None:
    """Show how your cohort is understood, and every problem in it."""
    from cvmlib.clinic.check import check_cohort
    from cvmlib.clinic.options import parse_columns

    with report_errors():
        status = check_cohort(cohort, csv=csv, rater=rater, columns=parse_columns(column or []))
    raise typer.Exit(status)


@app.command()
def validate(
    cohort: Cohort,
    out: Out,
    model: Model = None,
    rater: Rater = None,
    column: Columns = None,
    no_corrections: NoCorrections = False,
) -> None:
    """Score the model against your cohort's stages, on a page that is safe to publish."""
    from cvmlib.clinic.options import CohortOptions, parse_columns
    from cvmlib.validation.validate import validate_model

    with report_errors():
        options = CohortOptions(rater, parse_columns(column or []))
        validate_model(cohort, out, options=options, model=model, corrections=not no_corrections)


@app.command()
def adapt(cohort: Cohort, out: Out, rater: Rater = None, column: Columns = None) -> None:
    """Tune the shipped model to your cohort's stages, and say whether that helped."""
    from cvmlib.clinic.options import CohortOptions, parse_columns
    from cvmlib.validation.adapt import adapt_model

    with report_errors():
        adapt_model(cohort, out, options=CohortOptions(rater, parse_columns(column or [])))
