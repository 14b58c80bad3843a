"""Holding a config's entry to the arguments that the zoo and the algorithm take."""

import inspect
import re
from collections.abc import Callable, Mapping
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from sb3_treegen.checks import nearest
from sb3_treegen.zoo.files import ConfigError

_ZOO_KEYS: dict[str, Any] = {
    "n_timesteps": int,
    "n_envs": int,
    "frame_stack": int,
    "policy": str | type,
    "normalize": bool | dict | str,
    "env_kwargs": dict,
    "monitor_kwargs": dict | str,
    "env_wrapper": str | list | dict | type,
    "vec_env_wrapper": str | list | dict | type,
    "callback": str | list | dict | Callable,
}
_NOISE_KEYS = {"noise_type": str, "noise_std": float}
_FLAGS = {"env": "--env", "seed": "--seed", "device": "--device", "verbose": "--verbose"}
_FLAGS["tensorboard_log"] = "--tensorboard-log"
_EVALUATED = ("policy_kwargs", "replay_buffer_class", "replay_buffer_kwargs")  # by the zoo, if they are text
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
_LINEAR = re.compile(r"lin_(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    dict: "a mapping",
    list: "a list",
    tuple: "a list",
    NoneType: "null",
}


def checked(entry: Mapping[str, Any], algorithm: type) -> dict[str, Any]:
    """The entry, with whole numbers as ints and without the zoo's keys that are null."""
    arguments = inspect.signature(algorithm).parameters
    hints = {name: x.annotation for name, x in arguments.items() if name != "_init_setup_model"}
    if any(x.kind is x.VAR_KEYWORD for x in arguments.values()):
        hints = dict.fromkeys(entry, Any) | hints
    zoo_hints = _ZOO_KEYS | (_NOISE_KEYS if "action_noise" in hints else {})
    hints, settings = hints | zoo_hints, {}
    for key, value in entry.items():
        if key in _FLAGS:
            raise ConfigError(f"{key!r} cannot be among the settings. Use the flag {_FLAGS[key]}.")
        if key not in hints:
            raise ConfigError(f"{algorithm.__name__} has no setting {key!r}. {nearest(key, hints)}")
        if value is not None or key not in zoo_hints:
            settings[key] = _typed(key, value, hints[key])
    for key in ("n_timesteps", "n_envs", "frame_stack"):
        if settings.get(key, 1) < 1:
            raise ConfigError(f"{key} must be at least 1, not {settings[key]}.")
    return settings


def _typed(key: str, value: Any, hint: Any) -> Any:
    if hint in (Any, inspect.Parameter.empty) or isinstance(hint, str):  # in an algorithm of the user's own
        return value
    kinds = _alternatives(hint)
    if isinstance(value, str) and (key in _EVALUATED or (key in SCHEDULES and _LINEAR.fullmatch(value))):
        return value
    if int in kinds and float not in kinds and isinstance(value, float) and value.is_integer():
        return int(value)
    if any(_fits(value, kind) for kind in kinds):
        return value
    words = [_WORDS.get(kind, repr(kind)) for kind in kinds if kind in _WORDS or isinstance(kind, str)]
    words += ["a schedule such as lin_0.001"] * (key in SCHEDULES)
    wanted = (
        " or ".join(dict.fromkeys(words)) if set(words) - {"null"} else "a Python object, in a .py config"
    )
    raise ConfigError(f"{key} must be {wanted}, not {value!r}.")


def _alternatives(hint: Any) -> list[Any]:
    """The classes, and the literal values, that a hint allows."""
    origin = get_origin(hint)
    if origin in (Union, UnionType):
        return [kind for member in get_args(hint) for kind in _alternatives(member)]
    return list(get_args(hint)) if origin is Literal else [origin or hint]


def _fits(value: Any, kind: Any) -> bool:
    if not isinstance(kind, type):
        return value == kind
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, {float: Real, tuple: (tuple, list)}.get(kind, kind))  # type: ignore[arg-type]
