"""Running the command in this process."""

from contextlib import chdir

from typer.testing import CliRunner

from outsample.cli import app


def command(folder, line):
    with chdir(folder):
        return CliRunner().invoke(app, line.split())


def headline(report, name):
    """From report.json."""
    (found,) = (row for row in report["metrics"] if row["name"] == name and row["where"].keys() <= {"model"})
    return found
