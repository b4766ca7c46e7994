"""What a study's options say of its claims."""

from typing import Any

from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, family_named
from fitwell.core.finding import Finding, Option
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.schema import find_column, match_column
from fitwell.workflow.claims.losses import for_losses
from fitwell.workflow.claims.reconciliation import Reconciled, reconcile
from fitwell.workflow.options import Options

COUNT_NAME = "claims"  # of counts that come from the losses file alone


def reconciled_claims(table: OpenedTable, losses: Any, options: Options) -> Reconciled | None:
    """None unless the target is the cost of claims."""
    if options.claims is None and losses is None and not options.key:
        if options.cap is not None or options.severity:
            name = "--cap" if options.cap is not None else "[severity]"
            raise FitwellError(f"{name} is for the cost of claims. Name the column that counts them, with --claims.")
        return None
    if options.claims is not None:
        count = find_column(options.claims, table.schema, "given as the count of claims")
    elif clash := match_column(count := COUNT_NAME, table.schema):
        raise FitwellError(f"The policies have a column `{clash}`. If it counts claims, give it as --claims.")
    reading = options.losses_reading or for_losses(options.reading)
    return reconcile(table, options.target, count, losses, options.key, options.exposure, reading)


def cost_family(target: str, count: str, options: Options) -> tuple[Family, object, Finding]:
    """As `choose_family`. The parts have families of their own, and this one scores their product."""
    family = family_named(options.family or "tweedie", options.link, options.power, exposed=True)
    if family.name != "tweedie" or family.link != "log" or options.positive is not None:
        raise FitwellError(
            "With --claims, the target is an amount, which is scored with the tweedie family and the log link. Leave "
            "out --family, --link and --positive."
        )
    message = (
        f"`{target}` is the cost of the claims in `{count}`. `readable` is their frequency (Poisson) times their "
        "severity (gamma). The other models are fitted to the cost itself, and all are scored, with the tweedie "
        "family."
    )
    option = Option("power")
    return family, None, Finding("family", "info", message, f"Set its power with {option}.", (target,), {}, (option,))
