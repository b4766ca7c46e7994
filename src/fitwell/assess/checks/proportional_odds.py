"""Whether each term moves the odds of ordered classes alike at every threshold."""

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.core.words import listed
from fitwell.learn.inference.proportional_odds import ALL_TERMS, proportional_odds
from fitwell.learn.likelihood import solve_design

MAX_COEFFICIENTS = 2000  # over all the thresholds, whose covariance is then decomposed in about a second
MIN_GAIN = 0.1  # of the deviance explained: effects that differ by less leave the common ones a fair summary


def run(checked: CheckedModel) -> Passed | Failed:
    """Brant's test. Its χ², less the degrees of freedom, is about the deviance that separate effects would remove."""
    if not checked.family.is_ordered:
        raise NotApplicable("It is for the ordinal family.")
    design = checked.glm.linear.design
    if not 1 < design.layout.width <= MAX_COEFFICIENTS // (checked.task.outputs - 1):
        raise NotApplicable(f"It needs some term, and at most {MAX_COEFFICIENTS:,} coefficients over all thresholds.")
    tests = proportional_odds(checked.sampled, design)
    overall = tests.pop(ALL_TERMS)
    if not overall.df:
        raise NotApplicable("No term has a finite effect at two thresholds.")
    fit = solve_design(checked.sampled, design)
    assert fit.null_deviance is not None
    gain = (overall.statistic - overall.df) / max(fit.null_deviance - fit.deviance, 1)
    evidence = {"statistic": overall.statistic, "df": overall.df, "p_value": overall.p_value, "gain": gain}
    figures = f"Brant's test: chi-square = {overall.statistic:,.1f} on {overall.df:,} df, {p_text(overall.p_value)}"
    if overall.p_value >= ALPHA or gain < MIN_GAIN:
        reason = "within chance" if overall.p_value >= ALPHA else "too little to matter"
        return Passed(f"Effects differ from threshold to threshold, but {reason} ({figures}).", evidence)
    ranked = sorted((label for label in tests if tests[label].df), key=lambda label: tests[label].p_value)
    labels = [label for label in ranked if tests[label].p_value * len(tests) < ALPHA] or ranked[:1]
    return Failed(
        f"The odds of `{checked.task.target}` are not proportional: the effect of {listed(labels, 4)} differs from "
        f"threshold to threshold ({figures}). One odds ratio averages those effects, and single classes' "
        "probabilities can be off.",
        "Use the multinomial family, which gives each class effects of its own.",
        evidence,
        columns=tuple(dict.fromkeys(name for term in design.terms if term.label in labels for name in term.columns)),
    )
