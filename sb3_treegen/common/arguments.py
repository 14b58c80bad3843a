"""The first two arguments of every algorithm."""

from typing import Any

from gymnasium.error import UnregisteredEnv
from stable_baselines3.common.base_class import maybe_make_env

from sb3_treegen.spaces import ObservationCodec


def make_env(env: Any) -> Any:
    """The env of a registered name, and anything else as it is."""
    try:
        return maybe_make_env(env, verbose=0)
    except UnregisteredEnv as error:
        raise ValueError(f"Unknown env {env!r}. {error}") from error


def policy_and_env(policy: Any, env: Any, *, needs_env: bool) -> tuple[Any, Any]:
    """Accept ``Algorithm(env)`` beside SB3's ``Algorithm(policy, env)``."""
    names_policy = policy.endswith("Policy") if isinstance(policy, str) else isinstance(policy, type)
    if not names_policy:
        if env is not None:
            raise ValueError(f'Expected a policy such as "MlpPolicy" before the env, not {policy!r}.')
        policy, env = "MlpPolicy", policy
    if env is None and needs_env:
        raise ValueError("An env is needed: a Gymnasium env, a VecEnv or a registered name.")
    env = make_env(env)
    if hasattr(env, "observation_space"):  # refuse it before SB3 allocates a buffer for it
        ObservationCodec(env.observation_space)
    return policy, env
