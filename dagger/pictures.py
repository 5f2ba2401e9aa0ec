"""Pictures of a run."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dagger.data.dataset import Dataset
from dagger.errors import DaggerError
from dagger.run import Run
from dagger.spaces import Array

MAPS, STRIPS = 3, 12  # episodes that are shown
_UNCHOSEN = (0.85, 0.85, 0.85, 1.0)


def teachers(run: Run) -> Figure:
    """Which teacher won where in the latest long episodes, and each one's share of the labels by round."""
    dataset, names = run.dataset, run.teachers
    if "chosen" not in dataset:
        raise DaggerError(f"{run.path} was not taught by a panel.")
    palette = colormaps["tab10"] if len(names) <= 10 else colormaps["turbo"].resampled(len(names))
    colours = np.array([*map(palette, range(len(names))), _UNCHOSEN])  # the last is for -1
    figure = Figure((10, 6.5), layout="constrained")
    above, below = map(figure.add_subfigure, figure.add_gridspec(2, height_ratios=(3, 2)))  # type: ignore[call-overload]
    chosen, position, episodes = dataset["chosen"], dataset["xy"], _latest_long(dataset)
    if np.isfinite(position).any():
        above.suptitle("The chosen teacher along the road, from ● to ■")
        for i, (number, rows) in enumerate(episodes[:MAPS], 1):
            axes = above.add_subplot(1, len(episodes[:MAPS]), i)
            _map(axes, position[rows], colours[chosen[rows]])
            axes.set_title(f"episode {number}, to round {dataset['round'][rows[-1]]}", size="medium")
    else:
        above.suptitle("The chosen teacher along each episode")
        _strips(above.add_subplot(), {number: colours[chosen[rows]] for number, rows in episodes})
    _shares(axes := below.add_subplot(), dataset, colours[:-1])
    shown = [*names, *["none asked"] * bool((chosen < 0).any())]
    patches = [Patch(color=colour) for colour in colours[: len(shown)]]
    legend = axes.legend(patches, shown, loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + len(shown) // 11)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _latest_long(dataset: Dataset) -> list[tuple[int, Array]]:
    """Episodes' numbers and rows."""
    episodes, column = dataset.episodes, dataset["episode"]
    numbers = episodes["episode"][episodes["steps"] >= np.quantile(episodes["steps"], 0.5)]
    return [(number, np.flatnonzero(column == number)) for number in numbers[::-1][:STRIPS].tolist()]


def _map(axes: Axes, path: Array, colours: Array) -> None:
    pieces = list(np.stack([path[:-1], path[1:]], 1))
    axes.add_collection(LineCollection(pieces, colors=colours[1:], linewidths=4, capstyle="round"))
    axes.plot(*path[0], "ko", *path[-1], "ks")
    axes.set_aspect("equal", adjustable="datalim")


def _strips(axes: Axes, episodes: dict[int, Array]) -> None:
    picture = np.zeros((len(episodes), max(map(len, episodes.values())), 4))
    for row, colours in zip(picture, episodes.values(), strict=True):
        row[: len(colours)] = colours
    axes.imshow(picture, aspect="auto", interpolation="nearest")
    axes.hlines(np.arange(len(episodes)) + 0.5, -0.5, picture.shape[1] - 0.5, "white", linewidth=3)
    axes.set_yticks(range(len(episodes)), list(map(str, episodes)))
    axes.set(xlabel="step", ylabel="episode")


def _shares(axes: Axes, dataset: Dataset, colours: Array) -> None:
    labelled, rounds = dataset["labelled"], dataset["round"]
    counts = np.zeros((len(colours), rounds.max() + 1))
    np.add.at(counts, (dataset["teacher"][labelled], rounds[labelled]), 1)
    shares = counts / np.maximum(counts.sum(0), 1)
    for share, top, colour in zip(shares, shares.cumsum(0), colours, strict=True):
        axes.bar(range(len(share)), share, bottom=top - share, color=colour)
    axes.set(title="Each teacher's share of the labels", xlabel="round", ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
