import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN, TRPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from sb3_treegen import HaarFeaturesExtractor, TreeGenDQN
from sb3_treegen.haar import extractor as module
from sb3_treegen.haar.encoding import encode, forest_encoding

SQUARE = spaces.Box(0, 1, (2,))
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not th.cuda.is_available(), reason="needs a GPU")),
]


@pytest.fixture(autouse=True)
def _open_at_once(monkeypatch):
    monkeypatch.setattr(module, "_SETTLING_BATCHES", 3)
    monkeypatch.setattr(module, "_OPENING_BATCHES", 5)
    th.manual_seed(0)


def settled(space, points, **settings):
    extractor = HaarFeaturesExtractor(space, **settings)
    for _ in range(8):
        extractor(points)
    return extractor


def test_its_digits_are_those_of_the_trees_keys():
    space = spaces.Box(np.float32([-1, -np.inf, 0]), np.float32([1, np.inf, 1e30]))
    points = th.rand(50, 3)
    extractor = settled(space, points).double()
    encoding = forest_encoding(3, 8, 2, np.random.default_rng(0))._replace(
        frame=extractor.running_frame.numpy()
    )
    points = th.cat([points, 1e4 * th.randn(50, 3)]).double()
    for point, digits in zip(points.numpy(), extractor.digits(points).numpy(), strict=True):
        encode(encoding, point, np.empty(3), keys := np.empty(8, np.int64))
        np.testing.assert_array_equal(digits, keys[:, None] >> 63 - np.arange(digits.shape[1]) & 1)


def test_a_step_at_one_point_moves_others_by_the_haar_kernel():
    points = th.cat([th.rand(200, 2), th.full((1, 2), 0.5) + 0.03 * th.randn(100, 2)])
    extractor = settled(SQUARE, points, n_features=1, n_slots=2**22 - 3)
    extractor(points[-1:])[0, -1].backward()
    extractor.table.data = extractor.table.grad
    digits, weights = extractor.digits(points), extractor.weights
    same = digits == digits[-1]
    shares_function = th.cat([th.ones_like(same[..., :1]), same[..., :-1]], -1).cumprod(-1)
    expected = ((shares_function * (2 * same - 1))[..., -len(weights) :] * weights.square()).sum((1, 2))
    assert expected.unique().numel() > 50
    th.testing.assert_close(extractor(points)[:, -1], expected, atol=1e-4, rtol=0)


def test_nothing_is_learned_until_the_encoding_stays():
    extractor = HaarFeaturesExtractor(spaces.Box(-np.inf, np.inf, (2, 2)))
    for batch in range(6):
        before = extractor.digits(probe := th.ones(1, 4))
        extractor(th.randn(16, 2, 2) * 3**batch).sum().backward()
        assert extractor.table.grad.any() == (batch >= 3) == th.equal(before, extractor.digits(probe))


def test_acting_changes_nothing():
    extractor = HaarFeaturesExtractor(SQUARE)
    before = {name: x.clone() for name, x in extractor.state_dict().items()}
    with th.no_grad():
        extractor(th.rand(4, 2))
    extractor.eval()(th.rand(4, 2))
    th.testing.assert_close(extractor.state_dict(), before, atol=0, rtol=0)


def test_it_fits_a_checkerboard_that_the_network_alone_cannot():
    def error(**settings):
        extractor = HaarFeaturesExtractor(SQUARE, **settings)
        net = nn.Sequential(extractor, nn.Linear(extractor.features_dim, 32), nn.ReLU(), nn.Linear(32, 1))
        optimizer = th.optim.Adam(net.parameters(), 3e-3)
        for points in th.rand(300, 128, 2):
            loss = (net(points)[:, 0] - (points * 7).floor().sum(1) % 2).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert error() < 0.05
    assert error(n_features=0) > 0.2


def test_every_dimension_is_in_some_tree():
    assert HaarFeaturesExtractor(spaces.Box(0, 1, (101,))).dims.unique().tolist() == list(range(101))


OFF_POLICY = {"learning_starts": 32, "batch_size": 16, "train_freq": 1, "buffer_size": 200}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (DQN, {**OFF_POLICY, "target_update_interval": 1}),
        (QRDQN, OFF_POLICY),
        (SAC, OFF_POLICY),
        (TreeGenDQN, {**OFF_POLICY, "depth": 3, "trust": 0.5}),
        (A2C, {}),
        (PPO, {"n_steps": 32, "batch_size": 16}),
        (TRPO, {"n_steps": 16, "batch_size": 16}),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_an_algorithm_trains_it_and_saves_it(algorithm, settings, device, tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1" if algorithm is SAC else "MountainCar-v0"))
    policy_kwargs = {"features_extractor_class": HaarFeaturesExtractor, "net_arch": [16]}
    model = algorithm("MlpPolicy", env, policy_kwargs=policy_kwargs, device=device, seed=0, **settings).learn(
        64
    )
    extractors = [x for x in model.policy.modules() if isinstance(x, HaarFeaturesExtractor)]
    assert extractors[0].table.any()
    if algorithm in (DQN, TreeGenDQN):
        online, *slow_copies = extractors
        assert len(slow_copies) == 1 + (algorithm is TreeGenDQN)
        assert all(x.table.any() and th.equal(x.running_frame, online.running_frame) for x in slow_copies)
    model.save(tmp_path / "agent")
    loaded, observations = algorithm.load(tmp_path / "agent", device=device), np.stack([env.reset()[0]] * 2)
    th.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict(), atol=0, rtol=0)
    np.testing.assert_array_equal(*(x.predict(observations, deterministic=True)[0] for x in (model, loaded)))


def test_bounds_that_the_observations_break_are_not_used():
    points = 10 * th.randn(64, 2)
    extractor = settled(gym.make("MountainCar-v0").observation_space, points, n_features=0)
    assert extractor(points).abs().max() == pytest.approx(1)
    assert extractor.running_frame[2].all()
    assert (extractor.running_frame[1] > 5).all()


def test_a_dimension_that_starts_to_move_late_does_not_swamp_the_network():
    extractor = settled(SQUARE, th.rand(64, 2) * th.tensor([1, 1e-9]), n_features=0)
    late = extractor(th.tensor([[0.5, 0.1], [0.5, 1.0]]))[:, 1]
    assert 1 < late[0] < late[1] < 40


def test_no_tensor_strays_from_its_device():
    extractor = settled(SQUARE, th.rand(8, 2)).to("meta").eval()
    extractor(th.empty(8, 2, device="meta")).sum().backward()
    assert extractor.table.grad.is_meta


@pytest.mark.parametrize(
    ("space", "settings", "cause"),
    [
        (spaces.Discrete(4), {}, "needs a Box"),
        (spaces.Box(0, 255, (64, 64, 3), np.uint8), {}, "no image"),
        (spaces.Box(0, 1, (9,)), {"n_trees": 4}, "would ignore"),
        (SQUARE, {"gain": 0}, "gain"),
        (SQUARE, {"n_slots": 0}, "n_slots"),
    ],
)
def test_bad_input_is_named(space, settings, cause):
    with pytest.raises(ValueError, match=cause):
        HaarFeaturesExtractor(space, **settings)
