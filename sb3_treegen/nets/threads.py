"""Keeps small networks on one thread."""

import importlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> ThreadpoolController:
    importlib.import_module("scipy.linalg.cython_blas")  # Numba's BLAS, which it would load only later
    return ThreadpoolController()


def one_thread(*, torch_too: bool = True) -> AbstractContextManager:
    """Hold BLAS and torch to one thread within the block.

    Small products gain nothing from more, and the idle threads of two pools that take turns spin on the
    cores that the other needs, which makes training many times slower.
    """
    return _thread_pools().limit(limits=1, user_api=None if torch_too else "blas")


def in_threads[Result](calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results of calls that release the GIL, made side by side with one thread of BLAS for each."""
    with one_thread(), ThreadPoolExecutor(max(len(calls) - 1, 1)) as pool:
        others = [pool.submit(call) for call in calls[1:]]
        return [calls[0](), *(future.result() for future in others)]
