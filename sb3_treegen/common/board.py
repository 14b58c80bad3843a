"""What goes to TensorBoard alone, and at once."""

import inspect
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import HParam, Logger, TensorBoardOutputFormat

_NOT_HYPERPARAMETERS = {"self", "policy", "env", "verbose", "tensorboard_log", "stats_window_size"}
_METRICS = "rollout/ep_rew_mean", "rollout/ep_len_mean", "eval/mean_reward"


def boards(logger: Logger) -> list[TensorBoardOutputFormat]:
    return [output for output in logger.output_formats if isinstance(output, TensorBoardOutputFormat)]


def write(logger: Logger, values: dict[str, Any], step: int) -> None:
    """Unlike ``Logger.dump``, this leaves the means that are being gathered as they are."""
    for board in boards(logger):
        board.write(values, dict.fromkeys(values, ()), step)


def write_hyperparameters(agent: BaseAlgorithm) -> None:
    """The constructor's arguments, for the HParams tab."""
    if not boards(agent.logger):
        return
    names = inspect.signature(type(agent).__init__).parameters.keys() - _NOT_HYPERPARAMETERS
    settings = {name: _plain(getattr(agent, name)) for name in sorted(names) if hasattr(agent, name)}
    settings = {"algorithm": type(agent).__name__, "n_envs": agent.n_envs, **settings}
    write(agent.logger, {"hparams": HParam(settings, dict.fromkeys(_METRICS, 0.0))}, agent.num_timesteps)


def _plain(value: Any) -> bool | str | float:
    value = getattr(value, "val", value)  # the zoo turns a number into a constant schedule
    return value if isinstance(value, str | int | float) else getattr(value, "__qualname__", str(value))
