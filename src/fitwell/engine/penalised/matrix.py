"""A model matrix whose penalised terms are held as codes.

A term's columns are a small basis B, with a row for each distinct value or cell of its variables. So a pass over the
rows only adds weights into a table T of two terms' codes, and their block of X'WX is B'TB (Li and Wood, 2020).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.matrix import Matrix
from fitwell.engine.penalised import kernels
from fitwell.engine.penalised.gram import Border, Gram

_CELLS_A_ROW = 2  # a table of pairs with more cells for each row costs more to clear and multiply than it saves
_MAX_SMALL_CELLS = 4096  # in a table of pairs; with more, multiplying it takes longer than the call


@dataclass(frozen=True, eq=False)
class CodedPart:
    """Some `columns` of the model matrix, which in a row are the row of `basis` at its code, times any scale.

    Without a basis, code c puts a 1 in the column `columns[c]`.
    """

    columns: Ints
    basis: Floats | None = None

    @property
    def size(self) -> int:
        """The number of codes."""
        return len(self.columns if self.basis is None else self.basis)

    def folded(self, by_code: Floats) -> Floats:
        """B' times sums by code."""
        return by_code if self.basis is None else self.basis.T @ by_code


@dataclass(frozen=True, eq=False)
class Coded:
    """A part in some rows. `scale` is the number of a random slope, or of a smooth's `by`."""

    part: CodedPart
    code: Ints
    scale: Floats | None = None

    def scaled(self, values: Floats) -> Floats:
        return values if self.scale is None else values * self.scale

    def sums(self, values: Floats) -> Floats:
        return kernels.code_sums(self.code, self.part.size, self.scaled(values))


@dataclass(frozen=True)
class Shape:
    """The columns of a penalised model: unpenalised terms and smooths, then random effects from `random` on.

    The largest random effect is set `apart` from there to `width`, with `size` columns for one level after another.
    Several can be, if each is `nested` in the one before: that has the first column and the size of the later ones.
    """

    random: int
    apart: int
    width: int
    size: int = 1
    nested: tuple[tuple[int, int], ...] = ()

    @property
    def borders(self) -> list[tuple[range, int]]:
        """The columns and the size of each random effect that is set apart."""
        starts, sizes = zip((self.apart, self.size), *self.nested, strict=True)
        spans = map(range, starts, (*starts[1:], self.width))
        return [(span, size) for span, size in zip(spans, sizes, strict=True) if span]


@dataclass(frozen=True, eq=False)
class SmallParts:
    """Unscaled parts of few codes. A wide table has thousands of pairs of them, too many for a call each."""

    coded: list[Coded]

    def add_crossed(self, gram: Floats, weight: Floats) -> None:
        """Add each part's blocks of X'WX with the later ones."""
        for first, coded in enumerate(self.coded[:-1]):
            by_code = coded.part.folded(kernels.later_pair_sums(self._codes, self._starts, first, weight))
            gram[coded.part.columns[:, None], self._columns] += (self._transposed_bases @ by_code.T).T

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *(coded.part.size for coded in self.coded)])

    @cached_property
    def _codes(self) -> Ints:
        codes = np.stack([coded.code for coded in self.coded], axis=1, dtype=np.uint32, casting="unsafe")
        return codes + self._starts[:-1].astype(np.uint32)

    @cached_property
    def _columns(self) -> Ints:
        return np.concatenate([coded.part.columns for coded in self.coded])

    @cached_property
    def _transposed_bases(self) -> sparse.csr_array:
        bases = [np.eye(one.part.size) if one.part.basis is None else one.part.basis.T for one in self.coded]
        return sparse.block_diag(list(map(sparse.coo_array, bases)), "csr")


class CodedMatrix:
    """The unpenalised columns `plain`, which lead, beside coded parts."""

    def __init__(self, plain: Matrix, coded: list[Coded], shape: Shape):
        self.plain = plain
        self.coded = coded
        self.shape = shape
        self.y = plain.y
        self.weight = plain.weight
        self.offset = plain.offset

    def __len__(self) -> int:
        return len(self.plain)

    def times(self, beta: Floats) -> Floats:
        """Xβ."""
        eta = self.plain.times(beta[: self.plain.layout.width])
        for coded in self.coded:
            own = beta[coded.part.columns]
            effects = own if coded.part.basis is None else coded.part.basis @ own
            if coded.scale is None:
                kernels.add_by_code(eta, coded.code, effects)
            else:
                eta += effects.take(coded.code) * coded.scale
        return eta

    def transposed_times(self, values: Floats) -> Floats:
        """X'r."""
        result = np.zeros(self.shape.width)
        result[: self.plain.layout.width] = self.plain.transposed_times(values)
        for coded in self.coded:
            result[coded.part.columns] += coded.part.folded(coded.sums(values))
        return result

    def sandwich(self, weight: Floats) -> Gram:
        """X'WX."""
        shape = self.shape
        weight = np.require(weight, float, ["C", "W"])  # one compiled signature
        inner = self._inner
        dense = np.zeros((shape.apart, shape.apart))
        plain = self.plain.layout.width
        for coded in inner:
            dense[coded.part.columns, :plain] += self._with_plain(coded, weight)
        self._small.add_crossed(dense, weight)
        for first, second in self._other_pairs:
            dense[first.part.columns[:, None], second.part.columns] += crossed(first, second, weight)
        dense += dense.T
        dense[:plain, :plain] = self.plain.sandwich(weight)
        for coded in inner:
            columns = coded.part.columns
            squares = coded.sums(coded.scaled(weight))
            if coded.part.basis is None:
                dense[columns, columns] += squares
            else:
                dense[np.ix_(columns, columns)] += coded.part.folded(squares[:, None] * coded.part.basis)
        return Gram(dense, tuple(self._border(span, size, weight) for span, size in shape.borders))

    @property
    def _inner(self) -> list[Coded]:
        return [coded for coded in self.coded if coded.part.columns[0] < self.shape.apart]

    @cached_property
    def _small(self) -> "SmallParts":
        limit = min(_CELLS_A_ROW * len(self), _MAX_SMALL_CELLS)
        return SmallParts([one for one in self._inner if one.scale is None and one.part.size**2 <= limit])

    @cached_property
    def _other_pairs(self) -> list[tuple[Coded, Coded]]:
        small = set(self._small.coded)
        return [pair for pair in combinations(self._inner, 2) if not small.issuperset(pair)]

    def _border(self, span: range, size: int, weight: Floats) -> Border:
        random = self.shape.random
        before = [coded for coded in self.coded if coded.part.columns[0] < span.start]
        parts = [coded for coded in self.coded if span.start <= coded.part.columns[0] < span.stop]
        blocks = np.array([[one.sums(other.scaled(weight)) for other in parts] for one in parts]).transpose(2, 0, 1)
        cross = np.zeros((len(span), random))
        others = sparse.csr_array((len(span), span.start - random))
        for place, coded in enumerate(parts):
            own = cross[place::size]
            own[:, : self.plain.layout.width] = self._with_plain(coded, weight)
            for other in before:
                if other.part.columns[0] < random:
                    own[:, other.part.columns] += crossed(coded, other, weight)
                else:
                    at = coded.code * size + place, (other.part.columns - random).take(other.code)
                    others += sparse.csr_array((coded.scaled(other.scaled(weight)), at), others.shape)
        return Border(cross, others, blocks)

    def _with_plain(self, coded: Coded, weight: Floats) -> Floats:
        """A part's products with the unpenalised columns. As in `Matrix`, a spare column takes what belongs to none."""
        plain = self.plain
        result = np.zeros((len(coded.part.columns), plain.layout.width + 1))
        result[:, plain.columns[0]] = coded.part.folded(coded.sums(weight))
        for column, values in zip(plain.columns[1:], plain.numbers[1:] if plain.layout.numbers else (), strict=True):
            result[:, column] = coded.part.folded(coded.sums(weight * values))
        starts = plain.joining.starts
        for start, stop, joined in zip(starts, starts[1:], plain.joined, strict=False):
            by_level = crossed(coded, Coded(CodedPart(np.arange(stop - start)), joined), weight)
            members = plain.joining.members[start:stop]
            edges = np.arange(len(members) + 1) * members.shape[1]
            dummies = sparse.csr_array((np.ones(members.size), members.ravel(), edges), (len(members), result.shape[1]))
            result += by_level @ dummies
        return result[:, :-1]


def crossed(first: Coded, second: Coded, weight: Floats) -> Floats:
    """Two parts' block of X'WX."""
    values = first.scaled(second.scaled(weight))
    one = first.part
    other = second.part
    is_small = one.size * other.size <= _CELLS_A_ROW * len(weight)
    if is_small or (one.basis is None and other.basis is None):
        table = kernels.pair_sums(first.code, one.size, second.code, other.size, values)
        return one.folded(other.folded(table.T).T)
    if other.basis is None or (one.basis is not None and len(one.columns) < len(other.columns)):
        return crossed(second, first, weight).T
    return one.folded(kernels.basis_sums(first.code, one.size, second.code, other.basis, values))
