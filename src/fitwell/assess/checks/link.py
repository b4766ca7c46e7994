"""Whether the effects add up on the scale of the link (Pregibon's test, and for least squares Ramsey's)."""

import numpy as np

from fitwell.assess.checks.additions import ScoreTests, hinge_basis
from fitwell.assess.checks.checked_model import CheckedModel, Failed, NotApplicable, Passed, p_text, predictor
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.arrays import Floats

# The links that are commonly tried in place of each.
_OTHERS = {"identity": ("log",), "log": ("identity",), "logit": ("cloglog", "probit"), "inverse": ("log",)}


def run(checked: CheckedModel) -> Passed | Failed:
    if len(checked.regression.model.predictor.columns) < 2:
        raise NotApplicable("It needs two predictors. With one, a wrong link shows as nonlinearity.")
    family = checked.family
    task = checked.task
    additions = checked.once(ScoreTests.of)
    columns = _bends(predictor(checked.sample)) if checked.is_glm else _of_gam(checked, additions.root)
    found, tested = additions.worthwhile([((), columns)])
    if not tested:
        raise NotApplicable("The model has a coefficient for every distinct prediction, so the link cannot matter.")
    if not found:
        return Passed(f"The residuals do not bend with the predictions, so the {family.link} link suits.")
    # An exposure or offset is on the scale of the link, and a log link needs positive means.
    links = () if task.exposure or task.offset else _OTHERS.get(family.link, family.links[:1])
    y = checked.sample.y
    links = tuple(
        link for link in links if link in family.links and (link != "log" or y.min() >= 0 or np.median(y) > 0)
    )
    share = min(found[0].gain / checked.deviance, 1)
    return Failed(
        f"The residuals bend with the predictions, by about {share:.1%} of the deviance that is left "
        f"({p_text(found[0].p_value)}): the effects do not add up on the scale of the {family.link} link.",
        "Add any missing curves and interactions first. If the bend stays, use another link.",
        {"share": share, "p_value": found[0].p_value},
        tuple(Remedy(f"Use the {link} link", "loss", {"link": link}) for link in links),
    )


def _bends(eta: Floats) -> Floats:
    return hinge_basis((eta - np.median(eta)) / (eta.std() or 1))


def _of_gam(checked: CheckedModel, root: Floats) -> Floats:
    """Shrinkage leaves residuals that rise with η, and most with its random effects. So neither is tested."""
    gam = checked.sample_gam
    parts = gam.model.predictor.contributions(checked.sample.frame).parts
    random = sum(parts[effect.label] for effect in gam.fitted_.design.effects)
    line, *hinges = _bends(predictor(checked.sample) - random)
    straight = np.column_stack([np.ones(len(line)), line])
    slopes = np.linalg.lstsq(straight * root[:, None], (hinges * root).T)[0]
    return np.asarray(hinges - (straight @ slopes).T)
