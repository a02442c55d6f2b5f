"""Files that appear whole or not at all, whatever stops their writer."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from outsample.cache.disk import listed, remove
from outsample.errors import InputError, first_line

_DRAFT = re.compile(r"\.outsample-[0-9a-f]{12}(\.\w+)?")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends well."""
    with drafted(path) as draft:
        yield draft
        flush(draft)
        draft.replace(path)


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A hidden file beside `path`, which is removed unless the block moves it."""
    # It keeps the suffix because some writers, such as np.save, would add their own.
    draft = path.with_name(f".outsample-{os.urandom(6).hex()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _sweep(path.parent)
        while True:
            draft.touch()
            with locked(draft):
                if draft.exists():  # another run may have swept it before it was locked
                    yield draft
                    return
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        remove(draft)


def unwritable(path: Path, error: OSError) -> InputError:
    cause = os.strerror(error.errno) if error.errno else first_line(error)
    return InputError(f"Cannot write {path}: {cause}. Mend that, or choose another --out, and run it again.")


def flush(path: Path) -> None:
    """After a power cut a renamed file may else be empty, and a network disk may report being full only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Whether this process now holds the path's lock, which ends with it. Windows and some disks have no such locks."""
    with ExitStack() as stack:
        held = False
        with suppress(ImportError, OSError):
            import fcntl

            stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        yield held


def _sweep(folder: Path) -> None:
    """Remove the drafts of killed runs. A living writer holds the lock of its own."""
    for file in listed(folder):
        if _DRAFT.fullmatch(file.name) and file.is_file(follow_symlinks=False):
            with locked(Path(file.path), wait=False) as abandoned:
                if abandoned:
                    remove(Path(file.path))
