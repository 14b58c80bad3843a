"""Spread runs over workers, keep each in a file as it ends, and never redo one."""

import argparse
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

Run = dict[str, Any]


def run_parser(prog: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=prog, description=description)
    parser.add_argument("file", type=Path, help="one run a line, in JSON; runs already there are not redone")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1000, 1005))
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on one thread")
    return parser


def read_runs(path: Path) -> list[Run]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def run_missing(options: argparse.Namespace, measure: Callable[..., Run], jobs: Iterable[Run]) -> None:
    """Add ``job | measure(**job)`` to the file, for each job that it lacks."""
    options.file.parent.mkdir(parents=True, exist_ok=True)
    with options.file.open("a") as file:
        done = read_runs(options.file)
        missing = [job for job in jobs if not any(job.items() <= run.items() for run in done)]
        parallel = Parallel(options.jobs, return_as="generator_unordered")
        for run in parallel(delayed(lambda job: job | measure(**job))(job) for job in missing):
            print(json.dumps(run), file=file, flush=True)
