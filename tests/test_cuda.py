"""What needs a GPU: `make test-gpu`."""

import copy

import numpy as np
import pytest
import torch as th
from stable_baselines3 import DQN, PPO

from sb3_treegen import HaarFeaturesExtractor, HaarSarsa, Planner, TreeGenDQN
from sb3_treegen.common import searching
from sb3_treegen.common.frames import Frames
from sb3_treegen.common.updates import Updater
from sb3_treegen.envs import mountain_car_dynamics
from sb3_treegen.nets import Graphs, graphs
from sb3_treegen.search import Roots, Rule
from tests.worlds import ALGORITHMS, DEVICE_WORLDS, Catch, assert_plans_alike, few_updates, quick, stored

pytestmark = pytest.mark.skipif(not th.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def replays(monkeypatch):
    """A list that grows by one at each replay of a graph."""
    calls, replay = [], th.cuda.CUDAGraph.replay
    monkeypatch.setattr(th.cuda.CUDAGraph, "replay", lambda self: calls.append(replay(self)))
    monkeypatch.setattr(th.backends.cudnn, "allow_tf32", False)
    return calls


def test_a_graph_takes_new_arrays_and_floats_and_a_new_shape_gets_its_own(replays, monkeypatch):
    monkeypatch.setattr(graphs, "_KEPT", 2)
    cache, rng = Graphs(), np.random.default_rng(0)
    for size in [3] * 4 + [4] * 4 + [5] * 4 + [3] * 4:
        x, scale = rng.normal(size=size), rng.normal()
        result = cache.call(
            "key", th.device("cuda"), lambda x, rest: (x * rest[0] + rest[1], None), x, (scale, 2)
        )
        np.testing.assert_allclose(result[0], x * scale + 2)
    assert len(replays) == 8


@pytest.mark.parametrize("world", ["vectors", "cells", "masks"])
@pytest.mark.parametrize("beam_width", [None, 2, 4])
def test_a_search_as_a_graph_follows_the_model_and_equals_the_compiled_one(
    world, beam_width, replays, monkeypatch
):
    policy, rng = few_updates(world, TreeGenDQN, device="cuda").policy, np.random.default_rng(0)
    replays.clear()
    for turn in range(5):
        policy.dynamics.limits[0] *= 1.1
        states = rng.normal(size=(9, policy.scales.codec.size)).astype(np.float32)
        roots, rule = Roots(states), Rule(4, beam_width, 0.9, 0.5 + turn / 10, keep_leaves=True)
        monkeypatch.setattr(searching, "_WORTH_A_GPU", np.inf)
        wanted = policy.search(roots, rule, policy.q_net)
        monkeypatch.setattr(searching, "_WORTH_A_GPU", 0)
        got = policy.search(roots, rule, policy.q_net)
        np.testing.assert_allclose(got.action_values, wanted.action_values, atol=1e-4)
        np.testing.assert_array_equal(got.leaves.roots, wanted.leaves.roots)
    assert len(replays) == 3


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("world", DEVICE_WORLDS)
def test_cuda_learns_what_the_cpu_does_and_files_cross_over(world, algorithm, replays, tmp_path):
    on_gpu, on_cpu = (few_updates(world, algorithm, device=x, max_grad_norm=1.0) for x in ("cuda", "cpu"))
    assert len(replays) >= 3
    on_gpu.save(tmp_path / "gpu")
    on_cpu.save(tmp_path / "cpu")
    loaded = algorithm.load(tmp_path / "gpu"), algorithm.load(tmp_path / "cpu", device="cuda")
    for model in (on_gpu, *loaded):
        assert_plans_alike(model, on_cpu)
        model.set_env(on_cpu.get_env())
        model.learning_starts = 20
        assert model.learn(64)._n_updates > on_cpu._n_updates
    copy.deepcopy(on_gpu.policy)


@pytest.mark.parametrize("world", DEVICE_WORLDS)
def test_graphs_follow_replaced_parameters_and_optimizer_states(world, replays):
    on_gpu, on_cpu = (few_updates(world, TreeGenDQN, device=x) for x in ("cuda", "cpu"))
    on_gpu.set_parameters(copy.deepcopy(on_cpu.get_parameters()))
    for model in [on_gpu, on_cpu] * 6:
        model.train(2, 16)
    assert_plans_alike(on_gpu, on_cpu)


@pytest.mark.parametrize("switch", [(Updater, "_is_one_graph"), (Frames, "_has_room")])
def test_images_are_learned_alike_with_no_graph_or_no_room(switch, replays, monkeypatch):
    reference = few_updates("images", TreeGenDQN, device="cuda")
    assert reference.model_trainer._frames.held[0].dtype == th.uint8
    monkeypatch.setattr(*switch, lambda *_: False)
    assert_plans_alike(few_updates("images", TreeGenDQN, device="cuda"), reference)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("MountainCar-v0", {"dynamics": mountain_car_dynamics}),
        ("MountainCar-v0", {"policy_kwargs": {"features_extractor_class": HaarFeaturesExtractor}}),
        ("MountainCar-v0", {"policy_kwargs": {"optimizer_class": th.optim.RMSprop}}),
        ("MountainCar-v0", {"policy_kwargs": {"activation_fn": th.nn.Tanh}}),
        ("MountainCar-v0", {"trust": 0.0}),
        (Catch(zoom=8), {}),
    ],
)
def test_what_users_bring_trains_on_cuda(algorithm, env, settings, tmp_path):
    model = quick(env, algorithm, device="cuda", **settings).learn(80)
    model.save(tmp_path / "agent")
    values = algorithm.load(tmp_path / "agent").plan(stored(model).observations).action_values
    assert model._n_updates
    np.testing.assert_allclose(
        model.plan(stored(model).observations).action_values, values, rtol=0.05, atol=0.05
    )


def test_haar_sarsa_on_cuda_is_the_cpus(tmp_path):
    on_gpu, on_cpu = (HaarSarsa("CartPole-v1", seed=0, device=x).learn(1_500) for x in ("cuda", "cpu"))
    on_gpu.save(tmp_path / "gpu")
    on_cpu.save(tmp_path / "cpu")
    for model in (on_gpu, HaarSarsa.load(tmp_path / "gpu"), HaarSarsa.load(tmp_path / "cpu", device="cuda")):
        np.testing.assert_array_equal(model.action_values(np.zeros(4)), on_cpu.action_values(np.zeros(4)))


@pytest.mark.parametrize("algorithm", [DQN, PPO])
def test_a_planner_over_an_agent_on_cuda_plans_as_on_the_cpu(algorithm, tmp_path):
    agent = algorithm("MlpPolicy", "MountainCar-v0", seed=0, device="cuda")
    Planner(agent, dynamics=mountain_car_dynamics, rollout_steps=3).save(tmp_path / "planner")
    on_gpu, on_cpu = (Planner.load(tmp_path / "planner", x).plan([-0.5, 0]) for x in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.action_values, on_cpu.action_values, atol=1e-3)
    assert Planner(agent).fit("MountainCar-v0", 100, 10).predict([-0.5, 0])[0] in range(3)
