"""What runs on a GPU, as far as a CPU can check it. `tests/test_cuda.py` has the rest."""

import numpy as np
import pytest
import torch as th
from torch._subclasses import FakeTensor, FakeTensorMode

from sb3_treegen import TreeGenA2C
from sb3_treegen.a2c.gradient import set_policy_gradient
from sb3_treegen.nets import Mlp, to_device
from sb3_treegen.search import Roots, Rule, general_search
from tests.worlds import ALGORITHMS, DEVICE_WORLDS, assert_plans_alike, few_updates, quick


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("world", DEVICE_WORLDS)
def test_the_general_form_learns_what_the_compiled_one_does(world, algorithm, monkeypatch):
    reference = few_updates(world, algorithm)
    assert reference.policy.search_form == "compiled"
    with monkeypatch.context() as patch:
        patch.setattr(Mlp, "compiled", lambda self: None)
        model = few_updates(world, algorithm)
        assert model.policy.search_form == "general"
    assert_plans_alike(model, reference)


@pytest.mark.parametrize("env", ["Acrobot-v1", "FrozenLake-v1"])
def test_no_tensor_strays_from_the_policys_device(env):
    """Fake tensors hold no data, but refuse to mix devices as real ones do."""
    policy = quick(env).policy
    size, n_actions = policy.scales.codec.size, policy.actions.n_branches
    roots = Roots(np.zeros((2, size), "f4"), np.ones((2, n_actions), bool), np.zeros((2, 3, size), "f4"))
    with FakeTensorMode():
        for net in (policy.q_net, policy.q_net_target, policy.dynamics.net):
            net.flat = th.nn.Parameter(th.empty(net.flat.shape, device="meta"), requires_grad=False)
        roots = to_device(roots, "meta")
        for rule in (Rule(4, 4, 0.9, 0.5), Rule(4, None, 0.9, 0.5), Rule(4, 4, 0.9, 0.5, greedy=True)):
            actions = general_search(policy.dynamics.expand, policy.q_net, rule, roots).actions
            assert (actions.shape, actions.device.type) == ((2, 4), "meta")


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
