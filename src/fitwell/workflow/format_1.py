"""What a record of format 1 holds only as text."""

import re
import shlex
from dataclasses import replace

from fitwell.core.finding import Finding, Option
from fitwell.workflow.record import Record

# A flag, and its value if both stand between backticks. The value is quoted as for a shell.
_OPTION = re.compile(r"""(?<![\w-])--([a-z][a-z-]*)(?: ((?:'[^']*'|"'"|[^`\s'"])+)`)?""")
# What remedies wrote in place of a value that only the user knows.
_PLACEHOLDERS = {"encoding": "NAME", "header_line": "N", "missing": "WORDS", "sheet": "NAME", "text": "COLUMN"}


def upgraded(record: Record) -> Record:
    """With the options that each finding's remedy spells out."""
    return replace(record, findings=tuple(replace(one, options=options_in(one)) for one in record.findings))


def options_in(finding: Finding) -> tuple[Option, ...]:
    if finding.code == "panel":  # its remedy is to leave an option out
        return ()
    options = []
    for flag, quoted in _OPTION.findall(finding.remedy):
        name = flag.replace("-", "_")
        is_known = quoted and quoted != _PLACEHOLDERS.get(name)
        options.append(Option(name, shlex.split(quoted)[0] if is_known else None))
    return tuple(options)
