"""Time the search alone: ``python -m benchmarks.search TABLE``. ``peers`` and ``gpu`` need JAX."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from threadpoolctl import threadpool_limits
lazy import jax
lazy from jax import numpy as jnp

from benchmarks.results import markdown
from benchmarks.timing import microseconds
from sb3_treegen.dqn import MlpPolicy
from sb3_treegen.nets import Mlp, to_device
from sb3_treegen.search import Roots, Rule, general_search, on_host, tree_size
from sb3_treegen.search.residual import ENDING

SIZE, NET_ARCH, GAMMA, TRUST = 6, [32, 64, 32], 0.99, 0.9


class Tree:
    """One search through untrained networks, in which no path ends."""

    def __init__(
        self, envs: int, n_actions: int, depth: int, beam: int | None = None, device: str = "cpu"
    ) -> None:
        th.manual_seed(0)
        space = spaces.Box(-9, 9, (SIZE,))
        self.policy = MlpPolicy(space, spaces.Discrete(n_actions), lambda _: 0, net_arch=NET_ARCH).to(device)
        self.policy.dynamics.limits[:, SIZE:] = [[1], [-1], [1]]
        self.roots = Roots(np.random.default_rng(0).normal(size=(envs, SIZE)).astype(np.float32))
        self.rule, self.n_actions = Rule(depth, beam, GAMMA, TRUST), n_actions

    def ours(self) -> np.ndarray:
        return self.policy.search(self.roots, self.rule, self.policy.q_net).action_values

    def eager(self) -> np.ndarray:
        policy, roots = self.policy, to_device(self.roots, self.policy.device)
        return on_host(general_search(policy.dynamics.expand, policy.q_net, self.rule, roots)).action_values

    def flops(self) -> float:
        nodes = tree_size(self.rule, self.n_actions)
        model, q = (int(x.sizes[:-1] @ x.sizes[1:]) for x in (self.policy.dynamics.net, self.policy.q_net))
        return 2 * len(self.roots.states) * (nodes * q + (nodes - 1) / self.n_actions * model)

    def under_jax(self) -> Callable[[], np.ndarray]:
        """The same full tree under ``jax.jit``, from the host to the host. It finds values, but no path."""

        def weights(net: Mlp) -> list:
            return [[jnp.asarray(x.numpy(force=True)) for x in layer] for layer in net.layers()]

        def forward(layers: list, x: Any) -> Any:
            for index, (matrix, biases) in enumerate(layers):
                x = (jax.nn.relu(x) if index else x) @ matrix + biases
            return x

        def values(parameters: tuple, states: Any, depth: int = self.rule.depth) -> Any:
            model, q_net, (scale, low, high), fences = parameters
            q = forward(q_net, states)
            if depth == 1:
                return q
            heads = forward(model, states).reshape(*q.shape, -1)
            parents = jnp.pad(states, ((0, 0), (0, ENDING)))[:, None]
            outcomes = jnp.clip(parents + heads[..., : SIZE + ENDING] * scale, low, high)
            children, logits = outcomes[..., :SIZE], heads[..., SIZE + ENDING]
            reward, last_reward, bonus = jnp.moveaxis(outcomes[..., SIZE:], -1, 0)
            ends = (logits > 0) | ((children < fences[0]) | (children > fences[1])).any(-1)
            goes_on = jnp.where(ends, 0, jax.nn.sigmoid(-logits))
            deeper = values(parameters, children.reshape(-1, SIZE), depth - 1).max(1).reshape(q.shape)
            return q + TRUST * (goes_on * (reward + GAMMA * deeper) + (1 - goes_on) * last_reward + bonus - q)

        dynamics, jitted = self.policy.dynamics, jax.jit(values)
        nets = weights(dynamics.net), weights(self.policy.q_net)
        parameters = *nets, jnp.asarray(dynamics.limits), jnp.asarray(dynamics.fences)
        np.testing.assert_allclose(jitted(parameters, self.roots.states), self.ours(), atol=2e-3)
        return lambda: np.asarray(jitted(parameters, self.roots.states))


def peers() -> list[tuple]:
    """On one core, where JAX's threads must share it too."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    square = np.random.default_rng(0).random((1024, 1024), np.float32)
    rows: list[tuple] = [("actions, depth", "nodes", "ours", "eager torch", "jax.jit", "ours against sgemm")]
    for n_actions, depth in (2, 3), (2, 5), (3, 5), (2, 10), (3, 10), (3, 13):
        tree = Tree(1, n_actions, depth)
        ours, sgemm = microseconds([tree.ours, lambda: square @ square], rounds=5)
        times = microseconds([tree.ours, tree.eager, tree.under_jax()], rounds=5)
        share, nodes = tree.flops() / ours / (2 * 1024**3 / sgemm), tree_size(tree.rule, n_actions)
        rows.append((f"{n_actions}, {depth}", f"{nodes:,}", *(f"{x:,.0f}" for x in times), f"{share:.0%}"))
    return rows


def growth() -> list[tuple]:
    sizes = (1, 3, 10), (1, 3, 100), (16, 3, 10), (160, 3, 10), (1, 4, 10), (1, 40, 10)
    trees = [Tree(*size, beam=8 if size[1] == 3 else 64) for size in sizes]
    rows = zip(sizes, trees, microseconds([tree.ours for tree in trees]), strict=True)
    header = "envs", "actions", "depth", "beam", "µs"
    return [header, *((*size, tree.rule.beam_width, f"{x:,.0f}") for size, tree, x in rows)]


def threads() -> list[tuple]:
    def on(count: int, tree: Tree) -> None:
        th.set_num_threads(count)
        tree.ours()

    counts = sorted({1, 2, min(len(os.sched_getaffinity(0)), 8)})
    rows: list[tuple] = [
        ("envs", "actions", "depth", "beam", *(f"{x} thread{'s' * (x > 1)}" for x in counts))
    ]
    for size in (1, 3, 10, None), (1, 3, 13, None), (256, 3, 10, 8):
        times = microseconds([partial(on, x, Tree(*size)) for x in counts], time.perf_counter)
        rows.append((*size, *(f"{x:,.0f}" for x in times)))
    return rows


def gpu() -> list[tuple]:
    rows: list[tuple] = [("envs", "actions", "depth", "ours", "eager torch", "jax.jit")]
    for size in (1, 2, 3), (1, 3, 5), (16, 3, 5), (1, 3, 10), (1_024, 3, 5), (1, 3, 13):
        tree = Tree(*size, device="cuda")
        times = microseconds([tree.ours, tree.eager, tree.under_jax()], time.perf_counter, 5)
        rows.append((*size, *(f"{x:,.0f}" for x in times)))
    return rows


def main() -> None:
    tables = {x.__name__: x for x in (peers, growth, threads, gpu)}
    parser = argparse.ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument("table", choices=tables)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    th.set_num_threads(1)
    threadpool_limits(1)
    print(markdown(tables[parser.parse_args().table]()))


if __name__ == "__main__":
    main()
