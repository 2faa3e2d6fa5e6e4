"""Files that the command writes: never over an input, and whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from divmin.errors import ModelError


def check(outputs: dict[str, Path | None], inputs: Iterable[Path]) -> None:
    """Refuses, before any work, an output that could not or must not be written."""
    taken = dict.fromkeys(inputs, "an input of the spec")
    for flag, path in outputs.items():
        if path is None:
            continue
        with _refusing(path):
            real = _real(path)
            for other, what in taken.items():
                if real == _real(other) or real.exists() and other.exists() and real.samefile(other):
                    raise ModelError(f"{flag} {path} is {what}, and would overwrite it. Choose another name.")
            if path.exists() and not path.is_file():
                raise ModelError(f"{flag} {path} is a folder or a device. Give the name of a file.")
            if not real.parent.is_dir():
                raise ModelError(f"{flag} {path}: there is no folder {path.parent}. Make it first.")
            if not os.access(real.parent, os.W_OK) or real.exists() and not os.access(real, os.W_OK):
                raise ModelError(f"{flag} {path} cannot be written: permission is denied.")
        taken[path] = f"also the file of {flag}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside the file, which takes its place once it is complete."""
    real = _real(path)
    with _refusing(path), TemporaryDirectory(prefix=".divmin-", dir=real.parent) as folder:
        yield (draft := Path(folder, path.name))
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise ModelError(f"{path} cannot be written: {failure.strerror or failure}.") from None
