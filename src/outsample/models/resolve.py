"""M, as the user wrote it, to models."""

import glob
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from outsample.cache import Cache, digest
from outsample.data.columns import names_in
from outsample.data.tables import natural_key
from outsample.errors import InputError, first_line, unknown
from outsample.models import estimators, stored
from outsample.models.base import Model
from outsample.models.committee import Committee
from outsample.models.fitted.adapter import open_predictor
from outsample.models.networks import built_in, checkpoints
from outsample.models.networks.adapter import Source, TorchNetwork
from outsample.models.trained.adapter import open_trained

if TYPE_CHECKING:
    from outsample.models.networks.loaded import Loaded

_PICKLES = (".joblib", ".pkl", ".pickle")
_WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".bin")


def resolve(given: Any, options: Mapping[str, Any], cache: Cache) -> list[Model]:
    """One model for each M, or one for each checkpoint when `weights` names several."""
    specs = named(given)
    files = _weight_files(options.get("weights"))
    if files and len(specs) != 1:
        raise InputError("--weights needs exactly one --model, to name the architecture.")
    trust = checkpoints.Trust(bool(options.get("trust_pickle")), bool(options.get("trust_remote_code")))
    models: list[Model] = []
    for name, spec in specs.items():
        if predictor := open_predictor(name, spec, options, partial(resolve, cache=cache)):
            models.append(predictor)
            continue
        if trained := open_trained(name, spec, options, partial(resolve, cache=cache)):
            models += trained
            continue
        found = _open(name, spec, trust, options.get("label_separator"), own_weights=bool(files))
        if isinstance(found, Model):
            if files:
                raise InputError(f"--weights is for networks, and {name} is none.")
            models.append(found)
            continue
        layers, device = names_in(options.get("layers")), options.get("device") or "auto"
        for file, step in weight_series(files):
            models.append(TorchNetwork(name, found(file), layers, device, cache))
            models[-1].step, models[-1].weights = step, file
            models[-1].untrained = file is None and isinstance(spec, str) and spec in built_in.KINDS
    return models


def _is_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and _is_module(value[0]) and callable(value[1])


def named(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): spec for name, spec in given.items()}
    several = isinstance(given, list | tuple) and not _is_pair(given)
    named: dict[str, Any] = {}
    for spec in given if several else [] if given is None else [given]:
        if isinstance(spec, str | os.PathLike):
            named[str(spec)] = spec
        else:
            base = name = type(spec[0] if _is_pair(spec) else spec).__name__
            while name in named:
                name = f"{base}-{len(named) + 1}" if name == base else f"{name}+"
            named[name] = spec
    return named


def _open(
    name: str, spec: Any, trust: checkpoints.Trust, separator: str | None, own_weights: bool
) -> Model | Callable[[Path | None], Source]:
    if isinstance(spec, str | os.PathLike):
        text = os.path.expanduser(spec)
        form, _, rest = text.partition(":")
        file, _, function = text.rpartition(":")
        if text == estimators.Boosting.name:
            return estimators.Boosting()
        if text == Committee.name:
            return Committee()
        if text in built_in.KINDS:
            return partial(built_in.source, text, trust.pickle)
        if form in stored.FORMS and rest:
            return stored.Stored(name, text, separator)
        if form == "sklearn" and rest:
            spec = estimators.by_name(rest)
        elif file.endswith(".py"):
            spec = _built(Path(file), function)
        elif text.casefold().endswith(_PICKLES):
            spec = _unpickled(Path(text), trust)
        elif text.casefold().endswith(_WEIGHTS):
            raise InputError(f"{text} is a file of weights. Pass it as --weights, and its architecture as --model.")
        elif Path(text).is_dir() or (checkpoints.named(text) and not text.endswith(".py")):
            return checkpoints.architecture(text, trust, own_weights=own_weights)
        else:
            raise InputError(f"There is no model {text!r}. {checkpoints.FORMS}")
    if _is_module(spec) or _is_pair(spec):
        return lambda file: Source(partial(_from_object, spec, file, trust))
    if estimators.is_estimator(spec):
        return estimators.adapt(name, spec)
    raise InputError(
        f"{name} must be a torch module, a (module, preprocessing) pair or a scikit-learn estimator, "
        f"not {type(spec).__name__}."
    )


def _from_object(spec: Any, file: Path | None, trust: checkpoints.Trust, kind: str, example: Any) -> "Loaded":
    from outsample.models.networks import families, graph_feeds, loaded, weights

    module, preprocessing = spec if _is_pair(spec) else (spec, None)
    module = loaded.private_copy(module)
    if file:
        weights.load_into(module, weights.read(file, trust_pickle=trust.pickle), resize=False)
    if kind in ("set", "graph"):
        return graph_feeds.loaded(module, preprocessing, example)
    return families.from_module(module, preprocessing, kind=kind)


def function_in(file: Path, name: str) -> Callable[..., Any]:
    """A function from the user's own file, which may import its neighbours as a script would."""
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    spec = importlib.util.spec_from_file_location(f"_outsample_{digest(str(file.resolve()))[:8]}", file)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(file.resolve().parent) not in sys.path:
        sys.path.append(str(file.resolve().parent))
    try:
        # Not through the loader, whose bytecode cache misses an edit made within a second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{file} failed as it was imported: {type(error).__name__}: {first_line(error)}.") from error
    if not callable(getattr(module, name, None)):
        raise unknown(f"function in {file} called", name, [n for n, value in vars(module).items() if callable(value)])
    return getattr(module, name)


def _built(file: Path, name: str) -> Any:
    function, seeded = function_in(file, name), nullcontext()
    if "torch" in sys.modules:
        from outsample.models.networks.loaded import own_randomness

        seeded = own_randomness()  # type: ignore[assignment]
    try:
        with seeded:
            return function()
    except Exception as error:
        raise InputError(f"{file}:{name} failed: {type(error).__name__}: {first_line(error)}.") from error


def _unpickled(path: Path, trust: checkpoints.Trust) -> Any:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if not trust.pickle:
        raise InputError(
            f"{path} is a pickle, which can run any code when it is loaded. Pass --trust-pickle if you trust it."
        )
    import joblib

    try:
        return joblib.load(path)
    except Exception as error:
        raise InputError(f"{path} cannot be loaded: {type(error).__name__}: {first_line(error)}.") from error


def weight_series(given: Any) -> Sequence[tuple[Path | None, int | None]]:
    """Each file of weights with its step; or, where none are given, no file and no step."""
    files = _weight_files(given)
    return list(zip(files, _steps(files), strict=True)) if files else [(None, None)]


def _weight_files(given: Any) -> list[Path]:
    files: list[Path] = []
    for item in [] if given is None else given if isinstance(given, list | tuple) else [given]:
        path = os.path.expanduser(item)
        matches = [path] if os.path.isfile(path) else sorted(filter(os.path.isfile, glob.glob(path)), key=natural_key)
        if not matches:
            raise InputError(f"There is no file of weights at {item}.")
        files += map(Path, matches)
    return files


def _steps(files: Sequence[Path]) -> list[int | None]:
    """The number in each file's name that rises through the series, else the positions."""
    if len(files) < 2:
        return [None]
    numbers = [[int(part) for part in re.findall(r"\d+", str(file.with_suffix("")))] for file in files]
    rising = [list(column) for column in zip(*numbers, strict=False) if list(column) == sorted(set(column))]
    return list(rising[0] if rising else range(len(files)))
