"""The verbs as commands. Their options are read from their Python signatures."""

import inspect
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

import outsample
from outsample import progress
from outsample.errors import InputError
from outsample.report import Report
from outsample.verbs.options import Help
from outsample.verbs.stopping import Stopped, stoppable

# Each verb, and where it writes when the command line does not say.
VERBS: dict[Callable[..., Any], str] = {
    outsample.audit: "outsample-run",
    outsample.split: "split.parquet",
    outsample.compare: "outsample-comparison",
    outsample.fit: "outsample-predictor",
    outsample.train: "outsample-model",
    outsample.predict: "predictions.csv",
    outsample.embed: "embeddings.npy",
    outsample.explain: "outsample-explanation",
    outsample.demo: "outsample-demo",
}


def _parameter(parameter: inspect.Parameter, out: str) -> inspect.Parameter:
    described: Help = parameter.annotation.__metadata__[0]
    if described.argument:
        info = typer.Argument(help=described.text, metavar=parameter.name.upper(), show_default=False)
    else:
        flag = "--" + parameter.name.replace("_", "-")
        info = typer.Option(flag, help=described.text, metavar=described.metavar, rich_help_panel=described.panel)
    default = out if parameter.name == "out" else parameter.default
    kind = described.kind | None if default is None else described.kind
    return parameter.replace(annotation=Annotated[kind, info], default=default)


def _command(verb: Callable[..., Any], out: str) -> Callable[..., None]:
    def command(**options: Any) -> None:
        raise typer.Exit(_run(verb, options))

    signature = inspect.signature(verb)
    parameters = [_parameter(parameter, out) for parameter in signature.parameters.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = verb.__doc__
    return command


def _run(verb: Callable[..., Any], options: dict[str, Any]) -> int:
    from rich.console import Console

    from outsample.report.terminal import printable, progress_display

    console, errors = Console(), Console(stderr=True)

    def say(label: str, message: object) -> None:
        errors.print(f"{label}: {printable(str(message))}", markup=False, highlight=False, emoji=False, soft_wrap=True)

    try:
        with stoppable(), progress.shown_on(progress_display(errors)), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("Warning", message)
            outcome = verb(**options)
    except InputError as error:
        say("Error", error)
        return 2
    except Stopped as stop:
        say("Stopped", stop)
        return stop.status
    except Exception:
        # Python's own status for a crash is 1, which would read as a tripped gate.
        errors.print_exception()
        return 3
    if isinstance(outcome, Report):
        console.print(outcome)
    written = f"{options['out']}/report.html" if isinstance(outcome, Report) else options["out"]
    for line in [*getattr(outcome, "attrs", {}).get("summary", ()), f"Wrote {written}"]:
        console.print(printable(line), markup=False, highlight=False, emoji=False, soft_wrap=True)
    return outcome.exit_status if isinstance(outcome, Report) else 0


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"outsample {outsample.__version__}")
        raise typer.Exit


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """How far does your model generalize?"""


for _verb, _out in VERBS.items():
    app.command(_verb.__name__)(_command(_verb, _out))


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove all that outsample put there.")] = False) -> None:
    """Show where the cache is and how much it holds, or clear it."""
    from outsample.verbs import caching

    try:
        print("\n".join(caching.run(clear=clear)))
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    app(prog_name="outsample")
