"""The general form of the whole agent, which is what runs on any device but the CPU."""

import numpy as np
import pytest
import torch as th
from stable_baselines3 import DQN, PPO
from torch._subclasses import FakeTensor, FakeTensorMode

from sb3_treegen import Planner, TreeGenA2C, TreeGenDQN
from sb3_treegen.a2c.gradient import set_policy_gradient
from sb3_treegen.envs import mountain_car_dynamics
from sb3_treegen.nets import Mlp
from sb3_treegen.search import Roots, Rule
from tests.worlds import quick, stored

ENVS = ["Acrobot-v1", "FrozenLake-v1"]
ALGORITHMS = [TreeGenDQN, TreeGenA2C]
needs_gpu = pytest.mark.skipif(not th.cuda.is_available(), reason="needs a GPU")


def few_updates(env, **settings):
    """So few that rounding has no time to make two runs part ways."""
    return quick(env, trust=0.8, beam_width=4, learning_starts=60, **settings).learn(65)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("env", ENVS)
def test_the_general_form_learns_what_the_compiled_one_does(env, algorithm, monkeypatch):
    reference = few_updates(env, algorithm=algorithm)
    assert reference.policy.search_form == "compiled"
    observations = stored(reference).observations.squeeze()
    expected = reference.plan(observations)
    monkeypatch.setattr(Mlp, "compiled", lambda self: None)
    model = few_updates(env, algorithm=algorithm)
    assert model.policy.search_form == "general"
    for got, wanted in zip(model.plan(observations), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.parametrize("env", ENVS)
def test_no_tensor_strays_from_the_policys_device(env, monkeypatch):
    """Fake tensors hold no data, but refuse to mix devices as real ones do."""
    policy, devices = quick(env).policy, set()

    def numpy(tensor, force=False):
        assert force
        devices.add(tensor.device.type)
        return np.zeros(tuple(tensor.shape))

    monkeypatch.setattr(FakeTensor, "numpy", numpy)
    size, n_actions = policy.scales.codec.size, policy.actions.n_branches
    states = np.zeros((2, size), np.float32)
    roots = Roots(states, np.ones((2, n_actions), bool), np.zeros((2, 3, size), np.float32))
    with FakeTensorMode():
        for net in (policy.q_net, policy.q_net_target, policy.dynamics.net):
            net.flat = th.nn.Parameter(th.empty(net.flat.shape, device="meta"), requires_grad=False)
        for rule in (Rule(4, 4, 0.9, 0.5), Rule(4, None, 0.9, 0.5), Rule(4, 4, 0.9, 0.5, greedy=True)):
            assert policy.search(roots, rule, policy.q_net).actions.shape == (2, 4)
        policy.dynamics.step_all(states)
        policy.q_net.infer(states)
    assert devices == {"meta"}


def test_no_tensor_strays_from_the_actors_device(monkeypatch):
    model = quick(algorithm=TreeGenA2C, trust=0.8).learn(32)
    model._draw(0)
    actor = model.policy.actor
    monkeypatch.setattr(FakeTensor, "item", lambda tensor: 0.0)
    with FakeTensorMode():
        actor.net.flat = th.nn.Parameter(th.empty(actor.net.flat.shape, device="meta"))
        actor.log_sharpness = th.nn.Parameter(th.empty((), device="meta"))
        set_policy_gradient(actor, model._draws, np.ones(1, np.float32), ent_coef=0.1)
    assert [x.grad.device.type for x in actor.parameters()] == ["meta", "meta"]


@needs_gpu
@pytest.mark.parametrize("algorithm", [DQN, PPO])
def test_a_planner_over_an_agent_on_cuda_plans_as_on_the_cpu(algorithm, tmp_path):
    agent = algorithm("MlpPolicy", "MountainCar-v0", seed=0, device="cuda")
    Planner(agent, dynamics=mountain_car_dynamics, rollout_steps=3).save(tmp_path / "planner")
    on_gpu, on_cpu = (Planner.load(tmp_path / "planner", x).plan([-0.5, 0]) for x in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.action_values, on_cpu.action_values, atol=1e-3)
    assert Planner(agent).fit("MountainCar-v0", 100, 10).predict([-0.5, 0])[0] in range(3)


@needs_gpu
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("env", ENVS)
def test_cuda_learns_what_the_cpu_does_and_files_cross_over(env, algorithm, tmp_path):
    on_gpu, on_cpu = (few_updates(env, algorithm=algorithm, device=x) for x in ("cuda", "cpu"))
    assert on_gpu.policy.search_form == "general"
    observations = stored(on_cpu).observations.squeeze()
    expected = on_cpu.plan(observations).action_values
    on_gpu.save(tmp_path / "gpu")
    on_cpu.save(tmp_path / "cpu")
    for model in (
        on_gpu,
        algorithm.load(tmp_path / "gpu"),
        algorithm.load(tmp_path / "cpu", device="cuda"),
    ):
        np.testing.assert_allclose(model.plan(observations).action_values, expected, atol=1e-2)
        model.set_env(on_cpu.get_env())
        model.learn(70)
