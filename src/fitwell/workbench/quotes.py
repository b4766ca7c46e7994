"""One case, rated by the draft as the scoring page would rate it, and by `readable`."""

from dataclasses import asdict, replace

from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.cases import case_of
from fitwell.deploy.service.refusal import RequestLimits
from fitwell.deploy.service.schema import Json, description
from fitwell.fitted.survival import at_horizon
from fitwell.workbench.session import Snapshot


def quote_form(snapshot: Snapshot) -> Json:
    """With the fields of both models."""
    draft, readable = map(description, _served(snapshot))
    fields = {field["name"]: field for field in (*draft["fields"], *readable["fields"])}
    return draft | {"fields": list(fields.values()), "example": draft["example"] | readable["example"]}


def quote(snapshot: Snapshot, body: bytes) -> Json:
    draft, readable = (case_of(served, body) for served in _served(snapshot))
    return asdict(draft) | {"before": readable.result}


def _served(snapshot: Snapshot) -> list[ServedModel]:
    inspection = snapshot.inspection
    review = inspection.state.review
    readable = review.folder.model(review.searched, "readable")
    draft = at_horizon(replace(inspection.state.model, rating=inspection.rating))
    draft = replace(draft, profile=readable.profile, cutoff=readable.cutoff)
    return [ServedModel(model, "", RequestLimits()) for model in (draft, readable)]
