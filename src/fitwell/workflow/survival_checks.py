"""The checks of a study of a time to an event."""

import numpy as np
import polars as pl

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, p_text
from fitwell.assess.diagnostics.diagnosis import Check, Diagnosis, diagnose
from fitwell.assess.survival import CensoredRows
from fitwell.core.arrays import Floats
from fitwell.core.families import Gaussian
from fitwell.core.finding import Finding, Option
from fitwell.core.words import figure, listed
from fitwell.design.formula import Atom, Formula
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.intake import intake
from fitwell.learn.survival.cox import Cox
from fitwell.table.reading.scan import open_table
from fitwell.workflow.verdict import MEAN_CHECKS, SCATTER_CHECKS

CODE = "proportional-hazards"  # the check's code
APPLICABLE = ("overfitting",)  # of a study's usual checks
MIN_EVENTS = 15  # in each half of the follow-up, below which a slope there says nothing
MIN_CHANGE = 0.2  # in the log hazard ratio of rows one standard deviation apart: a fifth of the hazard


def survival_diagnosis(checked: CheckedModel, readable: Model) -> Diagnosis:
    """It has no residuals to draw, since those of censored rows have no known distribution."""
    reason = "It takes each row's exposure as given, and here the event ends it."
    others = [Check(code, "not applicable", reason) for code in MEAN_CHECKS | SCATTER_CHECKS if code not in APPLICABLE]
    proportional = proportional_hazards(Outcomes(checked.task, checked.sampled.frame()), readable)
    return Diagnosis((proportional, *diagnose(checked, APPLICABLE, remedies=0).checks, *others))


def proportional_hazards(outcomes: Outcomes, model: Model) -> Check:
    """Grambsch and Therneau's test of each table, in a Cox model whose columns are the tables' effects, with
    Bonferroni's correction. A fault's size is the change in a slope from the earlier half of the events to the later.
    """
    rows = CensoredRows.of(outcomes)
    contributions = model.predictor.contributions(outcomes.frame)
    effects = {name: effect for name, effect in contributions.parts.items() if np.ptp(effect)}
    if not effects:
        return Check(CODE, "not applicable", "The readable model has no table.")
    event_times = rows.time[rows.event > 0]
    middle = float(np.median(event_times)) if len(event_times) else 0.0
    if np.count_nonzero(event_times > middle) < MIN_EVENTS:
        return Check(CODE, "not applicable", f"It needs at least {MIN_EVENTS} events in each half of the follow-up.")

    columns = {f"x{place}": effect for place, effect in enumerate(effects.values())}
    roles = {"weight": rows.weight / rows.weight.mean(), "offset": outcomes.offset - np.log(outcomes.exposure)}
    frame = pl.DataFrame(columns | roles | {"time": rows.time - rows.time.min(), "event": rows.event})
    p_values = _cox(frame, list(columns)).tests(frame)["p_value"].fill_null(1).to_numpy()[:-1] * len(effects)
    p_value = min(float(p_values.min()), 1.0)
    is_early = pl.Series(rows.time <= middle)
    early = _slopes(frame.with_columns(pl.col("event") * is_early), list(columns))
    late = _slopes(frame.filter(~is_early), list(columns))
    changes = np.abs(early - late) * np.std(list(effects.values()), axis=1)
    faulty = np.flatnonzero((p_values < ALPHA) & (changes > MIN_CHANGE))
    evidence = {"p_value": p_value}
    if not len(faulty):
        message = f"No rating table changes with time both clearly and by much ({p_text(p_value)})."
        return Check(CODE, "passed", message, evidence)

    worst = faulty[np.argmax(changes[faulty])]
    names = list(effects)
    message = (
        f"The hazard ratios of {listed(names[place] for place in faulty)} change with time ({p_text(p_value)}), so "
        f"the tables hold averages. The rows bear out {early[worst]:.0%} of the log ratios of `{names[worst]}` up to "
        f"`{rows.survival.duration}` = {figure(middle)}, and {late[worst]:.0%} after."
    )
    remedy = "Trust the chances at the horizon as far as their calibration shows. For another time, give --horizon."
    involved = tuple(dict.fromkeys(column for place in faulty for column in contributions.columns[names[place]]))
    finding = Finding(CODE, "warning", message, remedy, involved, evidence, options=(Option("horizon"),))
    return Check(CODE, "failed", message, evidence, finding)


def _cox(frame: pl.DataFrame, columns: list[str]) -> Cox:
    """Fitted without a warning, since an effect may well be aliased in half of the rows."""
    formula = Formula(Atom.of("time"), tuple((Atom.of(name),) for name in columns))
    roles = {"weights": "weight", "offset": "offset"}
    training = intake(
        open_table(frame).rows(frame.columns), formula, Gaussian(link="identity"), roles, carry=("event",)
    )
    return Cox(event="event", cov="classical").refit(training)


def _slopes(frame: pl.DataFrame, columns: list[str]) -> Floats:
    return _cox(frame, columns).linear.coefficients
