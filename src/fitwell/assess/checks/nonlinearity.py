"""Whether the effect of a number bends where the model has it straight."""

from fitwell.assess.checks.additions import ScoreTest, ScoreTests, hinge_basis
from fitwell.assess.checks.checked_model import CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import curved, extended, numeric, without_effect
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.words import listed
from fitwell.design.formula import Atom
from fitwell.design.nodes import Column

MAX_CURVES = 8  # added by one remedy; a judgement that keeps its refits small


def curves(checked: CheckedModel) -> tuple[list[ScoreTest], int]:
    additions = checked.once(ScoreTests.of)
    columns = ((name, additions.standardised(name)) for name in numeric(checked))
    return additions.worthwhile(
        ((name,), hinge_basis(x)) for name, x in columns if ((x > x.min()) & (x < x.max())).any()
    )


def run(checked: CheckedModel) -> Passed | Failed:
    found, tested = checked.once(curves)
    if not tested:
        raise NotApplicable("The model has no plain number with more than two values.")
    if not found:
        return Passed(f"A curve would add little to {'the number' if tested == 1 else f'any of {tested} numbers'}.")
    names = [one.columns[0] for one in found]
    first = found[0]
    formula = checked.formula
    some = names[:MAX_CURVES]
    remedies = [Remedy(f"Give {listed(some, 8)} a curve", "loss", {"formula": str(curved(checked, formula, some))})]
    atom = Atom.of(names[0])
    if (atom,) in formula.terms and checked.training.column_stats.moments(Column(atom.label)).least > 0:
        logged = extended(checked, without_effect(formula, atom.label), [f"log({atom})"])
        remedies.append(Remedy(f"Take the logarithm of `{atom.label}`", "loss", {"formula": str(logged)}))
    share = min(first.gain / checked.deviance, 1)
    return Failed(
        f"The residuals bend with {listed(names)}. A curve in `{names[0]}` would remove about {share:.1%} of the "
        f"deviance that is left ({p_text(first.p_value)}).",
        "Use a spline such as ns(x, df=4), bands, or a transform.",
        {"share": share, "p_value": first.p_value, "tested": tested},
        tuple(remedies),
        tuple(names),
    )
