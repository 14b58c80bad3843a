"""Spread runs over workers, keep each in a file as it ends, and never redo one."""

import argparse
import json
import pkgutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config

Run = dict[str, Any]


def run_parser(prog: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=prog, description=description)
    parser.add_argument("file", type=Path, help="one run a line, in JSON; runs already there are not redone")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1000, 1005))
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on one thread")
    parser.add_argument(
        "--backend", default="loky", help="joblib's; it must give each run a process of its own"
    )
    parser.add_argument("--setup", help="a function to call first, such as distributed.Client for dask")
    return parser


def _whole_lines(path: Path) -> bytes:
    """A run that was being written when the machine died is not there."""
    content = path.read_bytes()
    return content[: content.rfind(b"\n") + 1]


def read_runs(path: Path) -> list[Run]:
    return [json.loads(line) for line in _whole_lines(path).splitlines()]


def run_missing(options: argparse.Namespace, measure: Callable[..., Run], jobs: Iterable[Run]) -> None:
    """Add ``job | measure(**job)`` to the file, for each job that it lacks."""
    if options.backend == "threading" and options.jobs != 1:
        raise ValueError(
            "Threads would share one clock and one set of random numbers. Choose another backend."
        )
    _connection = options.setup and pkgutil.resolve_name(options.setup)()  # closes once nothing holds it
    options.file.parent.mkdir(parents=True, exist_ok=True)
    with options.file.open("a") as file, parallel_config(options.backend):
        done = read_runs(options.file)
        if missing := [job for job in jobs if not any(job.items() <= run.items() for run in done)]:
            file.truncate(len(_whole_lines(options.file)))
        parallel = Parallel(options.jobs, return_as="generator_unordered", batch_size=1)
        for run in parallel(delayed(lambda job: job | measure(**job))(job) for job in missing):
            print(json.dumps(run), file=file, flush=True)
