"""Checks of a saved zip, before SB3 reads it."""

import json
import sys
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from stable_baselines3.common.save_util import open_path

from sb3_treegen.common.saving import Destination, reading


@contextmanager
def _whole(path: Destination) -> Iterator[ZipFile]:
    """SB3 seeks within the weights as it reads them, and then zipfile skips their checksums."""
    file = open_path(path, "r", suffix="zip")
    with reading(path), file if isinstance(path, str | Path) else nullcontext(), ZipFile(file) as archive:
        if damaged := archive.testzip():
            raise BadZipFile(f"{damaged} fails its checksum")
        yield archive


def check_whole(path: Destination) -> None:
    with _whole(path):
        pass


def _foreign_code(archive: ZipFile) -> list[str]:
    """The entries that hold another Python's bytecode, which would crash this one."""
    this_python = f"Python: {sys.version_info.major}.{sys.version_info.minor}."
    if "data" not in archive.namelist() or this_python in archive.read("system_info.txt").decode():
        return []
    return [
        name
        for name, entry in json.loads(archive.read("data")).items()
        if isinstance(entry, dict) and b"_make_function" in b64decode(entry.get(":serialized:", ""))
    ]


def check_loadable(path: Destination, custom_objects: dict[str, Any] | None) -> None:
    """The file must be whole, and ``custom_objects`` must replace any code that cannot run here."""
    with _whole(path) as archive:
        lacking = [name for name in _foreign_code(archive) if name not in (custom_objects or {})]
    if lacking:
        entries = ", ".join(f"{name!r}: ..." for name in lacking)
        raise ValueError(
            f"Another version of Python saved the code of {' and '.join(lacking)}, which cannot run here. "
            f"Pass it to load() again, as custom_objects={{{entries}}}."
        )
