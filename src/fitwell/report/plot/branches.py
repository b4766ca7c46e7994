"""A tree, drawn from left to right, and how its size was chosen."""

from collections.abc import Iterator
from textwrap import wrap

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from fitwell.core.errors import require_whole
from fitwell.core.words import counted
from fitwell.fitted.rules import Branch
from fitwell.learn.trees.tree import Tree
from fitwell.report.canvas import BLUE, COLOURS, GREY, INK, ORANGE, PALE, canvas, chart, named, short

_COLUMN = 2.35  # inches across for each level of the tree
_ROW = 0.62  # inches down for each leaf
_BOX = 0.44  # the share of a level that a box takes, which leaves the rest for its branches' labels
_MAX_LEAVES = 24  # so many are about 15 inches tall


@chart
def tree(model: Tree, depth: int | None = None) -> Figure:
    """Follow the lines whose conditions a row meets, to the box with its prediction. Darker boxes predict more.

    Parameters
    ----------
    model
        A fitted `Tree`.
    depth
        The most levels to draw: by default 5, or fewer if that would take more than 24 boxes at the ends.

    Examples
    --------
    >>> fw.plot.tree(fw.Tree("premium ~ age + bonus").fit(policies), depth=3)
    """
    if depth is not None:
        require_whole("depth", depth, 1)
    root = model._root
    if depth is None:
        depth = next(level for level in range(5, 0, -1) if len(list(_ends(root, level))) <= _MAX_LEAVES)
    ends = list(_ends(root, depth))
    task = model.model.task
    deepest = max(level for _, level in ends)
    sizes = [branch.mean[0] for branch, _ in ends]
    figure, axes = canvas(max(4.5, _COLUMN * (deepest + _BOX) + 0.3), _ROW * len(ends) + 0.6)
    axes.set(xlim=(-0.02, max(deepest + _BOX, 1.8) + 0.02), ylim=(len(ends) - 0.5, -0.5))
    axes.set_axis_off()
    unit = f", for one unit of {short(task.exposure)}" if task.exposure else (", at offset 0" if task.offset else "")
    axes.set_title(f"Predicted {named(task.target)}{unit}")
    places = iter(range(len(ends)))

    def fill(branch: Branch) -> tuple[float, ...]:
        colour = BLUE
        strength = 0.08 + 0.5 * (branch.mean[0] - min(sizes)) / (np.ptp(sizes) or 1)
        if task.outputs > 1:
            colour = COLOURS[int(np.argmax(branch.mean)) % len(COLOURS)]
            strength = 0.55 * max(branch.mean)
        return tuple(1 - strength * (1 - part) for part in to_rgb(colour))

    def draw(branch: Branch, level: int) -> float:
        children = branch.children if level < depth else ()
        heights = [draw(child, level + 1) for child in children]
        height = float(np.mean(heights)) if heights else next(places)
        for child, below in zip(children, heights, strict=True):
            fork = level + _BOX + 0.03
            axes.plot([level + _BOX, fork, fork, level + 1], [height, height, below, below], color=GREY, lw=0.9)
            for text, shift, side, weight in (
                (short(branch.question, 19), -0.04, "bottom", "bold"),
                ("\n".join(wrap(short(child.answer, 500), 21, max_lines=2, placeholder=" …")), 0.06, "top", "normal"),
            ):
                axes.text(fork + 0.02, below + shift, text, va=side, size=7.5, weight=weight)
        face = "white" if children else fill(branch)
        axes.bar(level, 0.74, _BOX, height - 0.37, align="edge", color=face, edgecolor=PALE if children else GREY)
        more = f"\n{len(branch.leaves)} finer groups" if branch.children and not children else ""
        middle = level + _BOX / 2
        axes.text(middle, height - 0.04, short(branch.outcome, 13), ha="center", va="bottom", size=8.5, weight="bold")
        axes.text(middle, height, counted(branch.rows, "row") + more, ha="center", va="top", size=6.5, color=INK)
        return height

    draw(root, 0)
    return figure


@chart
def pruning(model: Tree) -> Figure:
    """Training and cross-validated error against the size of the tree.

    Parameters
    ----------
    model
        A fitted `Tree`.

    Examples
    --------
    >>> fw.plot.pruning(fw.Tree("premium ~ age + bonus").fit(policies))
    """
    table = model.pruning()
    figure, axes = canvas()
    axes.plot(table["leaves"], table["training_error"], color=GREY, label="training rows")
    if not table["cv_error"].has_nulls():
        axes.errorbar(table["leaves"], table["cv_error"], table["cv_se"], fmt="o-", lw=1.2, label="held-out rows")
        best = table.sort("cv_error").row(0, named=True)
        axes.axhline(best["cv_error"] + best["cv_se"], color=BLUE, ls=":", lw=1, label="best + 1 standard error")
    leaves = table.filter("chosen")["leaves"][0]
    axes.axvline(leaves, color=ORANGE, label=f"chosen: {counted(leaves, 'leaf', 'leaves')}")
    if table["leaves"][-1] > 30:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    else:
        axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.set(
        title="How large a tree the data support", xlabel="Leaves", ylabel="Error, as a share of that with no split"
    )
    axes.legend()
    return figure


def _ends(branch: Branch, depth: int, level: int = 0) -> Iterator[tuple[Branch, int]]:
    if level >= depth or not branch.children:
        yield branch, level
        return
    for child in branch.children:
        yield from _ends(child, depth, level + 1)
