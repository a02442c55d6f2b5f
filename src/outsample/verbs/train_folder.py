"""What `train` keeps in its run folder while it works, and how it knows a killed run for its own."""

import json
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from outsample.errors import InputError, listing
from outsample.models.trained import record
from outsample.report import folder

STATE, CHECKPOINTS, _JOB = "training-state", "checkpoints", "job.json"
_NO_SAY = (
    "fail_on",
    "no_examples",
    "trust_pickle",
    "trust_remote_code",
    "data",
    "test",
    "model",
    "backbone",
    "weights",
    "ray",
)


def claim(options: Mapping[str, Any]) -> Path | None:
    if options["out"] is None:
        if options["keep_all"]:
            raise InputError("--keep-all needs a folder to keep the checkpoints in. Pass --out.")
        return None
    out = Path(options["out"]).expanduser()
    ours = record.JSON_NAME, record.ROWS_NAME, record.WEIGHTS_NAME, record.CONFIG_NAME
    folder.claim(out, (*folder.USUAL_NAMES, *ours, "preprocessor_config.json", "tokenizer.json"))
    resumed = (out / STATE / _JOB).exists()
    for name in (STATE, *[CHECKPOINTS] * options["keep_all"]):
        if not resumed and (out / name).exists() and ((out / name).is_file() or any((out / name).iterdir())):
            raise InputError(f"{out / name} is in the way of this run's own. Choose another --out, or move it.")
    return out


class Work:
    """Without `out`, the state goes to a temporary folder, and nothing can be resumed."""

    def __init__(self, out: Path | None, config: Mapping[str, Any], contents: Mapping[str, str]) -> None:
        """`contents` has digests of what the options name: a file that has moved is still the same."""
        self.out, self._temporary = out, None if out else tempfile.TemporaryDirectory(prefix="outsample-")
        self.path = Path(self._temporary.name) if self._temporary else (out or Path()) / STATE
        self._job = {name: value for name, value in config.items() if name not in _NO_SAY} | dict(contents)
        with suppress(FileNotFoundError):
            try:
                earlier = json.loads((self.path / _JOB).read_bytes())
            except ValueError:
                earlier = {}
            changed = [name for name, value in json.loads(json.dumps(self._job)).items() if earlier.get(name) != value]
            if changed and any(self.path.glob("*.safetensors")):
                raise InputError(
                    f"{out} holds an unfinished run that differs in {listing(n.replace('_', '-') for n in changed)}. "
                    f"Repeat its command to go on with it, choose another --out, or delete {self.path} to start again."
                )

    def begin(self) -> None:
        with folder.atomic(self.path / _JOB) as draft:
            draft.write_text(json.dumps(self._job, indent=1), encoding="utf-8")

    def state(self, place: int) -> Path:
        return self.path / f"run-{place}.safetensors"

    def checkpoint(self, run: str | None, name: str) -> Path:
        """`run` tells the runs of a comparison apart."""
        assert self.out
        return self.out / CHECKPOINTS / quote(run or "", safe="=") / f"{name}.safetensors"

    def end(self) -> None:
        with suppress(OSError):
            for file in [*self.path.glob("run-*.safetensors"), *self.path.glob("run-*.partial"), self.path / _JOB]:
                file.unlink()
            self.path.rmdir()
        if self._temporary:
            self._temporary.cleanup()
