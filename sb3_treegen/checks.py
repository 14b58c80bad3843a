"""Checks of what users pass, each with an error that names the argument."""

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from functools import wraps
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any, cast


def check_count(name: str, value: Any, least: int = 1) -> int:
    """A whole number as an int, so that ``1e5`` is as good as ``100_000``."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_whole or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, most: float = inf, *, positive: bool = False) -> float:
    """A number from 0 to ``most``, as a float."""
    if (
        not isinstance(value, (float, Real))  # asking for float first spares the slow check
        or not 0 <= float(value) <= most
        or value == inf
        or (positive and value == 0)
    ):
        bounds = f"{'(' if positive else '['}0, {most:g}{')' if most == inf else ']'}"
        raise ValueError(f"{name} must be a number in {bounds}, not {value!r}.")
    return float(value)


def check_real(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def nearest(typed: Any, known: Iterable[str]) -> str:
    """A sentence that offers the known name most like a mistyped one."""
    names = {name.lower(): name for name in known}
    return f"The nearest is {names[get_close_matches(str(typed).lower(), names, 1, 0)[0]]!r}."


def check_keys(name: str, given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        public = [key for key in known if not key.startswith("_")]
        raise ValueError(
            f"{name} has no {unknown[0]!r}. {nearest(unknown[0], known)} It takes {', '.join(public)}."
        )


def keywords(*methods: Callable[..., Any]) -> list[str]:
    """The names of their arguments."""
    arguments = (x for method in methods for x in inspect.signature(method).parameters.values())
    return [x.name for x in arguments if x.name != "self" and x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)]


def checks_keywords[Method: Callable[..., Any]](method: Method) -> Method:
    """Answer an unknown keyword with the nearest known one."""
    name, known = method.__qualname__.removesuffix(".__init__"), keywords(method)

    @wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check_keys(f"{name}()", kwargs, known)
        return method(*args, **kwargs)

    return cast(Method, checked)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> int:
    """The index of one of ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices.index(value)
