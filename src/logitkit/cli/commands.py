"""The commands: fit, evaluate, predict, show, export and diagnose. Their docstrings are help."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields
from enum import StrEnum
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import logitkit
from logitkit._utils.errors import InputError, counted, listing
from logitkit._utils.files import check_suffix, check_writable, replacing
from logitkit.cli.terminal import say, showing_progress
from logitkit.options import (
    DIALECTS,
    SQL_TABLE,
    FitOptions,
    Options,
    ReadOptions,
    describe,
    split_commas,
)

Command = TypeVar("Command", bound=Callable[..., None])
if TYPE_CHECKING:
    from logitkit.model import Model

# An exit status. 1 is for an error that stops a command, and 2 for an error in its arguments.
_SOME_UNSCORED = 3

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A file such as CSV or Parquet, a folder, a quoted pattern, or - for standard input.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit has saved.")]
Report = Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not the summary.")]


def with_flags(options: type[Options]) -> Callable[[Command], Command]:
    """Replace a command's **options with a flag for each declared option."""

    def decorate(command: Command) -> Command:
        original = signature(command)
        parameters = [
            p for p in original.parameters.values() if p.kind is not Parameter.VAR_KEYWORD
        ]
        for option in sorted(fields(options), key=lambda o: o.metadata["group"]):
            kind: Any = option.metadata["flag"]
            is_list = kind == list[str]
            name = option.name.replace("_", "-")
            is_negatable = kind is bool and option.default is not False
            flag = typer.Option(
                f"--{name}/--no-{name}" if is_negatable else f"--{name}",
                help=describe(option) + (" Repeat it for more." if is_list else ""),
                rich_help_panel=option.metadata["group"],
            )
            annotation = Annotated[kind | None, flag]
            default = None if is_list else option.default
            parameters.append(
                Parameter(
                    option.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
        command.__signature__ = original.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _print_version(asked: bool) -> None:
    if asked:
        print(f"logitkit {logitkit.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Logistic regression from a raw table to a fitted, explained, saved model."""


@app.command()
@with_flags(FitOptions)
def fit(
    data: Data,
    formula: Annotated[
        str | None,
        typer.Option(help="Instead of --target: 'y ~ log(x) + C(g)'.", rich_help_panel="Columns"),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Save the model in this file.")] = None,
    report: Report = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Fit a model to a table, and print its summary."""
    from logitkit.io.opening import open_whole

    _check_output(out, data)
    _check_output(report, data)
    if out is not None and report is not None and check_writable(out) == check_writable(report):
        raise InputError("--out and --report name the same file. Choose two.")
    check_suffix(out, ".json")
    check_suffix(report, ".html", ".htm")
    opened = open_whole(data, FitOptions.checked(**options), "A report") if report else None
    with showing_progress(), opened or nullcontext(data) as table:
        model = logitkit.fit(table, formula, **options)
        if out is not None:
            model.save(out)
        if report is not None:
            logitkit.report(model, table, report)
    _print_model(model, as_json)
    if out is not None:
        say(f"Saved the model in {out}.")
    if report is not None:
        say(f"Wrote the report to {report}.")


@app.command()
@with_flags(ReadOptions)
def evaluate(
    model_file: ModelFile,
    data: Data,
    report: Report = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score a model on a table that has the outcomes."""
    from logitkit.metrics.evaluation import evaluate_rows, score_sections, scores_and_notices
    from logitkit.model.layout import as_text

    check_suffix(report, ".html", ".htm")
    _check_output(report, data, model_file)
    with showing_progress():
        model = logitkit.load(model_file)
        if report is None:
            scores, notices = scores_and_notices(model, data, **options)
        else:
            judged = evaluate_rows(model, data, **options)
            scores, notices = judged.scores, judged.notices
            logitkit.report(model, judged, report)
    if as_json:
        _print_json(scores)
    else:
        print(as_text(score_sections(scores, model.record.roles.cluster is not None, True)))
    for notice in notices:
        say(notice)


@app.command()
@with_flags(ReadOptions)
def predict(
    model_file: ModelFile,
    data: Data,
    out: Annotated[Path | None, typer.Option(help="Write this CSV, TSV or Parquet file.")] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="A column to copy beside the scores. Repeat it for more."),
    ] = None,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add confidence limits of each probability.")
    ] = False,
    contributions: Annotated[
        bool, typer.Option("--contributions", help="Add each column's part in the log-odds.")
    ] = False,
    reasons: Annotated[int, typer.Option(help="Add this many of each row's top reasons.")] = 0,
    towards: Annotated[
        str | None, typer.Option(help="Give the reasons for this class, not the predicted one.")
    ] = None,
    **options: Any,
) -> None:
    """Give each row of a table its likeliest class, and the probability of each class."""
    from logitkit.cli.scores import TABLE_SUFFIXES, ScoreTable, write_scores
    from logitkit.columns.raw import check_columns
    from logitkit.io.opening import open_data

    check_suffix(out, *TABLE_SUFFIXES)
    _check_output(out, data, model_file)
    if towards is not None and not reasons:
        raise InputError("--towards needs --reasons.")
    model = logitkit.load(model_file)
    with showing_progress(), open_data(data, ReadOptions.checked(**options)) as table:
        kept = list(dict.fromkeys(split_commas(keep or [], table.names)))
        check_columns(kept, table.names)
        layout = ScoreTable(model.classes, kept, intervals, reasons, towards, contributions)
        n_rows, notices = write_scores(model, table, layout, out)
    for notice in (*table.notes, *notices):
        say(notice)
    if out is not None:
        say(f"Wrote {counted(n_rows, 'row')} to {out}.")
    if notices.n_unscored:
        say(f"{notices.n_unscored:,} of {counted(n_rows, 'row')} could not be scored.")
        raise typer.Exit(_SOME_UNSCORED)


@app.command()
def show(model_file: ModelFile, as_json: AsJson = False) -> None:
    """Print the summary of a saved model."""
    _print_model(logitkit.load(model_file), as_json)


class Language(StrEnum):
    sql = "sql"
    onnx = "onnx"


@app.command()
def export(
    model_file: ModelFile,
    to: Annotated[Language, typer.Option(help="The language to write the model in.")],
    dialect: Annotated[
        str | None, typer.Option(help=f"For SQL: one of {listing(DIALECTS)}. The first if not set.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(help=f"For SQL: the table of raw rows, if not {SQL_TABLE!r}.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="For SQL: a column to pass through. Repeat it for more."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write this file. ONNX needs one.")] = None,
) -> None:
    """Write a model as a SQL query or an ONNX graph that scores raw rows."""
    _check_output(out, model_file)
    check_suffix(out, f".{to}")
    given = {"dialect": dialect, "table": table, "keep": keep and split_commas(keep, ())}
    for_sql: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if to is Language.sql:
        content = logitkit.to_sql(logitkit.load(model_file), **for_sql).encode()
    elif for_sql or out is None:
        raise InputError(f"--{next(iter(for_sql))} is for SQL." if for_sql else "ONNX needs --out.")
    else:
        content = logitkit.to_onnx(logitkit.load(model_file)).SerializeToString()
    with nullcontext(sys.stdout.buffer) if out is None else replacing(out) as file:
        file.write(content)
    if out is not None:
        say(f"Wrote {out}.")


class Diagnostic(StrEnum):
    lr_tests = "lr-tests"
    marginal_effects = "marginal-effects"
    vif = "vif"
    influence = "influence"
    proportional_odds_test = "proportional-odds-test"


@app.command()
@with_flags(ReadOptions)
def diagnose(
    question: Annotated[
        Diagnostic,
        typer.Argument(
            metavar="QUESTION", help=f"One of {listing(each.value for each in Diagnostic)}."
        ),
    ],
    model_file: ModelFile,
    data: Annotated[
        Path | None, typer.Argument(metavar="DATA", help="The training data. vif needs none.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write this CSV, TSV or Parquet file.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Test a model's terms and assumptions, or find their effects and its influential rows."""
    from logitkit.cli.scores import TABLE_SUFFIXES, write_table
    from logitkit.model.layout import frame_as_text

    check_suffix(out, *TABLE_SUFFIXES)
    _check_output(out, model_file, *filter(None, [data]))
    if (data is None) != (question is Diagnostic.vif):
        raise InputError(f"{question} needs {'no data file' if data else 'the data file too'}.")
    with showing_progress():
        function = getattr(logitkit, question.name)
        model = logitkit.load(model_file)
        table = function(model) if data is None else function(model, data, **options)
    if as_json:
        _print_json(table.to_dicts())
    if out is not None or (question is Diagnostic.influence and not as_json):
        write_table([table], out)
    elif not as_json:
        print(frame_as_text(table))


def _check_output(out: Path | None, *inputs: Path) -> None:
    if out is None or not (real := check_writable(out)).is_file():
        return
    from logitkit.io.folders import find_files

    paths = (member.path for given in inputs for member in find_files(given))
    if any(path.exists() and real.samefile(path) for path in paths):
        raise InputError(f"Writing {out} would overwrite an input. Choose another name.")


def _print_model(model: "Model", as_json: bool) -> None:
    if as_json:
        results = {
            "statistics": model.statistics(),
            "coefficients": model.coefficients().to_dicts(),
            "checks": model.checks().to_dicts(),
        }
        validation = model.record.validation and model.validation().to_dicts()
        _print_json(results | {"classes": model.classes, "validation": validation})
    else:
        print(model)


def _print_json(value: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def main() -> None:
    atexit.register(gc.freeze)  # Garbage collection at exit would add 10% to a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="logitkit")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: there is not enough memory. Use fewer rows, terms or classes.")
