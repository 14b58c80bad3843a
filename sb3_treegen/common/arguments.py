"""Checks of what users pass, each with an error that names the argument."""

from collections.abc import Collection, Iterable
from math import inf
from numbers import Integral, Real
from typing import Any

from gymnasium.error import UnregisteredEnv
from stable_baselines3.common.base_class import maybe_make_env

from sb3_treegen.spaces import ObservationCodec


def check_count(name: str, value: Any, least: int = 1) -> int:
    """A whole number as an int, so that ``1e5`` is as good as ``100_000``."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_whole or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, most: float = inf, *, positive: bool = False) -> float:
    """A number from 0 to ``most``, as a float."""
    if (
        not isinstance(value, Real)
        or not 0 <= float(value) <= most
        or value == inf
        or (positive and value == 0)
    ):
        bounds = f"{'(' if positive else '['}0, {most:g}{')' if most == inf else ']'}"
        raise ValueError(f"{name} must be a number in {bounds}, not {value!r}.")
    return float(value)


def policy_and_env(policy: Any, env: Any, *, needs_env: bool) -> tuple[Any, Any]:
    """Accept ``Algorithm(env)`` beside SB3's ``Algorithm(policy, env)``."""
    names_policy = policy.endswith("Policy") if isinstance(policy, str) else isinstance(policy, type)
    if not names_policy:
        if env is not None:
            raise ValueError(f'Expected a policy such as "MlpPolicy" before the env, not {policy!r}.')
        policy, env = "MlpPolicy", policy
    if env is None and needs_env:
        raise ValueError("An env is needed: a Gymnasium env, a VecEnv or a registered name.")
    try:
        env = maybe_make_env(env, verbose=0)
    except UnregisteredEnv as error:
        raise ValueError(f"Unknown env {env!r}. {error}") from error
    if hasattr(env, "observation_space"):  # refuse it before SB3 allocates a buffer for it
        ObservationCodec(env.observation_space)
    return policy, env


def check_keys(name: str, given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise ValueError(f"{name} has no {unknown[0]!r}. It takes {', '.join(known)}.")
