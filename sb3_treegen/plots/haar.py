"""A Haar value function, and the cells of one of its trees."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from sb3_treegen.haar import HaarTD
from sb3_treegen.haar.cells import find_cells
from sb3_treegen.haar.forest import Forest
from sb3_treegen.haar.tree import DIGITS
from sb3_treegen.plots.parts import CHOSEN, REAL, checked_dims, labels, new_figure
from sb3_treegen.sarsa import HaarSarsa

_PIXELS = 192
_MOST_WALLS = 0.14  # as a share of the pairs of neighbouring pixels; finer cells would hide the values
_OPEN_REACH = 3.0  # radii of the frame that are drawn of a dimension with no useful bounds


def _domain(agent: HaarSarsa | HaarTD) -> tuple[Forest, float, np.ndarray]:
    """The forest, what is added to its values, and the range ``[2, D]`` worth drawing."""
    if isinstance(agent, HaarTD):
        scale = agent.forest.encoding.scales[0]
        return agent.forest, 0.0, np.stack([0 * scale, 1 / scale])
    if not isinstance(agent, HaarSarsa):
        raise ValueError(f"haar_values takes a HaarSarsa or a HaarTD, not a {type(agent).__name__}.")
    policy, space = agent.policy, agent.observation_space
    centre, radius, is_open = policy.forest.encoding.frame
    limits, reach = policy.bounds, radius * np.where(is_open, _OPEN_REACH, 1)
    if not isinstance(space, spaces.Discrete):
        limits = np.stack([np.fmax(centre - reach, limits[0]), np.fmin(centre + reach, limits[1])])
    return policy.forest, policy.initial_value.item(), limits


def walls(forest: Forest, tree: int, points: np.ndarray) -> list[np.ndarray]:
    """For each axis of a grid of ``points [..., D]``, which neighbours lie in different cells."""
    found = find_cells(forest.trees, forest.encoding, tree, points.reshape(-1, points.shape[-1]))
    keys, digits = (x.reshape(points.shape[:-1]) for x in found)
    for most in range(digits.max(), -1, -1):
        cells = keys.view(np.uint64) & ~(
            ~np.uint64(0) >> digits.clip(0, min(most, DIGITS - 1)).astype(np.uint64)
        )
        between = [np.diff(cells, axis=axis) != 0 for axis in range(cells.ndim)]
        if np.mean([x.mean() for x in between]) <= _MOST_WALLS:
            break
    return between


def haar_values(
    agent: HaarSarsa | HaarTD,
    dims: Sequence[int] | None = None,
    point: ArrayLike | None = None,
    limits: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> Figure:
    """The value of the best action over one or two dimensions, under the cells of the tree that sees them.

    Cells are small where many steps were taken. The finest are left out where they would hide the values.

    :param agent: A HaarSarsa or a HaarTD.
    :param dims: One or two numbers of the flattened observation. None is the first two.
    :param point: An observation in the env's own units, which gives the other numbers. None is the middle.
    :param limits: ``(low, high)`` for each of ``dims``. None is the range that the basis was placed over.
    :param names: One for each number of the observation.
    """
    forest, offset, domain = _domain(agent)
    size = domain.shape[1]
    dims, names = checked_dims(range(min(size, 2)) if dims is None else dims, size), labels(names, size)
    middle = domain.mean(0) if point is None else np.ravel(point).astype(np.float64)
    ranges = domain.T[dims] if limits is None else np.array(limits, np.float64, ndmin=2)
    if len(dims) > 2 or middle.shape != (size,) or ranges.shape != (len(dims), 2):
        raise ValueError(
            f"haar_values takes one or two dims, a pair of limits for each, and a point of {size}."
        )
    edges = [np.linspace(low, high, _PIXELS ** (3 - len(dims)) + 1) for low, high in ranges]
    grid = np.meshgrid(*((x[1:] + x[:-1]) / 2 for x in edges), indexing="ij")
    points = np.tile(middle, (*grid[0].shape, 1))
    points[..., dims] = np.stack(grid, -1)
    if forest.trees.tails[0] == forest.trees.tails[1]:  # a table has values at whole numbers alone
        points = np.floor(points - domain[0]) + np.ceil(domain[0])
    values = forest.values(points).max(1).reshape(grid[0].shape) + offset
    tree = int(np.isin(forest.encoding.dims, dims).sum(1).argmax())
    between = walls(forest, tree, points)

    figure = new_figure(6.6, 5.2)
    axes = figure.subplots()
    if len(dims) == 1:
        axes.plot(grid[0], values, color=CHOSEN)
        places = edges[0][1:-1][between[0]]
        axes.vlines(
            places[:: len(places) // _PIXELS + 1], 0, 0.04, REAL, transform=axes.get_xaxis_transform(), lw=0.5
        )
        axes.set(xlabel=names[dims[0]], ylabel="value")
    else:
        (xs, ys), ((x_low, x_high), (y_low, y_high)) = edges, ranges
        image = axes.imshow(values.T, origin="lower", extent=(x_low, x_high, y_low, y_high), aspect="auto")
        upright = [[(xs[i + 1], ys[j]), (xs[i + 1], ys[j + 1])] for i, j in np.argwhere(between[0])]
        level = [[(xs[i], ys[j + 1]), (xs[i + 1], ys[j + 1])] for i, j in np.argwhere(between[1])]
        axes.add_collection(LineCollection(upright + level, colors="white", linewidths=0.5, alpha=0.6))
        axes.set(xlabel=names[dims[0]], ylabel=names[dims[1]])
        figure.colorbar(image, label="value")
    axes.set_title(
        "Values, and the cells of " + (f"one of {forest.n_trees} trees" if forest.n_trees > 1 else "the tree")
    )
    return figure
