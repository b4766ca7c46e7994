"""What judges or explains a model, for studies, folders and files too."""

import fitwell.assess.conformal
import fitwell.assess.cutoff
import fitwell.assess.explain.dependence
import fitwell.assess.explain.importance
import fitwell.assess.explain.interactions
import fitwell.assess.metrics
from fitwell.api.given import or_saved
from fitwell.assess import pricing, simulation
from fitwell.assess.diagnostics import diagnosis
from fitwell.assess.explain import breakdown, marginal, segments

actual_expected = or_saved(pricing.actual_expected)
check = or_saved(diagnosis.check)
conformal = or_saved(fitwell.assess.conformal.conformal)
contributions = or_saved(breakdown.contributions)
cutoff = or_saved(fitwell.assess.cutoff.cutoff)
dependence = or_saved(fitwell.assess.explain.dependence.dependence)
double_lift = or_saved(pricing.double_lift)
gini = or_saved(pricing.gini)
importance = or_saved(fitwell.assess.explain.importance.importance)
interactions = or_saved(fitwell.assess.explain.interactions.interactions)
lift = or_saved(pricing.lift)
marginal_effects = or_saved(marginal.marginal_effects)
metrics = or_saved(fitwell.assess.metrics.metrics)
simulate = or_saved(simulation.simulate)
weak_segments = or_saved(segments.weak_segments)
