"""The family that suits a target, and why."""

import numpy as np

from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, family_named
from fitwell.core.finding import Finding, Option
from fitwell.core.words import exact, listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Column, call
from fitwell.table.schema import kind_of
from fitwell.table.value_counts import ValueCounts
from fitwell.workflow.options import Options
from fitwell.workflow.order import reason_for_order


def choose_family(
    column_stats: ColumnStatistics, target: str, roles: dict[str, str], options: Options, has_order: bool = False
) -> tuple[Family, object, Finding]:
    """The family, the event of a two-valued target, and a finding that gives the reason.

    `has_order` is whether the table or the user gave the target's classes an order.
    """
    if kind_of(target, column_stats.schema[target]) == "date":
        raise FitwellError(f"The target `{target}` holds dates. Predict a number instead, such as days from a start.")
    value_counts = None if column_stats.is_text(target) else column_stats.value_counts(Column(target))
    values = (
        [level for level in column_stats.levels(target) if level is not None]
        if value_counts is None
        else value_counts.values.tolist()
    )
    if len(values) < 2:
        raise FitwellError(
            f"The target `{target}` has one value in all the training rows, so there is nothing to learn."
        )

    needs_one_mean = options.link or options.current or options.control or roles.keys() & {"exposure", "offset"}
    if options.family:
        name = options.family
        reason = "as was asked"
    elif options.power is not None:
        name = "tweedie"
        reason = "since a Tweedie power was given"
    elif options.positive is not None or len(values) == 2:
        name = "binomial"
        reason = "since it has two values" if len(values) == 2 else "since an event was named"
    elif not needs_one_mean and (why := reason_for_order(column_stats, target, has_order)):
        name = "ordinal"
        reason = why
    elif value_counts is None:
        name = "multinomial"
        reason = f"since it has {len(values):,} classes ({listed(sorted(values), 5)})"
    else:
        name, reason = _for_numbers(column_stats, target, value_counts, roles)
    family = family_named(name, options.link, options.power, exposed="exposure" in roles)
    positive = options.positive
    if family.is_binary and positive is None and value_counts is not None and len(values) == 2 and values != [0, 1]:
        positive = exact(float(value_counts.values[-1]))
    called = family.name.replace("_", " ")
    message = f"`{target}` is modelled with the {called} family and the {family.link} link, {reason}."
    remedy = "Choose another with `--family`."
    return family, positive, Finding("family", "info", message, remedy, (target,), options=(Option("family"),))


def _for_numbers(
    column_stats: ColumnStatistics, target: str, value_counts: ValueCounts, roles: dict[str, str]
) -> tuple[str, str]:
    values = value_counts.values
    counts = value_counts.counts
    if values[0] < 0:
        return "gaussian", "since it has negative values"
    if "weights" in roles and values[-1] <= 1:
        trials = Column(roles["weights"])
        events = call("*", Column(target), Column(roles["weights"]))
        if all(
            np.allclose(v := column_stats.value_counts(node).values, np.round(v), rtol=0, atol=0.05)
            for node in (trials, events)
        ):
            return "binomial", f"since it is a proportion whose trials are `{roles['weights']}`"
    zeros = counts[0] / value_counts.total if values[0] == 0 else 0.0
    least = values[values > 0][0]
    typical = value_counts.ranked(np.array([int(value_counts.total * (1 + zeros) / 2)]))[0]
    gaps = values - np.average(values, weights=counts)
    gaps /= np.abs(gaps).max()
    skewness = np.average(gaps**3, weights=counts) / np.average(gaps**2, weights=counts) ** 1.5
    whole = bool((values == np.round(values)).all())
    if zeros >= 0.05 and (not whole or typical > 100):
        return "tweedie", f"since it is an amount that is 0 in {zeros:.0%} of the rows"
    if whole and (typical <= 1000 if "exposure" in roles else least <= 3 and typical <= 1000 and skewness > 0.3):
        return "poisson", "since it counts something: whole numbers, none negative"
    if skewness > 1 or "exposure" in roles:
        kind = "with a long upper tail" if skewness > 1 else "that grows with the exposure"
        return (
            ("tweedie", f"since it is an amount from 0 up {kind}")
            if zeros
            else ("gamma", f"since it is a positive amount {kind}")
        )
    return "gaussian", "since it is a number without a long upper tail"
