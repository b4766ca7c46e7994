"""Columns that look like traits which the law may protect."""

from collections.abc import Iterator

from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.workflow.audit.names import ENTITY, vocabulary, words
from fitwell.workflow.audit.subject import Feature, Subject, option

_NAMES = vocabulary(
    "sex gender female male race ethnicity ethnic religion nationality citizenship disability disabled pregnant "
    "pregnancy marital married sexuality caste veteran"
)
_AGE_OF_A_PERSON = ENTITY | vocabulary("age at band driv entry group in ph years")
_LEVELS = (
    vocabulary("male female"),
    vocabulary("man woman men women"),
    vocabulary("asian hispanic latino caucasian africanamerican"),
    vocabulary("christian muslim jewish hindu buddhist catholic protestant"),
    vocabulary("married divorced widowed"),
)


def traits(subject: Subject) -> Iterator[Finding]:
    if names := [f.name for f in subject.features if f.name not in subject.answered and _is_trait(f)]:
        message = (
            f"{listed(names)} may describe a protected trait, and the models may use {'them' if names[1:] else 'it'}."
        )
        remedy = f"To keep one out and check the model by its groups, give for example {option('protected', names[0])}."
        yield Finding("protected-trait", "info", message, remedy, tuple(names))


def _is_trait(feature: Feature) -> bool:
    found = words(feature.name)
    if found & _NAMES or ("age" in found and found <= _AGE_OF_A_PERSON):
        return True
    levels = {level.casefold() for level, _ in feature.levels.most_common(20)}
    return any(len(levels & telling) >= 2 for telling in _LEVELS)
