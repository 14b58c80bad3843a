"""Keeps small networks on one thread."""

import importlib
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> ThreadpoolController:
    importlib.import_module("scipy.linalg.cython_blas")  # Numba's BLAS, which it would load only later
    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    """Hold BLAS and torch to one thread within the block.

    Small products gain nothing from more, and the idle threads of two pools that take turns spin on the
    cores that the other needs, which makes training many times slower.
    """
    return _thread_pools().limit(limits=1)
