"""What judges or explains a model, for studies, folders and files too."""

import fitwell.assess.conformal
import fitwell.assess.cutoff
import fitwell.assess.explain.dependence
import fitwell.assess.explain.importance
import fitwell.assess.explain.interactions
import fitwell.assess.metrics
from fitwell.api.given import by_follow_up, or_saved, uncensored
from fitwell.assess import pricing, simulation
from fitwell.assess.diagnostics import diagnosis
from fitwell.assess.explain import breakdown, marginal, segments

actual_expected = or_saved(by_follow_up(pricing.actual_expected))
check = or_saved(uncensored(diagnosis.check))
conformal = or_saved(uncensored(fitwell.assess.conformal.conformal))
contributions = or_saved(breakdown.contributions)
cutoff = or_saved(uncensored(fitwell.assess.cutoff.cutoff))
dependence = or_saved(fitwell.assess.explain.dependence.dependence)
double_lift = or_saved(by_follow_up(pricing.double_lift))
gini = or_saved(uncensored(pricing.gini))
importance = or_saved(by_follow_up(fitwell.assess.explain.importance.importance))
interactions = or_saved(fitwell.assess.explain.interactions.interactions)
lift = or_saved(by_follow_up(pricing.lift))
marginal_effects = or_saved(marginal.marginal_effects)
metrics = or_saved(fitwell.assess.metrics.metrics)
simulate = or_saved(simulation.simulate)
weak_segments = or_saved(by_follow_up(segments.weak_segments))
