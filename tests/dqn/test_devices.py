"""The general form of the whole agent, which is what runs on any device but the CPU."""

import numpy as np
import pytest
import torch as th

from sb3_treegen import TreeGenDQN
from sb3_treegen.nets import Mlp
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
