"""The transition model against real steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sb3_treegen.checks import check_count
from sb3_treegen.common.logged import Log, read_log
from sb3_treegen.common.model_training import ModelTrainer
from sb3_treegen.common.plans import imagine
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.plots.parts import CHOSEN, REAL, checked_dims, labels, new_figure, tree_policy

_RECENT = 1_000  # transitions
_LONGEST = 100  # steps of a trajectory
_MOST_DIMS = 12


def _recent(agent: Any, log: Log | None) -> tuple[SequenceReplayBuffer, np.ndarray]:
    """A buffer of the log or of the agent's own steps, and the indices of the latest."""
    policy, replay = tree_policy(agent), getattr(agent, "replay_buffer", None)
    log = getattr(agent, "transitions", None) if log is None else log
    if log is not None:
        transitions = read_log(log, policy)
        replay = SequenceReplayBuffer(len(transitions.rewards), policy.observation_space, policy.action_space)
        replay.add_log(transitions)
    if replay is None or not replay.size():
        raise ValueError(
            "The agent holds no real steps to compare with. Give a log, or load its replay buffer."
        )
    return replay, replay.latest(max(_RECENT // replay.n_envs, _LONGEST))


def imagined_trajectory(
    agent: Any, log: Log | None = None, dims: Sequence[int] | None = None, names: Sequence[str] | None = None
) -> Figure:
    """Up to 100 real steps in each dimension, and over them what the model imagines for the same actions.

    The model starts afresh from the real state every ``depth`` steps, as far as the search looks.

    :param agent: A TreeGenDQN, TreeGenA2C or Planner.
    :param log: Real transitions, in any form that ``learn_offline`` takes. None is the agent's own.
    :param dims: Which numbers of the flattened observation to draw. None is the first 12.
    :param names: One for each number of the observation.
    """
    (replay, starts), policy = _recent(agent, log), tree_policy(agent)
    indices, valid = replay.sequences(starts, _LONGEST)
    latest = len(starts) - 1 - valid.sum(0)[::-1].argmax()  # of the longest
    steps = replay.transitions(indices[valid[:, latest], latest])
    real = np.concatenate([steps.observations[:1], steps.next_observations])
    states, branches = policy.scales.to_states(real), policy.actions.to_branches(steps.actions)
    real, depth = real.reshape(len(real), -1), policy.rule.depth
    size = real.shape[1]
    dims, names = (
        checked_dims(range(min(size, _MOST_DIMS)) if dims is None else dims, size),
        labels(names, size),
    )

    columns = 1 + (len(dims) > 4)
    rows = -(-len(dims) // columns)
    figure = new_figure(9, 1 + 1.3 * max(rows, 2))
    panels = [
        figure.add_subplot(rows, columns, place + 1, ylabel=names[dim]) for place, dim in enumerate(dims)
    ]
    marks = np.where(policy.codec.categorical, "steps-mid", "default").tolist()
    for axes, dim in zip(panels, dims, strict=True):
        axes.plot(real[:, dim], color=REAL, linewidth=3, alpha=0.35, drawstyle=marks[dim])
    for start in range(0, len(branches), depth):
        future = imagine(policy.model, states[start, None], branches[None, start : start + depth])
        seen = policy.scales.to_rows(future.states[0, : future.length[0] + 1]).reshape(-1, size)
        for axes, dim in zip(panels, dims, strict=True):
            times = start + np.arange(len(seen))
            axes.plot(
                times, seen[:, dim], "o-", color=CHOSEN, markevery=[0], markersize=3, drawstyle=marks[dim]
            )
    figure.legend(
        panels[0].lines[:2],
        ["real", f"imagined, {depth} steps from each dot"],
        loc="outside upper center",
        ncols=2,
    )
    figure.supxlabel("step", fontsize="medium")
    return figure


def model_error(agent: Any, log: Log | None = None, depth: int | None = None) -> Figure:
    """The model's error after so many steps along the latest 1,000 real ones, as a share of the real change.

    :param agent: A TreeGenDQN, TreeGenA2C or Planner.
    :param log: Real transitions, in any form that ``learn_offline`` takes. None is the agent's own, which
        the model has mostly been trained on.
    :param depth: The most steps ahead. None is twice the agent's depth.
    """
    (replay, starts), policy = _recent(agent, log), tree_policy(agent)
    depth = 2 * policy.rule.depth if depth is None else check_count("depth", depth)
    errors = ModelTrainer(policy, bonus=0.0).errors_by_depth(replay, starts, depth)
    figure = new_figure(6, 3.6)
    axes = figure.subplots()
    axes.plot(range(1, len(errors) + 1), errors, "o-", color=CHOSEN, label="the model", clip_on=False)
    axes.axvline(policy.rule.depth, color=REAL, linestyle=":", label="the search's depth")
    axes.set(xlabel="steps ahead", ylabel="error, as a share of the real change", ylim=(0, None))
    axes.set_title("The model's error; predicting no change scores 1")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure
