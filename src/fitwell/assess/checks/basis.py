"""Whether a smooth has too few knots for the shape that the rows show."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import prod

from fitwell.assess.checks.additions import ScoreTest, ScoreTests
from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.errors import FitwellError
from fitwell.core.words import counted, listed
from fitwell.design.formula import Atom
from fitwell.design.penalised.calls import learn_smooth, with_knots
from fitwell.design.penalised.smooths import Smooth

_GROWTH = (2, 4)  # of a smooth's coefficients: the first has more power, and the second sees finer shapes
MAX_COLUMNS = 500  # of a larger basis, whose test then takes about a second


@dataclass(frozen=True)
class _Shortfall:
    atom: Atom
    larger: Atom
    addition: ScoreTest


def run(checked: CheckedModel) -> Passed | Failed:
    """The score test of each smooth's basis with two and with four times the coefficients."""
    gam = checked.sample_gam
    smooths = {smooth.label: smooth for smooth in gam.fitted_.design.smooths}
    atoms = [term[0] for term in checked.formula.terms if term[0].label in smooths]
    if not atoms:
        raise NotApplicable("The model has no smooth.")
    additions = checked.once(ScoreTests.of)
    tested = dict.fromkeys(atoms, 0)
    found = []
    for atom in atoms:
        for larger, smooth in _larger(checked, atom, smooths[atom.label]):
            columns = smooth.columns(checked.sample.frame)
            worthwhile, count = additions.worthwhile([(atom.columns, columns)])
            tested[atom] += count
            found += [_Shortfall(atom, larger, addition) for addition in worthwhile]
    if not (tests := sum(tested.values())):
        raise NotApplicable(f"No smooth can be given more knots within {MAX_COLUMNS} coefficients.")
    found = sorted((one for one in found if one.addition.p_value * tests < ALPHA), key=lambda one: -one.addition.gain)
    if not found:
        untested = [atom.label for atom, count in tested.items() if not count]
        rest = f" Not tested: {listed(untested)}." if untested else ""
        return Passed(f"More knots would add little to {counted(len(atoms) - len(untested), 'smooth')}.{rest}")
    best = {one.atom: one.larger for one in reversed(found)}
    formula = checked.formula.with_terms(tuple(best.get(atom, atom) for atom in t) for t in checked.formula.terms)
    first = found[0]
    share = min(first.addition.gain / checked.deviance, 1)
    p = first.addition.p_value * tests
    return Failed(
        f"`k` is too small in {listed(dict.fromkeys(one.atom.label for one in found))}. With more knots, "
        f"`{first.atom.label}` would remove about {share:.1%} of the deviance that is left ({p_text(p)}).",
        "Raise `k`, which costs only time, since the penalty sets the smoothness. For a jump, add bands.",
        {"share": share, "p_value": p, "tested": tests},
        (Remedy(f"Use {listed([atom.label for atom in best.values()])}", "loss", {"formula": str(formula)}),),
        tuple(dict.fromkeys(name for one in found for name in one.atom.columns)),
    )


def _larger(checked: CheckedModel, atom: Atom, smooth: Smooth) -> Iterator[tuple[Atom, Smooth]]:
    """A variable can have no more knots than values."""
    sizes = [len(spline.knots) for spline in smooth.splines]
    values = [len(axis.values) for axis in smooth.cells.axes]
    last = sizes
    for growth in _GROWTH:
        knots = [min(round(size * growth ** (1 / len(sizes))), most) for size, most in zip(sizes, values, strict=False)]
        if prod(knots) > prod(last) and prod(knots) * len(smooth.copies) <= MAX_COLUMNS:
            last = knots
            larger = with_knots(atom, knots)
            with suppress(FitwellError):  # more than a spline may have
                yield larger, learn_smooth(larger, checked.sampled.column_stats, checked.gam.preparation, select=False)
