"""The first two arguments of every algorithm."""

from typing import Any

from gymnasium import spaces
from gymnasium.error import UnregisteredEnv
from stable_baselines3.common.base_class import maybe_make_env

from sb3_treegen.spaces import ActionCodec, ActionGrid, ObservationCodec, is_picture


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
    env = make_env(env)
    if needs_env and hasattr(env, "observation_space"):  # refuse them before SB3 allocates buffers for them
        ObservationCodec(env.observation_space)
        ActionCodec(env.action_space, action_grid)
    return policy or policy_for(getattr(env, "observation_space", None)), env


def policy_for(space: spaces.Space | None) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if space is not None and is_picture(space) else "MlpPolicy"
