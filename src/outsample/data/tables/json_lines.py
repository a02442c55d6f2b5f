"""JSON Lines. Parsed in Python, because the columnar readers turn strings that look like dates into dates."""

import json
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from outsample.data.tables.layout import open_text
from outsample.data.tables.objects import from_frame
from outsample.data.tables.table import Table
from outsample.errors import InputError


def read_json_lines(path: Path) -> Table:
    parts = []
    with open_text(path) as file:
        records = (_record(line, number, path) for number, line in enumerate(file, 1) if line.strip())
        while batch := list(islice(records, 20_000)):  # dicts take ten times the memory of columns
            parts.append(from_frame(pd.DataFrame(batch), path.parent, str(path)))
    if not parts:
        raise InputError(f"{path} is empty. Pass a table with one row for each sample.")
    return Table.concat(parts)


def _record(line: str, number: int, path: Path) -> dict[str, Any]:
    fix = 'Write each row on one line, as in {"text": "good", "label": 1}.'
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"Line {number:,} of {path} is not valid JSON ({error.msg}). {fix}") from error
    if not isinstance(record, dict):
        raise InputError(f"Line {number:,} of {path} is not a JSON object. {fix}")
    return record
