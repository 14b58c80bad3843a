import copy

import numpy as np
import pytest
import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_treegen.nets import Descent, Mlp, Regression, to_host


class UncompiledReLU(nn.ReLU):
    pass


def still(net):
    return Descent(th.optim.SGD(net.parameters(), 0.0), 0.0)


def stock_twin(net):
    modules = []
    for weights, biases in net.layers():
        linear = nn.Linear(*weights.shape)
        linear.load_state_dict({"weight": weights.T, "bias": biases})
        modules += [linear, nn.ReLU()]
    return nn.Sequential(*modules[:-1])


@pytest.mark.parametrize("activation", [nn.ReLU, UncompiledReLU])
@pytest.mark.parametrize("sizes", [[3, 4], [1, 7, 4], [5, 64, 32, 4]])
@pytest.mark.parametrize("rows", [1, 130])
def test_outputs_loss_and_gradient_match_stock_layers_under_autograd(activation, sizes, rows):
    th.manual_seed(0)
    net = Mlp(sizes, activation, logistic=[3])
    net.flat.data *= 3
    twin = stock_twin(net)
    inputs, weights = th.randn(rows, sizes[0]), th.rand(rows, 4) * (th.rand(rows, 4) < 0.8)
    targets = th.cat([2 * th.randn(rows, 3), th.rand(rows, 1)], 1)

    outputs = twin(inputs)
    expected = (weights[:, :3] * F.mse_loss(outputs[:, :3], targets[:, :3], reduction="none")).sum() / 2
    expected += F.binary_cross_entropy_with_logits(
        outputs[:, 3], targets[:, 3], weights[:, 3], reduction="sum"
    )
    (expected / rows).backward()
    gradient = th.cat([parameter.grad.t().flatten() for parameter in twin.parameters()])

    assert (net.compiled() is not None) == (activation is nn.ReLU)
    th.testing.assert_close(net(inputs), outputs)
    th.testing.assert_close(th.from_numpy(net.infer(inputs.numpy())), outputs)
    for _ in range(2):  # a gradient replaces the one before
        loss = net.fit(Regression(*to_host((inputs, targets, weights))), 1, still(net))
        assert loss == pytest.approx(expected.item() / rows, rel=1e-5)
        th.testing.assert_close(net.flat.grad, gradient)


def test_several_steps_at_once_are_those_of_torchs_adam_on_each_batch():
    th.manual_seed(0)
    net, regression = Mlp([3, 8, 2]), Regression(th.randn(20, 3), th.randn(20, 2), th.rand(20, 2))
    twin = copy.deepcopy(net)
    descent, stock = Descent(th.optim.Adam(net.parameters()), 0.01), th.optim.Adam(twin.parameters(), 0.01)
    for _ in range(2):
        net.fit(to_host(regression), 4, descent)
        for batch in zip(*(x.chunk(4) for x in regression), strict=True):
            stock.zero_grad()
            twin.loss(*batch).backward()
            stock.step()
    th.testing.assert_close(net.flat, twin.flat)


def test_compiled_code_sees_replaced_parameters_and_a_copy_has_its_own():
    net, inputs = Mlp([2, 8, 1]), np.ones((1, 2), np.float32)
    before, other = net.infer(inputs), copy.deepcopy(net)
    nn.utils.vector_to_parameters(th.ones_like(net.flat), net.parameters())
    assert net.infer(inputs).item() == 8 * 3 + 1
    assert other.infer(inputs) == before
