"""TreeGenDQN's networks."""

from sb3_treegen.common.chance import expected_search, has_chances
from sb3_treegen.common.latent_policy import LatentPolicy
from sb3_treegen.common.q_policy import QPolicy
from sb3_treegen.nets import Mlp
from sb3_treegen.search import Roots, Rule, SearchResult


class TreeGenDQNPolicy(QPolicy):
    """Takes the best path that the search finds.

    It takes ``net_arch``, ``activation_fn``, ``optimizer_class`` and ``optimizer_kwargs``. Each applies to
    both the Q-network and the transition model. A ``features_extractor_class``, with its
    ``features_extractor_kwargs``, applies to the Q-network alone.
    """

    def _make_acting_net(self) -> Mlp | None:
        return self._slow_copy()

    def best(self, roots: Roots, rule: Rule) -> SearchResult:
        if rule.depth > 1 and has_chances(self.model):
            return expected_search(self.dynamics, super().best, roots, rule)
        return super().best(roots, rule)


class CnnPolicy(LatentPolicy, TreeGenDQNPolicy):
    """The same over states that it learns from images.

    Its ``features_extractor_class`` is the encoder's, and :class:`~sb3_treegen.ImageExtractor` by default. It
    also takes ``latent_dim`` and ``normalize_images``.
    """


MlpPolicy = TreeGenDQNPolicy
