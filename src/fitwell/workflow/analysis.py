"""What a reviewer asks of the models, beyond their scores."""

from dataclasses import dataclass

from fitwell.core.finding import Finding
from fitwell.workflow.options import Options
from fitwell.workflow.search import Search
from fitwell.workflow.setup import Setup


@dataclass(frozen=True)
class Analysis:
    drivers: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


def analyse(setup: Setup, search: Search, chosen: str, options: Options) -> Analysis:
    return Analysis()
