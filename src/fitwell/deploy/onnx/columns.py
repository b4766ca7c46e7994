"""Reading the inputs, so that a value means what it means to `predict`."""

from dataclasses import dataclass
from math import nan

import numpy as np

from fitwell.deploy.onnx.builder import DOUBLE, ML_DOMAIN, Tensor
from fitwell.deploy.onnx.functions import finite
from fitwell.deploy.spellings import Spellings
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Lookup
from fitwell.table.reading.levels import Levels

_NUMERAL = r"-?\d{1,15}(\.\d{0,15})?"  # casting other text to a number would stop the runtime
_UNSEEN = -2  # the places of the last two values in a table by level
_MISSING = -1  # the last of the two


def number(x: Tensor, repair: Repair) -> Tensor:
    for code in repair.missing_codes:
        x = x.then("Equal", code).choose(nan, x)
    return finite(x) if repair.blanks_infinity else x


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A text column, as each row's `place` among some `levels`."""

    place: Tensor
    levels: list[str]

    @classmethod
    def of(cls, x: Tensor, levels: Levels, repair: Repair) -> "TextColumn":
        known = sorted(levels.known)
        places = {level: place for place, level in enumerate(known)}
        spellings = Spellings.of(levels)
        trimmed = _trimmed(x)
        # Each table is laid over those before it, and so is tried first.
        place = x.builder.by_row(np.array(_UNSEEN))
        if spellings.numbers:
            numeral = trimmed.then("RegexFullMatch", pattern=_NUMERAL).choose(trimmed, "nan").cast(DOUBLE)
            by_value = np.array([*(places[level] for level in spellings.numbers.values()), _UNSEEN, _UNSEEN])
            place = place_among(numeral, list(spellings.numbers)).take(by_value)
        words = {word: places.get(level, _UNSEEN) if level else _MISSING for word, level in spellings.words.items()}
        place = _replaced(trimmed, places | words | {"": _MISSING}, place)
        if spellings.untidy:
            place = _replaced(x, {level: places[level] for level in spellings.untidy}, place)
        return cls(place, [repair.spellings.get(level, level) for level in known])

    def looked_up(self, node: Lookup) -> Tensor:
        values = [node.table.get(level, node.other) for level in self.levels]
        return self.place.take(np.array([*values, node.other, node.missing], float))


def place_among(x: Tensor, keys: list[float]) -> Tensor:
    """Each value's place among some rising keys, for a table that ends with a value for others and one for NaN."""
    place = x.builder.reached(x, keys[1:])
    is_key = place.take(np.array(keys or [nan])).then("Equal", x)
    return is_key.choose(place, x.then("IsNaN").choose(np.array(_MISSING), np.array(_UNSEEN)))


def _replaced(text: Tensor, places: dict[str, int], otherwise: Tensor) -> Tensor:
    found = text.then(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_strings=list(places),
        values_int64s=list(places.values()),
        default_int64=_UNSEEN,
    )
    return found.then("Equal", np.array(_UNSEEN)).choose(otherwise, found)


def _trimmed(text: Tensor) -> Tensor:
    """Splitting at no space leaves the text without its outer ones. If all is blank it leaves no column at all."""
    builder = text.builder
    pieces = text.then("StringSplit", maxsplit=0, width=2)
    padded = builder.node("Concat", pieces, builder.stacked([builder.tensor("")]), axis=1)
    return builder.unstacked(padded, 1)[0]
