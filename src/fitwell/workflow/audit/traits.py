"""Columns that look like traits which the law may protect."""

from collections.abc import Iterator

from fitwell.core.finding import Finding, Option
from fitwell.core.words import listed
from fitwell.workflow.audit.audited_table import AuditedTable, Feature
from fitwell.workflow.audit.names import PERSON, vocabulary, words

# Words that name such a trait by themselves.
_NAMES = vocabulary(
    "sex gender female male race ethnicity ethnic religion nationality citizenship disability disabled pregnant "
    "pregnancy marital married sexuality caste veteran"
)
# Words and abbreviations for a person.
_WHOSE = PERSON | vocabulary("dad driv drv f father husb husband ins m ph pol spouse wife")
# All the words that such a name may have, so that `vehicle_age` is not one.
_AGE_OF_A_PERSON = _WHOSE | vocabulary("age at band cat entry group grp in of years yrs")
_MAKE_OTHER_WORDS = vocabulary("at f in ins m man of")  # as in "manage"
MAX_AGE = 120  # older are houses and concrete
# Sets of labels, two of which show a trait whatever the column is called.
_LEVELS = (
    vocabulary("male female"),
    vocabulary("man woman men women"),
    vocabulary("asian hispanic latino caucasian africanamerican"),
    vocabulary("christian muslim jewish hindu buddhist catholic protestant"),
    vocabulary("married divorced widowed"),
)


def traits(audited: AuditedTable) -> Iterator[Finding]:
    if names := [f.name for f in audited.features if f.name not in audited.answered and _is_trait(f)]:
        message = (
            f"{listed(names)} may describe a protected trait, and the models may use {'them' if names[1:] else 'it'}."
        )
        options = tuple(Option("protected", name) for name in names)
        remedy = f"To keep one out and check the model by its groups, give for example {options[0]}."
        yield Finding("protected-trait", "info", message, remedy, tuple(names), options=options)


def _is_trait(feature: Feature) -> bool:
    found = frozenset(part for word in words(feature.name) for part in _split(word))
    if found & _NAMES:
        return True
    if "age" in found and found <= _AGE_OF_A_PERSON:
        return bool(feature.kind == "text" or feature.value_counts.values.max(initial=0) <= MAX_AGE)
    levels = {level.casefold() for level, _ in feature.levels.most_common(20)}
    return any(len(levels & telling) >= 2 for telling in _LEVELS)


def _split(word: str) -> tuple[str, ...]:
    """`ageph` and `drivsex` are a trait joined to whose it is. `agec`, `mage` and `average` stay whole."""
    for trait in ("age", "sex", "gender", "race"):
        for rest in (word.removeprefix(trait), word.removesuffix(trait)):
            if rest != word and rest in _AGE_OF_A_PERSON - _MAKE_OTHER_WORDS:
                return trait, rest
    return (word,)
