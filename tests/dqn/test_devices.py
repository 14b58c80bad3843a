"""The general form of the whole agent, which is what runs on any device but the CPU."""

import numpy as np
import pytest
import torch as th
from torch._subclasses import FakeTensor, FakeTensorMode

from sb3_treegen import TreeGenDQN
from sb3_treegen.nets import Mlp
from sb3_treegen.search import Roots, Rule
from tests.worlds import quick, stored

ENVS = ["Acrobot-v1", "FrozenLake-v1"]


def few_updates(env, **settings):
    """So few that rounding has no time to make two runs part ways."""
    return quick(env, trust=0.8, beam_width=4, learning_starts=60, **settings).learn(65)


@pytest.mark.parametrize("env", ENVS)
def test_the_general_form_learns_what_the_compiled_one_does(env, monkeypatch):
    reference = few_updates(env)
    assert reference.policy.search_form == "compiled"
    observations = stored(reference).observations.squeeze()
    expected = reference.plan(observations)
    monkeypatch.setattr(Mlp, "compiled", lambda self: None)
    model = few_updates(env)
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


@pytest.mark.skipif(not th.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("env", ENVS)
def test_cuda_learns_what_the_cpu_does_and_files_cross_over(env, tmp_path):
    on_gpu, on_cpu = few_updates(env, device="cuda"), few_updates(env)
    assert on_gpu.policy.search_form == "general"
    observations = stored(on_cpu).observations.squeeze()
    expected = on_cpu.plan(observations).action_values
    on_gpu.save(tmp_path / "gpu")
    on_cpu.save(tmp_path / "cpu")
    for model in (
        on_gpu,
        TreeGenDQN.load(tmp_path / "gpu"),
        TreeGenDQN.load(tmp_path / "cpu", device="cuda"),
    ):
        np.testing.assert_allclose(model.plan(observations).action_values, expected, atol=1e-2)
        model.set_env(on_cpu.get_env())
        model.learn(70)
