"""Configs as people type them."""

import re
from pathlib import Path

import pytest
import torch as th

from sb3_treegen import TreeGenDQN

AGENT = "logs/treegen_dqn/CartPole-v1_1/CartPole-v1.zip"
TYPED = """\
# Größe
shared: &shared
  depth: 3
CartPole-v1:
  <<: *shared
  n_timesteps: 1e1
  n_envs: 2.0
  buffer_size: 1e3
  batch_size: !!float 3.2e1
  learning_starts: 1_000
  exploration_final_eps: 1e-2
  beam_width: null
  max_grad_norm: None
  frame_stack:
  normalize: yes
  train_freq: [2, step]
  learning_rate: lin_1e-3
  policy_kwargs:
    activation_fn: nn.Tanh
    optimizer_kwargs: {eps: 1E-5}
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_gives_what_its_writer_meant(encoding, newline, run):
    Path("mine.yml").write_text(TYPED, encoding, newline=newline)
    run("train --conf-file mine.yml")
    model = TreeGenDQN.load(AGENT)
    assert (model.num_timesteps, model.n_envs, model.buffer_size, model.batch_size) == (10, 2, 1_000, 32)
    assert (model.depth, model.beam_width, model.max_grad_norm) == (3, None, None)
    assert (model.exploration_final_eps, model.lr_schedule(0.5)) == (0.01, 5e-4)
    assert model.policy_kwargs == {"activation_fn": th.nn.Tanh, "optimizer_kwargs": {"eps": 1e-5}}
    assert model.policy.normalization


@pytest.mark.parametrize(("typed", "rate"), [("1e-3", 1e-3), ("lin_0.001", 5e-4), ("null", 4e-3)])
def test_flags_need_no_quotes_and_add_up(typed, rate, run):
    run(f"train -n 1 -params learning_rate:{typed} trust:auto -params buffer_size:1e3 depth:2")
    model = TreeGenDQN.load(AGENT)
    assert (model.lr_schedule(0.5), model.buffer_size, model.depth) == (rate, 1_000, 2)


def test_stock_algorithms_read_the_same_forms(run):
    Path("mine.yml").write_text("default: {n_timesteps: 1e1, learning_rate: 1e-3, buffer_size: !!float 1e3}")
    run("train --algo dqn --conf-file mine.yml")
    assert Path("logs/dqn/CartPole-v1_1/CartPole-v1.zip").exists()


def test_every_entry_of_the_zoos_own_passes_the_checks_unchanged(zoo):
    from sb3_treegen.zoo.files import read_config
    from sb3_treegen.zoo.settings import checked

    files = [x for x in Path(zoo.__file__).with_name("hyperparams").glob("*.yml") if x.stem in zoo.ALGOS]
    assert len(files) > 9
    for file in files:
        for entry in read_config(str(file)).values():
            assert checked(entry, zoo.ALGOS[file.stem]) == entry


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ("default: {lerning_rate: 0.1}", "", "no setting 'lerning_rate'. The nearest is 'learning_rate'"),
        ("default: {n_timestep: 5}", "", "The nearest is 'n_timesteps'"),
        ("default: {noise_std: 0.1}", "", "no setting 'noise_std'"),
        ("default: {depth: deep}", "", "depth must be a whole number, not 'deep'"),
        ("default: {depth: 2.5}", "", "depth must be a whole number, not 2.5"),
        ("default: {depth: yes}", "", "depth must be a whole number, not True"),
        ("default: {depth: 0}", "", "depth must be a whole number of at least 1"),
        ("default:\n  gamma: 0,99", "", "gamma must be a number, not '0,99'"),
        ("default: {trust: Auto}", "", "trust must be a number or 'auto'"),
        ("default: {learning_rate: exp_0.1}", "", "a schedule such as lin_0.001"),
        ("default: {n_envs: 0}", "", "n_envs must be at least 1"),
        ("default: {device: cuda}", "", "Use the flag --device"),
        ("default: {policy_kwargs: {netarch: [8]}}", "", "The nearest is 'net_arch'"),
        ("default: {policy_kwargs: 'dict(net_arch=[8]'}", "", "in 'dict(net_arch=[8]'"),
        ("default: {env_wrapper: gymnasium.wrappers.Nope}", "", "Nope"),
        ("default: {depth: 2, depth: 3}", "", "'depth' is given twice"),
        ("default:\n\tdepth: 2", "", "line 2"),
        ("depth: 2", "", "'depth' must be indented under"),
        ("", "", "must map env names"),
        (
            "Cartpole-v1: {depth: 2}\ndefault: {}",
            "",
            "'Cartpole-v1' is no known env. Did you mean 'CartPole-v1'",
        ),
        ("Default: {depth: 2}", "", "Did you mean 'default'"),
        ("Acrobot-v1: {depth: 2}", "", "no entry for CartPole-v1"),
        ("default:", "--env Cartpole-v1", "The nearest is 'CartPole-v1'"),
        ("default:", "--gym-packages nowhere", "No module named 'nowhere'"),
        ("default:", "--conf-file other.yml", "other.yml cannot be read"),
        ("default:", "--hyperparams dept:3", "The nearest is 'depth'"),
        ("default:", "--trial-id 0", "needs --storage"),
        ("default:", "--algo ppo", "PPO needs n_timesteps"),
    ],
)
def test_a_fault_is_named_before_training_and_leaves_no_run(config, flags, message, run):
    Path("mine.yml").write_text(config)
    with pytest.raises((SystemExit, ValueError), match=re.escape(message)):
        run(f"train --conf-file mine.yml {flags}")
    assert not list(Path().glob("logs/*/*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-params dept:3", "The nearest is 'depth'"),
        ("-params policy_kwargs:dict(net_arch=[8])", "cannot change"),
        ("--optimize", "cannot take --trained-agent"),
    ],
)
def test_resuming_ignores_nothing(flags, message, run):
    run("train -n 1")
    with pytest.raises(SystemExit, match=message):
        run(f"train -n 1 --trained-agent {AGENT} {flags}")
