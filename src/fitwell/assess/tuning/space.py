"""Search spaces: which options of an estimator a search may vary, and over what."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from fitwell.core.errors import FitwellError, require_choice
from fitwell.learn.estimator import Estimator

Space = Mapping[str, Any]

# They say what is predicted and from which columns, so changing them would change the test too.
FIXED = tuple(field.name for field in fields(Estimator) if field.name != "preparation")


@dataclass(frozen=True)
class OptionRange:
    """An option's range, or its `choices`, for whose places the search's numbers then stand."""

    distribution: BaseDistribution
    choices: tuple[Any, ...] = ()

    def value(self, drawn: Any) -> Any:
        return self.choices[drawn] if self.choices else drawn

    def grid(self, points: int) -> list[Any]:
        """All the choices, or so many points spread over the range."""
        span = self.distribution
        if not isinstance(span, FloatDistribution | IntDistribution):
            return list(range(len(self.choices)))
        values = np.clip((np.geomspace if span.log else np.linspace)(span.low, span.high, points), span.low, span.high)
        return list(dict.fromkeys(map(round if isinstance(span, IntDistribution) else float, values)))


def dimensions(estimator: Estimator, space: Space | None, features: int) -> dict[str, OptionRange]:
    """A list gives choices, and a tuple a range: (low, high) or (low, high, "log"), whole if both ends are.

    Without a space, the usual one is searched, less any option that the estimator was given.
    """
    if space is None:
        kind = type(estimator).__name__
        defaults: dict[str, Any] = {field.name: field.default for field in fields(estimator)}
        usual = estimator._usual_space(features)
        space = {name: span for name, span in usual.items() if np.array_equal(getattr(estimator, name), defaults[name])}
        if not space:
            raise FitwellError(f"There is no usual option left to tune for this {kind}. Give a `space` to search.")
    if not isinstance(space, Mapping) or not space:
        raise FitwellError("`space` maps options to choices or ranges, as in {'leaves': (4, 64), 'l2': [1, 10]}.")
    for name in space:
        if name in FIXED:
            raise FitwellError(f"`{name}` defines the task, and cannot be tuned. Compare such models with fw.compare.")
        require_choice("option", name, [option for option in estimator.get_params() if option not in FIXED])
    return {name: _dimension(name, span) for name, span in space.items()}


def _dimension(name: str, span: Any) -> OptionRange:
    if isinstance(span, list | range | np.ndarray) and len(span):
        choices = tuple(span.tolist() if isinstance(span, np.ndarray) else span)
        return OptionRange(CategoricalDistribution(range(len(choices))), choices)
    if isinstance(span, tuple) and len(span) > 1 and span[2:] in ((), ("log",)):
        low = span[0]
        high = span[1]
        log = len(span) == 3
        numeric = all(isinstance(end, Real) and not isinstance(end, bool) for end in (low, high))
        if numeric and (0 if log else -np.inf) < low < high < np.inf:
            whole = all(isinstance(end, Integral) for end in (low, high))
            return OptionRange((IntDistribution if whole else FloatDistribution)(low, high, log=log))
    raise FitwellError(
        f"The space of `{name}` is {span!r}. Give a list of choices, or a range as (low, high) or, above 0, as "
        '(low, high, "log").'
    )
