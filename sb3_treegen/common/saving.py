"""The version of saved files, and writing them so that a failure loses nothing."""

import io
import os
import pickle
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from stable_baselines3.common.save_util import load_from_pkl

FORMAT_VERSION = 4

Destination = str | Path | io.BufferedIOBase


def check_format(version: int | None) -> None:
    if version is None:
        raise ValueError("This file was not saved by sb3_treegen: it has no format version.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This file has format version {version}, and this sb3_treegen reads up to {FORMAT_VERSION}. "
            "Upgrade sb3_treegen."
        )


@contextmanager
def reading(path: Destination) -> Iterator[None]:
    """Name the file, where SB3 or pickle would say only what it lacked."""
    try:
        yield
    except (pickle.UnpicklingError, BadZipFile, EOFError, AssertionError, KeyError) as error:
        raise ValueError(f"{path} is cut short, damaged or another kind of file: {error}") from error


def load_pickle(path: Destination) -> Any:
    with reading(path):
        return load_from_pkl(path)


def check_restored(functions: Iterable[str], loaded: Container[str]) -> None:
    """SB3 only warns of what it cannot unpickle, and an agent would act on a model that it never trained."""
    if lost := [name for name in functions if name not in loaded]:
        raise ValueError(
            f"The saved {lost[0]} function cannot be restored. Pass it to load(), as {lost[0]}=."
        )


@contextmanager
def replacing(destination: Destination, suffix: str) -> Iterator[Destination]:
    """Yield where to write. A file at ``destination`` is replaced only once the writing has succeeded."""
    if not isinstance(destination, str | Path):
        yield destination
        return
    path = Path(destination)
    path = (path if path.suffix else path.with_suffix(suffix)).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
