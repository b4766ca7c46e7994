"""The order that labels have by their meaning: words of a rating scale, and labels that lead with a number."""

import re
from collections.abc import Sequence

# Each scale rises, and words on one step are parted by "/". Labels have an order only if all are on one scale.
_SCALES = (
    "none, very low/lowest, low, lower middle, medium/moderate/middle/mid/average/normal/intermediate, upper middle, "
    "high, very high/highest, critical/extreme",
    "terrible/awful, very poor/very bad, poor/bad, below average, fair/average/ok/okay/neutral/acceptable, "
    "above average, good, very good, excellent, outstanding",
    "strongly disagree, disagree, somewhat disagree/slightly disagree, neutral/neither agree nor disagree/undecided, "
    "somewhat agree/slightly agree, agree, strongly agree",
    "very dissatisfied/very unsatisfied, dissatisfied/unsatisfied, somewhat dissatisfied, "
    "neutral/neither satisfied nor dissatisfied, somewhat satisfied, satisfied, very satisfied",
    "very unlikely, unlikely, somewhat unlikely, neutral, somewhat likely, likely, very likely",
    "very negative, negative, neutral, positive, very positive",
    "much worse, worse, same/unchanged/no change/about the same, better, much better",
    "never, rarely/seldom, occasionally, sometimes, often/frequently, usually/very often, always",
    "none/absent/normal, minimal, mild/minor/slight, moderate, severe/major/serious, very severe/critical, fatal",
    "not at all, slightly/a little, somewhat/moderately, very/a lot, extremely",
    "too little/too few/too low, about right/just right, too much/too many/too high",
    "very small, small, medium, large, very large",
    "i, ii, iii, iv, v, vi, vii",
)
# For each scale, the place of each of its words.
_RANKS = [{word: rank for rank, step in enumerate(scale.split(", ")) for word in step.split("/")} for scale in _SCALES]
# A label that begins with its number, such as "1 - poor".
_LEADING_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)(?:\s.*|[.):=] ?[^\W\d].*)?")


def by_scale(labels: Sequence[str]) -> list[str] | None:
    """The labels from the lowest to the highest, if they are the words of one rating scale.

    >>> by_scale(["High", "Low", "Medium"])
    ['Low', 'Medium', 'High']
    """
    words = [re.sub(r"[\s_-]+", " ", label).strip().casefold() for label in labels]
    for ranks in _RANKS:
        if ranks.keys() >= set(words):
            return _ranked(labels, [ranks[word] for word in words])
    return None


def by_number(labels: Sequence[str]) -> list[str] | None:
    """The same, if each is a number or leads with one, as `2 - poor` and `10 stars` do."""
    matches = [_LEADING_NUMBER.fullmatch(label.strip()) for label in labels]
    return _ranked(labels, [float(match[1]) for match in matches if match]) if all(matches) else None


def _ranked(labels: Sequence[str], ranks: Sequence[float]) -> list[str] | None:
    """Labels that tie have no order."""
    return [label for _, label in sorted(zip(ranks, labels, strict=True))] if len(set(ranks)) == len(ranks) else None
