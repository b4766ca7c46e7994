"""The audit's rules, in the order in which they run. Only `entities` and `duplicates` see rows before the seal.

A repair reads one column and says how to mend it. A screen's finding sets its column aside, and the screens after it
no longer see that column. A report changes nothing.
"""

from fitwell.workflow.audit.blanks import blanks
from fitwell.workflow.audit.constants import constants
from fitwell.workflow.audit.dominant import dominant
from fitwell.workflow.audit.events import events
from fitwell.workflow.audit.free_text import free_text
from fitwell.workflow.audit.identifiers import identifiers
from fitwell.workflow.audit.leaks import leaks
from fitwell.workflow.audit.levels import nested_levels, thin_levels
from fitwell.workflow.audit.missing_codes import missing_codes
from fitwell.workflow.audit.outliers import outliers
from fitwell.workflow.audit.personal import personal
from fitwell.workflow.audit.spellings import spellings
from fitwell.workflow.audit.traits import traits
from fitwell.workflow.audit.trend import trend
from fitwell.workflow.audit.twins import near_duplicates
from fitwell.workflow.audit.units import mixed_units

REPAIRS = (spellings, missing_codes)
SCREENS = (personal, constants, free_text, identifiers, leaks)
REPORTS = (dominant, events, mixed_units, blanks, outliers, thin_levels, nested_levels, near_duplicates, trend, traits)
