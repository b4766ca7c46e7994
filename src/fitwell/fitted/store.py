"""Models as JSON. A file holds no code, training row or path, and reading it runs nothing."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from fitwell.core.errors import FitwellError
from fitwell.core.outputs import written_whole
from fitwell.fitted.blend import Blended
from fitwell.fitted.linear import Linear
from fitwell.fitted.log_probabilities import LogProbabilities
from fitwell.fitted.model import Model
from fitwell.fitted.network import NeuralNetwork
from fitwell.fitted.predictor import STORED_KINDS, Predictor
from fitwell.fitted.product import Product
from fitwell.fitted.tariff import Tariff
from fitwell.fitted.trees import Trees
from fitwell.fitted.two_part import HurdleMean, InflatedMean


@dataclass(frozen=True)
class _File:
    format: Literal[1, 2]
    model: Model


@cache
def _adapter() -> TypeAdapter[_File]:
    return TypeAdapter(_File)


def register(kind: type[Predictor]) -> None:
    """Let files hold a kind of predictor: a dataclass of plain data, with a field `kind` that is a unique literal."""
    STORED_KINDS.append(kind)
    _adapter.cache_clear()


register(Linear)
register(Tariff)
register(Product)
register(Trees)
register(NeuralNetwork)
register(HurdleMean)
register(InflatedMean)
register(Blended)
register(LogProbabilities)


def save_model(model: Model, path: Path) -> None:
    _require_registered(model.predictor)
    with written_whole(path, is_model=True) as file:
        file.write(_adapter().dump_json(_File(2, model)))


def load_model(path: Path) -> Model:
    try:
        return _adapter().validate_json(path.read_bytes()).model
    except OSError as error:
        raise FitwellError(f"The model `{path}` cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        if any(fault["loc"] == ("format",) and fault["type"] == "literal_error" for fault in error.errors()):
            raise FitwellError(f"`{path}` was saved by a later Fitwell. Upgrade to read it.") from None
        raise FitwellError(f"`{path}` is damaged, or is not a Fitwell model. Restore it, or fit it again.") from None


def _require_registered(predictor: Predictor) -> None:
    if type(predictor) not in STORED_KINDS:
        raise FitwellError(
            f"A model with {predictor.title} in it cannot be saved: that would take a pickle, which runs code when it "
            "is loaded. Save one of Fitwell's own models instead."
        )
    for child in predictor.children:
        _require_registered(child)
