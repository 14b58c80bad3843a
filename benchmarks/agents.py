"""The contestants: ours on their defaults, the peers on the zoo's tuned settings."""

import ast
import os
from collections.abc import Callable
from functools import partial
from importlib import metadata, resources
from typing import Any, NamedTuple

import gymnasium as gym
import yaml
from sb3_contrib import QRDQN
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
lazy import sbx

from benchmarks.dynamics import DYNAMICS
from benchmarks.tabular import PENALTIES, OptimisticQLearning
from benchmarks.tasks import TASKS, Task
from sb3_treegen import HaarFeaturesExtractor, HaarSarsa, TreeGenA2C, TreeGenDQN
from sb3_treegen.spaces.images import ImageExtractor

OURS = {"treegen_dqn": TreeGenDQN, "treegen_a2c": TreeGenA2C, "haar_sarsa": HaarSarsa}


class Entry(NamedTuple):
    """How to construct an agent, and the steps that it may take."""

    construct: Callable[[], BaseAlgorithm]
    budget: int


def ours(algorithm: Callable[..., BaseAlgorithm], task: Task, seed: int, **settings: Any) -> Entry:
    construct = partial(algorithm, env=task.make_env(), seed=seed, device="cpu", **settings)
    return Entry(construct, budget=max(5 * task.horizon, 100_000))


def known(task: Task, seed: int) -> Entry:
    (dynamics,) = (f for name, f in DYNAMICS.items() if TASKS[name].env_id == task.env_id)
    return ours(TreeGenDQN, task, seed, dynamics=dynamics)


def tuned(name: str, task: Task, seed: int) -> Entry:
    """One of ours, on the entry that it ships for the zoo."""
    entries = yaml.safe_load((resources.files("sb3_treegen.zoo_configs") / f"{name}.yml").read_text())
    settings = {key: x for key, x in entries[task.env_id].items() if key != "n_timesteps"}
    return ours(OURS[name], task, seed, **settings)


def tabular(task: Task, seed: int) -> Entry:
    optimism = 20.0 if task.env_id == PENALTIES else 1.0
    return Entry(partial(OptimisticQLearning, task.make_env(), optimism, seed), budget=100_000)


def zoo_settings(algorithm: type[BaseAlgorithm], task: Task) -> dict[str, Any]:
    """The zoo's entry for the task's env, or Acrobot's where it has none for these actions."""
    # Read as a file, since importing rl_zoo3 patches TimeLimit for the whole process.
    name = f"rl_zoo3/hyperparams/{algorithm.__name__.lower()}.yml"
    entries = yaml.safe_load(metadata.distribution("rl_zoo3").locate_file(name).read_text())
    same_actions = task.make_env().action_space == gym.make(task.env_id).action_space
    settings = entries[task.env_id if same_actions and task.env_id in entries else "Acrobot-v1"]
    for key, value in settings.items():
        if key == "policy_kwargs":
            call = ast.parse(value, mode="eval").body
            assert isinstance(call, ast.Call)
            settings[key] = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
        elif isinstance(value, str) and value.startswith("lin_"):
            settings[key] = LinearSchedule(float(value.removeprefix("lin_")), 0.0, 1.0)
    return settings


def peer(algorithm: type[BaseAlgorithm], task: Task, seed: int, **policy_kwargs: Any) -> Entry:
    settings = zoo_settings(algorithm, task)
    settings.setdefault("policy_kwargs", {}).update(policy_kwargs)
    budget = int(settings.pop("n_timesteps"))
    env: VecEnv = make_vec_env(task.make_env, settings.pop("n_envs", 1), seed)
    if settings.pop("normalize", False):
        env = VecNormalize(env, gamma=settings.get("gamma", 0.99))
    return Entry(partial(algorithm, env=env, seed=seed, device="cpu", **settings), budget)


def sbx_dqn(task: Task, seed: int) -> Entry:
    """SBX's DQN on the zoo's settings for SB3's. It needs the ``jax`` extra."""
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    return peer(sbx.DQN, task, seed)


def dqn_on_pixels(task: Task, seed: int) -> Entry:
    """The settings of MinAtar's example DQN, with Adam, on our own default extractor."""
    budget = 200_000
    construct = partial(
        DQN,
        "CnnPolicy",
        task.make_env(),
        learning_rate=2.5e-4,
        buffer_size=100_000,
        learning_starts=5_000,
        train_freq=1,
        target_update_interval=1_000,
        exploration_fraction=100_000 / budget,
        exploration_final_eps=0.1,
        policy_kwargs={"features_extractor_class": ImageExtractor, "optimizer_kwargs": {"fused": True}},
        seed=seed,
        device="cpu",
    )
    return Entry(construct, budget)


_EXTRACTORS: dict[str, dict[str, Any]] = {
    "haar": {"features_extractor_class": HaarFeaturesExtractor},
    "scaled": {
        "features_extractor_class": HaarFeaturesExtractor,
        "features_extractor_kwargs": {"n_features": 0},
    },
}
AGENTS: dict[str, Callable[[Task, int], Entry]] = {
    **{name: partial(ours, cls) for name, cls in OURS.items()},
    "haar_sarsa_zoo": partial(tuned, "haar_sarsa"),
    "treegen_dqn_depth1": partial(ours, TreeGenDQN, depth=1),
    "treegen_dqn_known": known,
    "treegen_dqn_replan3": partial(ours, TreeGenDQN, replan_every=3),
    **{f"treegen_dqn_ratio{ratio}": partial(ours, TreeGenDQN, replay_ratio=ratio) for ratio in (0.25, 4, 16)},
    "treegen_a2c_depth1": partial(ours, TreeGenA2C, depth=1),
    "q_learning": tabular,
    "treegen_dqn_cnn": partial(ours, TreeGenDQN, policy="CnnPolicy"),
    "dqn_cnn": dqn_on_pixels,
    "sbx_dqn": sbx_dqn,
    **{cls.__name__.lower(): partial(peer, cls) for cls in (DQN, QRDQN, A2C, PPO, SAC)},
    **{
        f"{cls.__name__.lower()}_{name}": partial(peer, cls, **settings)
        for cls in (DQN, PPO)
        for name, settings in _EXTRACTORS.items()
    },
}
