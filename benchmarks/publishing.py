"""Writes tables and figures into the docs."""

import re
from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

ROOT = Path(__file__).parents[1]
_TABLE = re.compile(r"(<!-- table: (.+?) -->\n\n).*?(\n\n<!-- end -->)", re.DOTALL)


def with_tables(page: str, tables: Mapping[str, str]) -> str:
    """The text of a page, with each table between its ``<!-- table: name -->`` and ``<!-- end -->``."""
    return _TABLE.sub(lambda x: x[1] + tables[x[2]] + x[3], (ROOT / page).read_text("utf-8"))


def publish(pages: list[str], tables: Mapping[str, str], figures: Mapping[str, Figure]) -> None:
    for page in pages:
        (ROOT / page).write_text(with_tables(page, tables), "utf-8")
    for name, figure in figures.items():
        figure.savefig(ROOT / "docs" / "pictures" / f"{name}.png", dpi=90)


def finish(axes: Axes, title: str, xlabel: str, ylabel: str, *, log: bool = False) -> None:
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.10g}" if x < 1_000 else EngFormatter(sep="")(x))
    axes.spines[["top", "right"]].set_visible(False)
