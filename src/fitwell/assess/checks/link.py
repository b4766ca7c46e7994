"""Whether the effects add up on the scale of the link (Pregibon's test, and for least squares Ramsey's)."""

import numpy as np

from fitwell.assess.checks.additions import Additions, bends
from fitwell.assess.checks.subject import Failed, NotApplicable, Passed, Subject, p_text, predictor
from fitwell.assess.diagnostics.remedies import Remedy

_OTHERS = {"identity": ("log",), "log": ("identity",), "logit": ("cloglog", "probit"), "inverse": ("log",)}


def run(subject: Subject) -> Passed | Failed:
    if len(subject.glm.linear.design.columns) < 2:
        raise NotApplicable("It needs two predictors. With one, a wrong link shows as nonlinearity.")
    eta, family, task = predictor(subject.sample), subject.family, subject.task
    found, tested = subject.once(Additions).worthwhile([((), bends((eta - np.median(eta)) / (eta.std() or 1)))])
    if not tested:
        raise NotApplicable("The model has a coefficient for every distinct prediction, so the link cannot matter.")
    if not found:
        return Passed(f"The residuals do not bend with the predictions, so the {family.link} link suits.")
    # An exposure or offset is on the scale of the link, and a log link needs positive means.
    links = () if task.exposure or task.offset else _OTHERS.get(family.link, family.links[:1])
    y = subject.sample.y
    links = tuple(
        link for link in links if link in family.links and (link != "log" or y.min() >= 0 or np.median(y) > 0)
    )
    share = min(found[0].gain / subject.deviance, 1)
    return Failed(
        f"The residuals bend with the predictions, by about {share:.1%} of the deviance that is left "
        f"({p_text(found[0].p_value)}): the effects do not add up on the scale of the {family.link} link.",
        "Add any missing curves and interactions first. If the bend stays, use another link.",
        {"share": share, "p_value": found[0].p_value},
        tuple(Remedy(f"Use the {link} link", "loss", {"link": link}) for link in links),
    )
