"""Keeping a seal that was keyed on text, which is now read as dates, times or numbers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.workflow.options import Options
from fitwell.workflow.record import Record
from fitwell.workflow.setup import Setup, set_up

# The codes of the findings that say text was read as something else.
_CONVERSIONS = ("text-dates", "text-times", "text-numbers", "stray-values", "accounting-zeros")


def set_up_under_seal(
    data: Any, options: Options, earlier: Record | None, sealed_keys: Floats, losses: Any = None
) -> tuple[Setup, Options]:
    """`set_up`, with the options that it took. Such columns stay text if that, and only that, leaves the seal whole."""
    setup = set_up(data, options, earlier, sealed_keys, losses)
    if earlier is None or not _is_broken(setup):
        return setup, options
    seal = earlier.seal
    newly_read = _converted(setup.findings) - _converted(earlier.findings)
    if not (names := tuple(sorted(newly_read & {*seal.columns, seal.target, seal.group}))):
        return setup, options
    text = ",".join(filter(None, [options.reading.text, *names]))
    as_before = options.model_copy(update={"reading": replace(options.reading, text=text)})
    if _is_broken(kept := set_up(data, as_before, earlier, sealed_keys, losses)):
        return setup, options
    message = f"Read {listed(names)} as text, as this folder's earlier runs did when they sealed the test rows."
    finding = Finding("kept-text", "info", message, "Use a new folder to read dates, times and numbers there.", names)
    return replace(kept, findings=[finding, *kept.findings]), as_before


def _is_broken(setup: Setup) -> bool:
    return any(finding.code == "seal-broken" for finding in setup.sealed.findings)


def _converted(findings: Iterable[Finding]) -> set[str]:
    return {name for finding in findings if finding.code in _CONVERSIONS for name in finding.columns}
