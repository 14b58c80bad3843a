"""Pictures of what an agent thinks. Each is a Matplotlib ``Figure`` that needs no screen."""

from sb3_treegen.plots.callback import PlotCallback
from sb3_treegen.plots.haar import haar_values
from sb3_treegen.plots.model import imagined_trajectory, model_error
from sb3_treegen.plots.tree import search_tree

__all__ = ["PlotCallback", "haar_values", "imagined_trajectory", "model_error", "search_tree"]
