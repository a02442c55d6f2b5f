"""Functions and jobs on their way to a Ray worker, and what the worker does with them. None of it is ever stored."""

import functools
import io
import os
import pickle
import sys
import warnings
from collections.abc import Callable
from importlib import metadata
from types import ModuleType
from typing import Any

from outsample.data.kind import Inputs
from outsample.errors import InputError, first_line

# Each of these can change what a network computes, and the cache files its results under the driver's.
_LIBRARIES = ("outsample", "torch", "timm", "transformers", "pillow")
_held: dict[str, Any] = {}  # on a worker: the latest function, with the model that it has loaded
_gpus: list[Any] = []  # on a worker: those that this process has used

unpacked = pickle.loads


def packed(value: object) -> bytes:
    """With the source of the user's own classes and functions, whose files a worker may not have."""
    from ray import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            return _of_torch(item) or super().reducer_override(item)

    already = cloudpickle.list_registry_pickle_by_value()
    own = [module for name, module in list(sys.modules.items()) if name not in already and _is_own(name, module)]
    file = io.BytesIO()
    try:
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        Pickler(file).dump(value)
    except Exception as error:
        raise InputError(
            f"The model or its inputs cannot be sent to Ray's workers: {first_line(error)}. Run without --ray."
        ) from error
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def _of_torch(item: Any) -> Any:
    if (torch := sys.modules.get("torch")) is None:
        return None
    if isinstance(item, torch.Tensor) and item.device.type != "cpu":  # the other side may have no such device
        plain = item.detach().cpu()
        return (
            torch.nn.Parameter(plain, item.requires_grad) if type(item) is torch.nn.Parameter else plain
        ).__reduce_ex__(4)
    if isinstance(item, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(item):
        # As with wav2vec 2.0's weight norm. torch refuses since the class has no name, but here it travels too.
        return object.__new__, (type(item),), vars(item)
    return None


def decoder(inputs: Inputs) -> Callable[[Any], Any]:
    """`inputs.decode` without the rows, which it does not need, and which are too many to send with each job."""
    return object.__new__(type(inputs)).decode


@functools.cache
def versions() -> dict[str, str]:
    # torch's CPU and CUDA builds differ after the plus sign, and a driver with no GPU is usual.
    return {name: metadata.version(name).partition("+")[0] for name in _LIBRARIES}


def work(expected: dict[str, str], name: str, function: list[Any], job: bytes) -> bytes:
    """On a worker: the job's result, the message that it was refused with, and its warnings."""
    import ray

    if gpus := ray.get_gpu_ids():
        if _gpus and _gpus != gpus:
            os._exit(0)  # CUDA cannot move a process to another GPU. Ray gives the job to another process.
        _gpus[:] = gpus
    result, refusal = None, None
    with warnings.catch_warnings(record=True) as caught:
        try:
            _require(expected)
            if name not in _held:
                _held.clear()
                _held[name] = unpacked(ray.get(function[0]))
            # Ray sets this for each job, but torch reads it only as it is imported.
            if "torch" in sys.modules and os.environ.get("OMP_NUM_THREADS", "").isdigit():
                sys.modules["torch"].set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
            result = _held[name](unpacked(job))
        except InputError as error:
            refusal = str(error)
    return packed((result, refusal, [str(each.message) for each in caught if each.category is UserWarning]))


def _require(expected: dict[str, str]) -> None:
    for name, version in expected.items():
        if versions()[name] != version:
            raise InputError(
                f"A Ray worker has {name} {versions()[name]}, and this machine has {version}. "
                "Install the same versions on every node."
            )


def _is_own(name: str, module: object) -> bool:
    """Whether it comes neither with Python nor from an installed package."""
    if type(module) is not ModuleType or vars(module).get("__name__") != name:
        return False
    top, file = name.partition(".")[0], str(vars(module).get("__file__"))
    library = top in sys.stdlib_module_names or "site-packages" in file or "dist-packages" in file
    return file.endswith(".py") and not library and not _installed(top)


@functools.cache
def _installed(name: str) -> bool:
    """An editable install lies outside site-packages."""
    try:
        metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return name in ("outsample", "__main__", "__mp_main__")
    return True
