"""TreeGenDQN's networks."""

from sb3_treegen.common.q_policy import QPolicy


class TreeGenDQNPolicy(QPolicy):
    """Takes the best path that the search finds.

    It takes ``net_arch``, ``activation_fn``, ``optimizer_class`` and ``optimizer_kwargs``. Each applies to
    both the Q-network and the transition model. A ``features_extractor_class``, with its
    ``features_extractor_kwargs``, applies to the Q-network alone.
    """


MlpPolicy = TreeGenDQNPolicy
