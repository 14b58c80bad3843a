"""The first two arguments of every algorithm."""

from typing import Any

from gymnasium.error import UnregisteredEnv
from stable_baselines3.common.base_class import maybe_make_env

from sb3_treegen.spaces import ActionCodec, ActionGrid, ObservationCodec


def make_env(env: Any) -> Any:
    """The env of a registered name, and anything else as it is."""
    try:
        return maybe_make_env(env, verbose=0)
    except UnregisteredEnv as error:
        raise ValueError(f"Unknown env {env!r}. {error}") from error


def policy_and_env(policy: Any, env: Any, action_grid: ActionGrid, *, needs_env: bool) -> tuple[Any, Any]:
    """Accept ``Algorithm(env)`` beside SB3's ``Algorithm(policy, env)``."""
    names_policy = policy.endswith("Policy") if isinstance(policy, str) else isinstance(policy, type)
    if policy is not None and not names_policy:
        if env is not None:
            raise ValueError(f'Expected a policy such as "MlpPolicy" before the env, not {policy!r}.')
        policy, env = None, policy
    if env is None and needs_env:
        raise ValueError("An env is needed: a Gymnasium env, a VecEnv or a registered name.")
    env, is_dict = make_env(env), False
    if needs_env and hasattr(env, "observation_space"):  # refuse them before SB3 allocates buffers for them
        is_dict = ObservationCodec(env.observation_space).is_dict
        ActionCodec(env.action_space, action_grid)
    return policy or ("MultiInputPolicy" if is_dict else "MlpPolicy"), env
