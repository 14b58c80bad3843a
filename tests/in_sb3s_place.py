"""A pytest plugin for SB3's own tests. It puts our classes in DQN's and A2C's place."""

import inspect
import re

import pytest
import stable_baselines3

from sb3_treegen import TreeGenA2C, TreeGenDQN

stable_baselines3.DQN, stable_baselines3.A2C = TreeGenDQN, TreeGenA2C

CANNOT_APPLY = {
    r"test_action_spaces\[(Pendulum|env2).*DQN": "wants Box actions refused",
    r"test_save_load_policy\[True": "wants gSDE",
    r"test_eval_success_logging": "wants HER",
    r"test_save_load_q_net": "wants q_net to be a policy of its own, and ours takes scaled states",
    r"test_warn_buffer\[True": "wants a warning that steps are lost, and none are",
    r"test_save_load_no_target_params|env_cnn": "wants to load a file from before SB3 2.4",
    r"test_multidim_binary_not_supported": "wants an AssertionError where ours is a ValueError",
    r"test_eval_callback_logs_are_written": "looks for TensorBoard's files in DQN_1",
}


def is_ours(item):
    given = getattr(item, "callspec", None) and item.callspec.params.values()
    if classes := [x for x in given or () if inspect.isclass(x) and hasattr(x, "learn")]:
        return classes[0] in (TreeGenDQN, TreeGenA2C)
    return bool(re.search(r"\b(DQN|A2C)[(.]", inspect.getsource(item.function)))


def pytest_collection_modifyitems(items):
    items[:] = filter(is_ours, items)
    for pattern, reason in CANNOT_APPLY.items():
        for item in items:
            if re.search(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
