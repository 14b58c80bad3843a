"""Masks in the zoo's evaluations, which pass none."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import rl_zoo3.utils
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv

from sb3_treegen.common.algorithm import Algorithm
from sb3_treegen.common.raw_env import has_masks
from sb3_treegen.zoo.algorithms import ALGORITHMS


def _predict_in(env: VecEnv, agent: Algorithm, *args: Any, **kwargs: Any) -> Any:
    kwargs["action_masks"] = env.env_method("action_masks") if has_masks(env) else None
    return Algorithm.predict(agent, *args, **kwargs)


def evaluate_with_masks(model: Any, env: Any, *args: Any, **kwargs: Any) -> Any:
    """SB3's ``evaluate_policy``. That of sb3-contrib would drop the rest of each plan."""
    if isinstance(model, Algorithm):
        model = SimpleNamespace(predict=partial(_predict_in, env, model))
    return evaluate_policy(model, env, *args, **kwargs)


@contextmanager
def playing_with_masks() -> Iterator[None]:
    """Within the block, our agents read the masks of the env that ``enjoy`` or ``record_video`` has made."""
    create, envs = rl_zoo3.utils.create_test_env, []

    def create_test_env(*args: Any, **kwargs: Any) -> VecEnv:
        envs.append(create(*args, **kwargs))
        return envs[-1]

    def predict(agent: Algorithm, *args: Any, **kwargs: Any) -> Any:
        return _predict_in(envs[-1], agent, *args, **kwargs)

    with (
        patch("rl_zoo3.create_test_env", create_test_env),
        patch("rl_zoo3.utils.create_test_env", create_test_env),
        patch.dict(
            rl_zoo3.ALGOS,
            {name: type(x.__name__, (x,), {"predict": predict}) for name, x in ALGORITHMS.items()},
        ),
    ):
        yield
