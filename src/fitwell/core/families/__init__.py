"""The families of distributions that a target can have. Each has a file, and a line in `FAMILIES`."""

from dataclasses import asdict
from typing import Annotated, Any

from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.families.binomial import Binomial
from fitwell.core.families.family import Family
from fitwell.core.families.gamma import Gamma
from fitwell.core.families.gaussian import Gaussian
from fitwell.core.families.inverse_gaussian import InverseGaussian
from fitwell.core.families.multinomial import Multinomial
from fitwell.core.families.negative_binomial import NegativeBinomial
from fitwell.core.families.ordinal import Ordinal
from fitwell.core.families.poisson import Poisson, QuasiPoisson
from fitwell.core.families.quasibinomial import QuasiBinomial
from fitwell.core.families.tweedie import Tweedie
from fitwell.core.links import LINKS
from fitwell.core.words import listed

__all__ = [
    "FAMILIES",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "QuasiPoisson",
    "StoredFamily",
    "Tweedie",
    "family_named",
]

# Every family, by the name that users give and saved models hold.
FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (
        Gaussian,
        Binomial,
        QuasiBinomial,
        Poisson,
        QuasiPoisson,
        NegativeBinomial,
        Gamma,
        InverseGaussian,
        Tweedie,
        Multinomial,
        Ordinal,
    )
}


def family_named(name: str, link: str | None = None, power: float | None = None, *, exposed: bool = False) -> Family:
    """The family that a user asked for.

    Unless a link is given it has its usual one or, if the rows are `exposed`, the first that takes an exposure.
    """
    name = str(name).lower().replace("-", "_")
    require_choice("family", name, FAMILIES)
    kind = FAMILIES[name]
    links = [*kind.links, *(other.name for other in LINKS.values() if name in other.families)]
    if link is None:
        link = next((one for one in links if LINKS[one].takes_exposure), links[0]) if exposed else links[0]
    if link not in links:
        raise FitwellError(f"The {name} family has no `{link}` link. Choose from {listed(links)}.")
    family = kind(link=link)
    return family if power is None else family.with_power(power)


class _ByName:
    """Tells pydantic to write a family as its name and its fields, and to find its class by that name."""

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        writer = core_schema.plain_serializer_function_ser_schema(self._write)
        return core_schema.no_info_plain_validator_function(self._read, serialization=writer)

    def _write(self, family: Family) -> dict[str, Any]:
        return {"link": family.link, "name": family.name} | asdict(family)

    def _read(self, stored: Any) -> Family:
        from pydantic import TypeAdapter

        if isinstance(stored, Family):
            return stored
        try:
            kind = FAMILIES[stored["name"]]
            LINKS[stored["link"]]
        except (KeyError, TypeError) as error:
            raise ValueError("not a known family and link") from error
        return TypeAdapter(kind).validate_python(stored)


StoredFamily = Annotated[Family, _ByName()]
