"""A formula's penalised terms beside its plain ones, and the way from their coefficients to a stored design's."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import polars as pl
from scipy import sparse

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.design.build import learn_design, missing_indicators, require_filled
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import RANDOM, Formula, label_of
from fitwell.design.nodes import Node, evaluate
from fitwell.design.penalised.calls import by_of, learn_smooth
from fitwell.design.penalised.random import RandomEffect, largest_nested, learn_random_effect
from fitwell.design.penalised.smooths import Smooth
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Design, Factor
from fitwell.engine.matrix import Matrix
from fitwell.engine.penalised.gram import Sparse
from fitwell.engine.penalised.matrix import Coded, CodedMatrix, CodedPart, Shape
from fitwell.engine.penalised.penalties import Penalty, Precision, Smoothness
from fitwell.engine.penalised.solver import Constraint


@dataclass(frozen=True, eq=False)
class PenalisedDesign:
    """The solver's columns are those of `plain`, each smooth's and each random effect's, with those `apart` last.

    There is a set of them for each of the `predictors`, which are several only for more than two classes.
    """

    plain: Design
    smooths: tuple[Smooth, ...]
    effects: tuple[RandomEffect, ...]
    apart: tuple[RandomEffect, ...]
    predictors: int

    @classmethod
    def learn(
        cls,
        formula: Formula,
        column_stats: ColumnStatistics,
        preparation: Preparation | None,
        select: bool,
        predictors: int,
    ) -> "PenalisedDesign":
        plain = [term for term in formula.terms if not any(atom.is_penalised for atom in term)]
        smooths = []
        effects = []
        for term in formula.terms:
            if term in plain:
                continue
            if len(term) > 1:
                raise FitwellError(
                    f"`{label_of(term)}` crosses a smooth or a random effect with another term. For a curve in each "
                    "level write s(x, by=g), and for two numbers te(x, z) or ti(x, z)."
                )
            if term[0].function == RANDOM:
                effects.append(learn_random_effect(term[0], column_stats, preparation))
                continue
            smooths.append(smooth := learn_smooth(term[0], column_stats, preparation, select))
            # Each level's curve is centred, so the levels need their own means.
            if isinstance(smooth.by, Factor) and (by := by_of(term[0])) and not _has_means(by.label, formula):
                plain.append((by,))
        design = learn_design(formula.with_terms(dict.fromkeys(plain)), column_stats, preparation)
        if preparation is not None and preparation._leaves_missing:
            require_filled([part for smooth in smooths for part in smooth.term.variables], column_stats)
            require_filled([slope for effect in effects for slope in effect.slopes], column_stats)
        if preparation is not None and preparation.indicators:
            numbers = [name for smooth in smooths for name in smooth.term.columns]
            numbers += [name for effect in effects for slope in effect.slopes for name in slope.columns]
            more = [term for term in missing_indicators(numbers, column_stats) if term.label not in design.groups]
            design = Design((*design.terms, *more), design.intercept)
        apart = largest_nested(effects, column_stats) if predictors == 1 else ()
        return cls(design, tuple(smooths), tuple(effects), apart, predictors)

    @property
    def _in_order(self) -> list[RandomEffect]:
        return [*(effect for effect in self.effects if effect not in self.apart), *self.apart]

    @cached_property
    def spans(self) -> dict[Smooth | RandomEffect, Ints]:
        """Each penalised term's columns. A random effect has a row of them for each level."""
        terms: list[Smooth | RandomEffect] = [*self.smooths, *self._in_order]
        starts = accumulate((term.width for term in terms), initial=self.plain.layout.width)
        spans = {term: np.arange(start, start + term.width) for term, start in zip(terms, starts, strict=False)}
        return spans | {effect: spans[effect].reshape(len(effect.levels), -1) for effect in self.effects}

    @cached_property
    def shape(self) -> Shape:
        random = self.plain.layout.width + sum(smooth.width for smooth in self.smooths)
        width = random + sum(effect.width for effect in self.effects)
        if not self.apart:
            return Shape(random, width, width)
        (start, size), *nested = ((int(self.spans[effect][0, 0]), len(effect.names)) for effect in self.apart)
        return Shape(random, start, width, size, tuple(nested))

    def in_every_predictor(self, columns: Ints) -> Ints:
        return np.concatenate([columns + place * self.shape.width for place in range(self.predictors)])

    @cached_property
    def penalties(self) -> dict[Smooth | RandomEffect, Penalty]:
        """All the predictors share the strength of each."""
        penalties: dict[Smooth | RandomEffect, Penalty] = {}
        for smooth in self.smooths:
            penalised = smooth.reduction.eigenvalues.any(axis=0)
            columns = self.in_every_predictor(self.spans[smooth][penalised])
            eigenvalues = np.tile(smooth.reduction.eigenvalues[:, penalised], self.predictors)
            penalties[smooth] = Smoothness(columns[:, None], eigenvalues)
        return penalties | {effect: Precision(self.in_every_predictor(self.spans[effect])) for effect in self.effects}

    @property
    def constraints(self) -> list[Constraint]:
        monotone = [smooth for smooth in self.smooths if smooth.direction]
        if monotone and self.predictors > 1:
            raise FitwellError(f"`{monotone[0].label}` cannot be monotone, since the classes have no order.")
        return [Constraint(self.spans[smooth], smooth.monotone_rows()) for smooth in monotone]

    @cached_property
    def parts(self) -> dict[Smooth, CodedPart]:
        return {smooth: CodedPart(self.spans[smooth], smooth.basis()) for smooth in self.smooths}

    def encode(self, frame: pl.DataFrame, shift: Floats) -> CodedMatrix:
        def values(node: Node | None) -> Floats | None:
            return None if node is None else np.array(evaluate(node, frame))

        coded = [Coded(part, smooth.cells.code(frame), values(smooth.scale)) for smooth, part in self.parts.items()]
        for effect in self.effects:
            code = (effect.factor.codes(frame) - 1).astype(np.uint32)
            pairs = zip(self.spans[effect].T, effect.scales, strict=True)
            coded += [Coded(CodedPart(columns), code, values(scale)) for columns, scale in pairs]
        return CodedMatrix(Matrix(self.plain.encode(frame), shift), coded, self.shape)

    @cached_property
    def stored(self) -> Design:
        """The design that a model keeps: the plain terms, the splines at their knots, and each level's effects."""
        terms = [*self.plain.terms, *(smooth.term for smooth in self.smooths)]
        return Design((*terms, *(term for effect in self._in_order for term in effect.terms)), self.plain.intercept)

    def to_stored(self, shift: Floats) -> Sparse:
        """The matrix that takes one predictor's coefficients to those of the `stored` design."""
        plain = np.eye(self.plain.layout.width)
        plain[:1] -= shift
        blocks = [sparse.csr_array(plain), *(sparse.csr_array(smooth.reduction.transform) for smooth in self.smooths)]
        for effect in self._in_order:
            levels = sparse.eye_array(len(effect.levels))
            blocks.append(sparse.vstack([sparse.kron(levels, row[None]) for row in effect.transform]))
        return sparse.block_diag(blocks, format="csr")


def _has_means(factor: str, formula: Formula) -> bool:
    return any(label in (factor, f"(1 | {factor})") for label in formula.labels)
