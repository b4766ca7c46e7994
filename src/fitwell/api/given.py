"""The model and the table, in whatever form a user gives them."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from os import PathLike
from os.path import exists
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, get_args

from fitwell.api.saved import Study, load
from fitwell.fitted.model import Model
from fitwell.fitted.model_of import model_of
from fitwell.fitted.survival import over_follow_up, refuse_censored
from fitwell.table.reading.read import ReadOptions, ReadResult, read_table

if TYPE_CHECKING:
    from fitwell.learn.estimator import Estimator

_SAVED = (str, PathLike, Study)  # the forms in which a saved model or study may be given

P = ParamSpec("P")
R = TypeVar("R")


def loaded(given: Any) -> Model:
    """Of a study or its folder, the chosen model; of a file or a fitted estimator, its own."""
    return model_of(_opened(given))


def as_estimator(given: Any) -> "Estimator | None":
    """What was given, if it can be fitted again. A saved model is told from one without importing scikit-learn."""
    if isinstance(given, (*_SAVED, Model)):
        return None
    from fitwell.learn.estimator import Estimator

    return given if isinstance(given, Estimator) else None


def or_saved(function: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """The function, which now takes a study, a folder or a file wherever its signature allows a `Model`. If that
    allows a `str` too, text that is no path is left as the name of a column.

    The layers below know nothing of studies, so this is where they learn to take one.
    """
    parameters = signature(function).parameters
    models = {name for name, parameter in parameters.items() if Model in get_args(parameter.annotation)}
    names = dict(enumerate(parameters))

    def opened(name: str | None, value: Any) -> Any:
        if name is None or name not in models or (str in get_args(parameters[name].annotation) and is_column(value)):
            return value
        return _opened(value)

    @wraps(function)
    def opening(*args: Any, **kwargs: Any) -> R:
        by_place = [opened(names.get(place), value) for place, value in enumerate(args)]
        by_name = {name: opened(name, value) for name, value in kwargs.items()}
        return function(*by_place, **by_name)

    opening.__module__ = "fitwell"  # where pickle will find it
    return opening


def by_follow_up(function: Callable[P, R]) -> Callable[P, R]:
    """The function, which now judges a model of a time to an event by the events expected in each row's follow-up."""
    return _for_survival(function, over_follow_up)


def uncensored(function: Callable[P, R]) -> Callable[P, R]:
    """The function, which now refuses a model of a time to an event by its own name."""
    return _for_survival(function, lambda model: refuse_censored(model.task, f"fw.{function.__name__}"))


def _for_survival(function: Callable[P, R], change: Callable[[Model], Any]) -> Callable[P, R]:
    def changed(given: Any) -> Any:
        model = getattr(given, "model_", given)
        return change(model) if isinstance(model, Model) and model.task.survival else given

    @wraps(function)
    def changing(*args: Any, **kwargs: Any) -> R:
        return function(*map(changed, args), **{name: changed(value) for name, value in kwargs.items()})

    return changing


def is_column(given: Any) -> bool:
    """Whether what was given for a model can only be the name of a column."""
    return isinstance(given, str) and not exists(given)  # noqa: PTH110 (Path raises for a long name)


def _opened(given: Any) -> Any:
    return load(given) if isinstance(given, _SAVED) else given


def table_for(model: Model, data: Any, reading: ReadOptions | None = None) -> ReadResult:
    """A table whose columns have the kinds that the model knows."""
    return read_table(data, reading or ReadOptions(), kinds=model.inputs.kinds, hints=model.inputs.hints)
