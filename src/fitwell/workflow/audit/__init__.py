"""The audit's rules, in the order in which they run. Only `entities`, `series` and `duplicates` see rows before
the seal, and `infinities` counts in all of them.

A repair reads one column and says how to repair it. A screen's finding sets its column aside, and the screens after it
no longer see that column. A report changes nothing.
"""

from fitwell.workflow.audit.arithmetic import arithmetic
from fitwell.workflow.audit.blanks import blanks
from fitwell.workflow.audit.censoring import censoring
from fitwell.workflow.audit.constants import constants
from fitwell.workflow.audit.dominant import dominant
from fitwell.workflow.audit.events import events
from fitwell.workflow.audit.follow_up import follow_up
from fitwell.workflow.audit.free_text import free_text
from fitwell.workflow.audit.identifiers import identifiers
from fitwell.workflow.audit.leaks import leaks
from fitwell.workflow.audit.levels import capped_levels, nested_levels, thin_levels
from fitwell.workflow.audit.near_duplicates import near_duplicates
from fitwell.workflow.audit.outliers import outliers
from fitwell.workflow.audit.personal import personal
from fitwell.workflow.audit.placeholders import placeholders
from fitwell.workflow.audit.spellings import spellings
from fitwell.workflow.audit.traits import traits
from fitwell.workflow.audit.trend import trend
from fitwell.workflow.audit.units import mixed_units

REPAIRS = (spellings, placeholders)  # rules that repair values; they run first, so that the others see the result
SCREENS = (personal, constants, free_text, identifiers, leaks, arithmetic, follow_up)  # may set a column aside
# Rules that only report, on the columns that are left.
REPORTS = (
    censoring,
    dominant,
    events,
    mixed_units,
    blanks,
    outliers,
    thin_levels,
    capped_levels,
    nested_levels,
    near_duplicates,
    trend,
    traits,
)
