"""What every kind of frozen predictor does."""

from abc import abstractmethod
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.design.graph import Graph
from fitwell.design.nodes import BY_KIND, Node, columns_of
from fitwell.fitted.contributions import Contributions

if TYPE_CHECKING:
    from fitwell.fitted.linear import Linear

DEFAULT_COST = 5000  # that of a large booster, so that an unknown cost is not taken for a small one


class Predictor(Protocol):
    """A function from a row's columns to η, the linear predictor before any offset.

    A kind of predictor is a frozen dataclass that derives from this class and defines its abstract members. It is saved
    once `fitted/store.py` registers it. What else it can do, it declares by overriding the other members.
    """

    @property
    @abstractmethod
    def expressions(self) -> list[Node]:
        """The nodes through which it reads its columns. Their look-ups name the levels that it knows."""

    @property
    @abstractmethod
    def parameters(self) -> int:
        """How many fitted numbers it has."""

    @abstractmethod
    def eta(self, frame: pl.DataFrame) -> Floats:
        """η of conformed rows, NaN where there is none, and with a column for each class if there are more than two."""

    @abstractmethod
    def contributions(self, frame: pl.DataFrame) -> Contributions:
        """Parts that add up to `eta`."""

    @abstractmethod
    def shifted(self, shift: Floats, stretch: float, family: Family) -> "Predictor":
        """The predictor whose η is `stretch` × η + `shift`, with a shift for each column of η."""

    def lower(self, graph: Graph) -> list[Node]:
        """Add the steps that compute `eta`, and give the value of each of its columns. Every export needs this."""
        raise FitwellError(
            f"A model with {self.title} in it cannot be exported, since that cannot be written as formulas. Export "
            "one of Fitwell's own models, or score this one in Python."
        )

    @property
    def title(self) -> str:
        """What a message calls it."""
        return f"the predictor `{type(self).__name__}`"

    @property
    def columns(self) -> list[str]:
        """The table's columns that it reads."""
        return list(dict.fromkeys(name for node in self.expressions for name in columns_of(node)))

    @property
    def linear(self) -> "Linear | None":
        """The same η as a design with coefficients, if it has that form. Rating tables and inference need it."""
        return None

    @property
    def linear_parts(self) -> "dict[str, Linear]":
        """By name, if η is not linear but is made of parts that are, each with coefficients of its own."""
        return {}

    @property
    def children(self) -> "tuple[Predictor, ...]":
        """The predictors that it is made of."""
        return ()

    @property
    def averages_means(self) -> bool:
        """Whether some part adds up on the scale of the mean. `shifted` then multiplies means or odds by exp(shift),
        and takes no stretch.
        """
        return any(child.averages_means for child in self.children)

    @property
    def extrapolated(self) -> list[Node]:
        """The `expressions` through which a value beyond the training range can change η."""
        return self.expressions

    @property
    def cost(self) -> float:
        """The work of scoring a row, in steps down a tree."""
        return DEFAULT_COST


STORED_KINDS: list[type[Predictor]] = []  # filled by `store.register`


class _Registered:
    """Tells pydantic that a saved predictor is of one of the `STORED_KINDS`."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return BY_KIND.__get_pydantic_core_schema__(reduce(or_, STORED_KINDS), handler)


StoredPredictor = Annotated[Predictor, _Registered()]
