import pytest
import torch as th

from sb3_treegen.nets import Descent


@pytest.mark.parametrize(
    "settings", [{}, {"betas": (0.5, 0.9), "eps": 0.1}, {"weight_decay": 0.1}, {"amsgrad": True}], ids=str
)
def test_descending_equals_torchs_own_adam(settings):
    th.manual_seed(0)
    ours, theirs = (th.nn.Parameter(th.linspace(-1, 1, 37)) for _ in range(2))
    our_adam, their_adam = (th.optim.Adam([x], **settings) for x in (ours, theirs))
    for step in range(1, 50):
        ours.grad = th.randn(37) * th.arange(37) / step
        theirs.grad, their_adam.param_groups[0]["lr"] = ours.grad.clone(), 0.1 / step
        Descent(our_adam, 0.1 / step).stepper()()
        their_adam.step()
    th.testing.assert_close(ours, theirs)
    th.testing.assert_close(our_adam.state[ours], their_adam.state[theirs])


def test_a_count_of_steps_on_another_device_is_left_to_torch():
    """That is where ``set_parameters`` puts it, on a machine with a GPU."""
    weights = th.nn.Parameter(th.ones(3))
    weights.grad, descent = th.ones(3), Descent(th.optim.Adam([weights]), 0.1)
    descent.step()
    assert descent.stepper() != descent.step
    descent.optimizer.state[weights]["step"] = th.ones((), device="meta")
    assert descent.stepper() == descent.step
