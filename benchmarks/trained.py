"""Stock agents, half trained and fully trained, for Planner to search on top of."""

import io
import pickle
from pathlib import Path
from typing import NamedTuple

import torch as th
from sb3_contrib import QRDQN
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.agents import peer
from benchmarks.harness import Judge
from benchmarks.tasks import TASKS, Task

ALGORITHMS: dict[str, type[BaseAlgorithm]] = {"dqn": DQN, "qrdqn": QRDQN, "ppo": PPO}
STAGES = ("half", "full")
_CARTPOLE_HALF = 4_096  # steps, on SB3's own defaults


class Checkpoint(NamedTuple):
    steps: int
    agent: bytes
    normalizer: bytes


def _checkpoint(model: BaseAlgorithm) -> Checkpoint:
    model.save(file := io.BytesIO())
    return Checkpoint(model.num_timesteps, file.getvalue(), pickle.dumps(model.get_vec_normalize_env()))


class _Keeper(Judge):
    """Keeps the agent of every evaluation, and stops at the first solve after ``least`` steps."""

    def __init__(self, task: Task, least: int) -> None:
        super().__init__(task)
        self.least = least
        self.kept: list[Checkpoint] = []

    def passes(self) -> list[bool]:
        assert self.task.threshold is not None
        return [evaluation.score >= self.task.threshold for evaluation in self.curve]

    def _on_step(self) -> bool:
        super()._on_step()
        if len(self.kept) == len(self.curve):
            return True
        self.kept.append(_checkpoint(self.model))
        return self.num_timesteps < self.least or not self.passes()[-1]


def _train(name: str, algorithm: str, seed: int) -> dict[str, Checkpoint]:
    th.set_num_threads(1)
    task, cls = TASKS[name], ALGORITHMS[algorithm]
    entry = peer(cls, task, seed)
    keeper = _Keeper(task, entry.budget // 10)
    full = _checkpoint(entry.construct().learn(entry.budget, callback=keeper))
    if name == "cartpole":
        stock = cls("MlpPolicy", task.make_env(), seed=seed, device="cpu")  # type: ignore[call-arg]
        return {"half": _checkpoint(stock.learn(_CARTPOLE_HALF)), "full": full}
    solved = next((x for x, passed in zip(keeper.kept, keeper.passes(), strict=True) if passed), full)
    return {"half": min(keeper.kept, key=lambda x: abs(x.steps - solved.steps / 2)), "full": full}


def trained(folder: Path, name: str, algorithm: str, stage: str, seed: int) -> BaseAlgorithm:
    """An agent with its ``VecNormalize``, if it has one. It is trained once, and kept in ``folder``."""
    path = folder / f"{name}_{algorithm}_{seed}.pkl"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(_train(name, algorithm, seed)))
    checkpoint = pickle.loads(path.read_bytes())[stage]
    env = make_vec_env(TASKS[name].make_env)
    if normalizer := pickle.loads(checkpoint.normalizer):
        normalizer.set_venv(env)
    return ALGORITHMS[algorithm].load(io.BytesIO(checkpoint.agent), normalizer or env, device="cpu")
