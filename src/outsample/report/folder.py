"""Run folders and tables on disk. A write is whole or absent, and never lands on a file that is not outsample's."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from outsample.data import formulas
from outsample.errors import InputError, first_line, listing
from outsample.report.document import FORMAT, HTML_NAME, JSON_NAME
from outsample.report.drafts import atomic, drafted, flush, locked

if TYPE_CHECKING:
    import pandas as pd

ROWS_NAME = "rows.parquet"
USUAL_NAMES = (JSON_NAME, HTML_NAME, ROWS_NAME, "leaks.csv")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_MODEL = ".safetensors"


def claim(folder: Path, names: Collection[str] = USUAL_NAMES) -> None:
    """Refuse a folder in which a run cannot write `names`. It creates nothing, so call it before any long work."""
    _require_writable(folder)
    _require_ours(folder, names)


def _require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, and a run needs a folder. Choose another --out.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not writable. Choose another --out.")


def _require_ours(folder: Path, names: Collection[str]) -> None:
    ours = _own_files(folder)
    # A model gives way only to its like: the network that `train` left here may be the very one that `fit` builds on.
    if (models := {name for name in ours if name.endswith(_MODEL)}) and models.isdisjoint(names):
        raise InputError(f"{folder} holds a fitted model, which this run would remove. Choose another --out.")
    if others := [name for name in names if name not in ours and os.path.lexists(folder / name)]:
        raise InputError(
            f"{folder} holds {listing(others)}, which outsample did not write and will not overwrite. "
            "Choose another --out, or move what is in the way."
        )


def write_run(folder: Path, document: dict[str, Any], html: str, files: Mapping[str, "pd.DataFrame | bytes"]) -> None:
    names = set(document["files"])
    _require_writable(folder)
    contents = {**files, HTML_NAME: html.encode(), JSON_NAME: _encoded(document)}
    with ExitStack() as stack:
        # All is written before anything is replaced, so that a full disk leaves an earlier run as it was.
        drafts = {}
        for name, content in contents.items():
            draft = drafts[name] = stack.enter_context(drafted(folder / name))
            if isinstance(content, bytes):
                draft.write_bytes(content)
            else:
                dump_table(content, draft)
            flush(draft)
        with locked(folder):  # against another run with the same --out
            _require_ours(folder, sorted(names))
            stale = _own_files(folder) - names
            # The names go on record first. After a kill the next run still knows them as its own, and no reader takes
            # one run's figures with another's rows.
            pending = {"format": FORMAT, "command": document["command"], "unfinished": True}
            with atomic(folder / JSON_NAME) as draft:
                draft.write_bytes(_encoded(pending | {"files": sorted(names | stale)}))
            for name in (HTML_NAME, *stale):
                (folder / name).unlink(missing_ok=True)
            for name, draft in drafts.items():
                draft.replace(folder / name)


def read_run(folder: Path) -> tuple[dict[str, Any], "pd.DataFrame"]:
    """A run's `report.json` and `rows.parquet`."""
    import pandas as pd

    document = _read_document(folder)
    if document is None:
        raise InputError(f"{folder} is not a run folder: it has no {JSON_NAME} of outsample's. Pass a run's --out.")
    if document["format"] > FORMAT:
        raise InputError(
            f"{folder} has format {document['format']}, and this version reads up to {FORMAT}. Upgrade outsample."
        )
    if document.get("unfinished"):
        raise InputError(f"The run in {folder} was stopped while it was being saved. Run it again.")
    try:
        return document, pd.read_parquet(folder / ROWS_NAME)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {folder / ROWS_NAME}: {first_line(error)}. Make that run again.") from error


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    """Write a table in the format that the suffix names."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"Cannot tell a format from the name {path.name!r}. End it in {listing(TABLE_SUFFIXES)}.")
    with atomic(path) as draft:
        dump_table(frame, draft)


def dump_table(frame: "pd.DataFrame", draft: Path) -> None:
    suffix = draft.suffix.lower()
    if suffix == ".parquet":
        frame.to_parquet(draft, index=False)
    elif suffix == ".jsonl":
        frame.to_json(draft, orient="records", lines=True, date_format="iso", double_precision=15)
    else:
        formulas.quoted(frame).to_csv(draft, sep="\t" if suffix == ".tsv" else ",", index=False)


def _encoded(document: dict[str, Any]) -> bytes:
    text = json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False)
    # A file name that is not valid Unicode holds lone surrogates, and their escapes are valid JSON.
    return (text + "\n").encode(errors="backslashreplace")


def _read_document(folder: Path) -> dict[str, Any] | None:
    """The folder's `report.json`, if it is outsample's."""
    try:
        document = json.loads((folder / JSON_NAME).read_bytes())
    except (OSError, ValueError):
        return None
    match document:
        case {"format": int(), "command": str(), "files": list(files)} if JSON_NAME in files:
            return document
    return None


def _own_files(folder: Path) -> set[str]:
    """What an earlier run wrote here. Only plain names count, so that an edited list reaches nothing outside."""
    document = _read_document(folder)
    listed = document["files"] if document else []
    return {
        name for name in listed if isinstance(name, str) and Path(name).name == name and os.path.isfile(folder / name)
    }
