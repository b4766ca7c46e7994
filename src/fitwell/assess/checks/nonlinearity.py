"""Whether the effect of a number bends where the model has it straight."""

from fitwell.assess.checks.additions import Addition, Additions, bends
from fitwell.assess.checks.cures import curved, extended, numeric, without_effect
from fitwell.assess.checks.subject import Failed, NotApplicable, Passed, Subject, p_text
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.words import listed
from fitwell.design.formula import Atom
from fitwell.design.nodes import Column

MAX_CURVES = 8


def curves(subject: Subject) -> tuple[list[Addition], int]:
    additions = subject.once(Additions.of)
    columns = ((name, additions.standardised(name)) for name in numeric(subject))
    return additions.worthwhile(((name,), bends(x)) for name, x in columns if ((x > x.min()) & (x < x.max())).any())


def run(subject: Subject) -> Passed | Failed:
    found, tested = subject.once(curves)
    if not tested:
        raise NotApplicable("The model has no plain number with more than two values.")
    if not found:
        return Passed(f"A curve would add little to {'the number' if tested == 1 else f'any of {tested} numbers'}.")
    names = [one.columns[0] for one in found]
    first = found[0]
    formula = subject.formula
    some = names[:MAX_CURVES]
    remedies = [Remedy(f"Give {listed(some, 8)} a curve", "loss", {"formula": str(curved(subject, formula, some))})]
    atom = Atom.of(names[0])
    if (atom,) in formula.terms and subject.training.column_stats.moments(Column(atom.label)).least > 0:
        logged = extended(subject, without_effect(formula, atom.label), [f"log({atom})"])
        remedies.append(Remedy(f"Take the logarithm of `{atom.label}`", "loss", {"formula": str(logged)}))
    share = min(first.gain / subject.deviance, 1)
    return Failed(
        f"The residuals bend with {listed(names)}. A curve in `{names[0]}` would remove about {share:.1%} of the "
        f"deviance that is left ({p_text(first.p_value)}).",
        "Use a spline such as ns(x, df=4), bands, or a transform.",
        {"share": share, "p_value": first.p_value, "tested": tested},
        tuple(remedies),
        tuple(names),
    )
