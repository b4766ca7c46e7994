"""Predicted survival against censored outcomes: concordance, the Brier score and Kaplan-Meier curves."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitwell.assess.calibration import Band
from fitwell.assess.kaplan_meier import KaplanMeier
from fitwell.assess.survival_scores import RiskGroup, SurvivalFit, SurvivalScores
from fitwell.core.arrays import Floats, Ints
from fitwell.core.finding import announce
from fitwell.core.metrics import skill, weighted_mean
from fitwell.core.privacy import MIN_CELL
from fitwell.core.survival import Survival
from fitwell.design.binning import quantile_bands
from fitwell.engine.concordance import concordance
from fitwell.fitted.actual_expected import Interval
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.survival import log_hazards, strata_of, survival_of
from fitwell.learn.survival.rows import observed_rows
from fitwell.table.keys import keys
from fitwell.table.source import collect
from fitwell.table.values import numbers

MAX_GROUPS = 4  # more curves with their bands cannot be told apart
MAX_BANDS = 10  # of predicted risk: the customary tenths
MIN_EVENTS = 12  # in a group or a band, on average; with fewer, its interval spans most of the scale
POINTS = 80  # on a curve, which then looks like its steps


@dataclass(frozen=True, eq=False)
class CensoredRows:
    """Rows with a time and an event or none. Each method takes their predicted cumulative hazards by the horizon."""

    survival: Survival
    time: Floats
    event: Floats
    weight: Floats
    stratum: Ints
    cluster: Ints | None = None

    @classmethod
    def of(cls, outcomes: Outcomes) -> "CensoredRows":
        """From a study's rows, whose exposure tells their time."""
        survival = outcomes.task.survival
        assert survival is not None
        (baseline,) = survival.baselines
        time = baseline.time_at(outcomes.exposure)
        return cls(survival, time, outcomes.y, outcomes.weight, np.zeros(len(time), np.int64), outcomes.cluster)

    @classmethod
    def read(cls, model: Model, data: Any) -> tuple["CensoredRows", Floats]:
        """The rows of a table, and a model's hazards for them."""
        survival = survival_of(model)
        announce(model.sealed_rows(model.inputs.open(data), "Python"))
        frame = collect(observed_rows(model, data))
        outcomes = Outcomes(model.task, frame)
        group = model.task.group
        cluster = np.unique(keys([frame[group]], 0), return_inverse=True)[1] if group and group in frame else None
        rows = cls(
            survival, numbers(frame[survival.duration]), outcomes.y, outcomes.weight, strata_of(model, frame), cluster
        )
        return rows, np.exp(log_hazards(model, frame))

    @cached_property
    def _known(self) -> tuple[Floats, Floats]:
        return KaplanMeier(self.time, self.event, self.weight).known_by(self.survival.horizon)

    def scores(self, hazard: Floats) -> SurvivalScores:
        had_event, weight = self._known
        errors = (had_event + np.expm1(-hazard)) ** 2
        with np.errstate(invalid="ignore"):
            null_errors = (had_event - weight @ had_event / weight.sum()) ** 2
        return SurvivalScores(
            concordance(self.time, self.event, _rounded(hazard), self.weight, cluster=self.cluster),
            weighted_mean(errors, weight, self.cluster),
            skill(errors, null_errors, weight, self.cluster),
        )

    def fit(self, hazards: Mapping[str, Floats], chosen: str) -> SurvivalFit:
        horizon = self.survival.horizon
        last = np.sort(self.time)[-min(MIN_CELL, len(self.time))]
        times = np.linspace(0, min(last, self.survival.baselines[0].times[-1]), POINTS + 1)
        baselines = np.array([baseline.cumulative_at(times) for baseline in self.survival.baselines])
        hazard = hazards[chosen]
        groups = []
        for rows, estimate in self._parts(hazard, self.event.sum(), MAX_GROUPS):
            own = times[(estimate.rows_at_risk(times) >= MIN_CELL)]
            predicted = [
                np.average(np.exp(-hazard[rows] * baselines[self.stratum[rows], point]), weights=self.weight[rows])
                for point in range(len(own))
            ]
            curves = (np.array(predicted), estimate.survival(own), *estimate.interval(own)[1:])
            groups.append(RiskGroup(len(rows), *(tuple(curve.round(5).tolist()) for curve in curves)))
        scores = {name: self.scores(hazard) for name, hazard in hazards.items()}
        return SurvivalFit(self.survival.duration, horizon, scores, tuple(times.tolist()), tuple(groups))

    def calibration(self, hazard: Floats) -> tuple[Band, ...]:
        """The chance of the event by the horizon, as predicted and by Kaplan-Meier, in the bands that reach it."""
        horizon = np.array([self.survival.horizon])
        bands = []
        for rows, estimate in self._parts(hazard, self._known[0].sum(), MAX_BANDS):
            (survival,) = estimate.survival(horizon).tolist()
            if not np.isnan(survival):
                error, low, high = (float(values[0]) for values in estimate.interval(horizon))
                predicted = float(np.average(-np.expm1(-hazard[rows]), weights=estimate.weight))
                actual = Interval(1 - survival, error, 1 - high, 1 - low)
                bands.append(Band(len(rows), float(estimate.weight.sum()), predicted, actual))
        return tuple(bands)

    def _parts(self, hazard: Floats, events: float, most: int) -> list[tuple[Ints, KaplanMeier]]:
        """Bands of equal weight, by rising hazard."""
        if len(hazard) < MIN_CELL:
            return []
        band = quantile_bands(_rounded(hazard), int(np.clip(events // MIN_EVENTS, 2, most)), self.weight, MIN_CELL)
        members = [np.flatnonzero(band == place) for place in range(band.max() + 1)]
        return [(rows, KaplanMeier(self.time[rows], self.event[rows], self.weight[rows])) for rows in members]


def _rounded(hazard: Floats) -> Floats:
    """So that hazards which differ only through dividing by the exposure count as equal."""
    return hazard.astype(np.float32).astype(float)
