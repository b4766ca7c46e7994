"""An exploration's report."""

from fitwell.report.page import Section, page
from fitwell.report.sections import exploring, structure
from fitwell.workflow.explore import Explored


def explore_report(found: Explored, title: str) -> str:
    sections = [
        Section("What was looked at", exploring.overview(found)),
        Section("Columns", exploring.profiles(found)),
        Section("Columns against the target", exploring.against_target(found)),
        Section("Column by column", exploring.charts(found)),
        Section("Associations between columns", exploring.associations(found)),
    ]
    if found.structure:
        sections += [
            Section("Principal components", structure.components(found.structure)),
            Section("Clusters", structure.clusters(found.structure)),
        ]
    return page(title, f"Target: `{found.task.target}`" if found.task else "", sections)
