"""One plain style for every figure, and the same bytes on every run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY, PALE = "#8c8c8c", "#e4e4e4"

_STYLE = {
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, PURPLE, SKY]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": PALE,
    "font.size": 9,
    "figure.titlesize": 11,
    "legend.frameon": False,
    "savefig.dpi": 110,
}


@contextmanager
def figure(
    path: Path, title: str, *, times: str = "predicted", size: tuple[float, float] = (8, 4.5), **subplots: Any
) -> Iterator[Any]:
    """The axes of `Figure.subplots`, saved on leaving. The title ends in what the figure's `times` are."""
    with matplotlib.style.context(["default", _STYLE]):
        canvas = Figure(figsize=size, layout="constrained")
        canvas.suptitle(f"{title} ({times})")
        yield canvas.subplots(**subplots)
        canvas.savefig(path, metadata={"Software": None})


def shared_legend(axes: Any) -> None:
    """The entries of these axes, in one line under the whole figure."""
    handles, labels = axes.get_legend_handles_labels()
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))
