"""Made-up rows with their prices, by which to test an engine that has loaded the tables."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.deploy.rate_tables.sides import Key
from fitwell.deploy.rate_tables.tables import FlatTable, figure_names, figures_of
from fitwell.deploy.scoring import with_input_columns
from fitwell.design.nodes import Column, call
from fitwell.design.rounding import roundest
from fitwell.fitted.model import Model, by_class, unscored
from fitwell.table.source import OFFSET, collect

MIN_QUOTES = 200  # enough for most cells of an interaction
MAX_QUOTES = 1000  # few enough to send through an engine's own front end
SPECIAL_SHARE = 0.02  # of the quotes, for each column's missing value and for its unseen one
# Of the made-up quotes; some are not 1, so that an engine which ignores exposure fails.
EXPOSURES = (1.0, 1.0, 0.5, 0.25)
OFFSETS = (0.0, 0.0, 0.1, -0.1)  # likewise, some are not 0
NUMBER = "__quote__"  # a column that gives the rows a length, even if the model reads none
FIRST_DAY = 18_262  # 1 January 2020, for dates of which the model knows no range


def quotes_of(model: Model, base: Floats, tables: Sequence[FlatTable]) -> pl.DataFrame:
    """The model's columns, each table's figure, the `prediction` from those, and the `model_prediction`."""
    task = model.task
    rows = _rows(model, [key for table in tables for key in table.keys])
    frame = collect(model.rows(rows))
    effects = [table.source.look_up(frame) for table in tables]
    eta = np.tile(base, (len(frame), 1)) + sum(effects) + frame[OFFSET].to_numpy()[:, None]
    with np.errstate(all="ignore"):
        mean = task.family.mean(eta if len(base) > 1 else eta[:, 0])
    own = model.mean(frame)
    figures: dict[str, Floats] = {}
    for table, effect in zip(tables, effects, strict=True):
        names = (f"{name}: {table.source.name}" for name in figure_names(task))
        figures |= dict(zip(names, figures_of(task, effect).T, strict=True))
    outputs = [f"probability_{name}" for name in task.classes] if task.outputs > 1 else ["prediction"]
    for prefix, means in (("", mean), ("model_", own)):
        figures |= dict(zip((prefix + name for name in outputs), by_class(model.retransformed(means)).T, strict=True))
    results = pl.DataFrame(figures)
    return with_input_columns(rows.drop(NUMBER), results).filter(~unscored(own) & ~unscored(mean))


def _rows(model: Model, keys: Sequence[Key]) -> pl.DataFrame:
    """Each column goes through all of its values, as far as the quotes reach, in an order of its own."""
    rng = np.random.default_rng(0)
    values = {name: _values(model, name, keys, rng) for name in model.columns}
    count = int(np.clip(max(map(len, values.values()), default=0) / (1 - 2 * SPECIAL_SHARE), MIN_QUOTES, MAX_QUOTES))
    columns = [pl.Series(NUMBER, range(count))]
    for name, usual in values.items():
        specials: list[object] = [] if name in (model.task.exposure, model.task.offset) else [None]
        specials += [key.unseen for key in keys if key.node == Column(name) and key.levels is not None][:1]
        specials *= int(SPECIAL_SHARE * count)
        chosen = [*specials, *(usual[place] for place in np.resize(rng.permutation(len(usual)), count - len(specials)))]
        columns.append(_typed(name, [chosen[place] for place in rng.permutation(count)], model))
    return pl.DataFrame(columns)


def _values(model: Model, name: str, every: Sequence[Key], rng: np.random.Generator) -> list[object]:
    """Every level; or the start of every band, a value inside it, and one beyond each end."""
    if name in (model.task.exposure, model.task.offset):
        return list(EXPOSURES if name == model.task.exposure else OFFSETS)
    keys = [key for key in every if key.node == Column(name)]
    values: list[object] = [level for key in keys for level in key.levels or ()]
    dates = model.inputs.kinds[name] == "date"
    if cuts := sorted({cut for key in keys for cut in key.cuts}):
        is_whole = all(cut % 1 == 0 for cut in cuts)
        margin = 1.0 if is_whole or len(cuts) == 1 else cuts[1] - cuts[0]
        edges = [roundest(cuts[0] - 2 * margin, cuts[0] - margin), *cuts]
        inside = [end - 1 if is_whole else roundest(start, (start + end) / 2) for start, end in pairwise(edges)]
        values += [*edges, *inside, roundest(cuts[-1], cuts[-1] + margin)]
    if model.inputs.kinds[name] == "text":
        return list(dict.fromkeys(values)) or [*model.inputs.hints.notation(name).levels, None]
    seen = model.profile.columns.get(name) if model.profile else None
    low, high = (seen.least, seen.most) if seen else (FIRST_DAY, FIRST_DAY + 730) if dates else (1, 100)
    usual = rng.uniform(low, high, MIN_QUOTES // 2)
    if dates:  # whose months, weekdays and hours may have tables of their own
        steps = 24 if any(key.node == call("hour", Column(name)) for key in every) else 1
        values += (np.floor(steps * usual) / steps).tolist()
    return list(dict.fromkeys(values)) or [float(f"{x:.3g}") for x in usual]


def _typed(name: str, values: list[object], model: Model) -> pl.Series:
    kind = model.inputs.kinds[name]
    if kind == "text":
        return pl.Series(name, values, pl.String)
    column = pl.Series(name, values, pl.Float64)
    is_whole = bool(((column % 1 == 0) & (column.abs() < 2**53)).all())
    if kind == "date":
        moments = (column * 86_400).round().cast(pl.Int64) * 1_000_000
        return moments.cast(pl.Datetime("us")).cast(pl.Date if is_whole else pl.Datetime("us"))
    return column.cast(pl.Int64) if is_whole else column
