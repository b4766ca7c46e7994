"""A model as one graph, from conformed columns to everything that scoring reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitwell.core.task import Task
from fitwell.design.graph import Graph
from fitwell.design.nodes import Column, Node
from fitwell.fitted.model import Model
from fitwell.fitted.retransformation import transform_of

LOG_OF_ZERO = -1e300  # not every engine has an infinity


@dataclass(frozen=True)
class Outputs:
    """Values of a graph, each missing for a row that cannot be scored.

    Attributes:
        means: `Model.mean`, by column.
        retransformed: The mean of y, for a model of log(y) or sqrt(y) that has a smearing estimate.
        chosen: The place of the predicted class, for more than two classes or a cut-off.
    """

    means: list[Node]
    retransformed: Node | None = None
    chosen: Node | None = None


def lower(model: Model) -> tuple[Graph, Outputs]:
    graph = Graph(model.inputs.kinds)
    return graph, lower_response(graph, model, model.predictor.lower(graph))


def lower_response(graph: Graph, model: Model, etas: Sequence[Node]) -> Outputs:
    """All that follows the predictor: the offsets, the inverse link, and the retransformation or choice of class."""
    task = model.task
    offsets = _offsets(graph, task)
    totals = [graph.sum([graph.call("finite", eta), *offsets]) for eta in etas]
    means = [graph.call("finite", mean) for mean in task.family.mean_expressions(graph.call, totals)]
    if task.outputs > 1:
        return Outputs(means, chosen=_argmax(graph, means))
    if model.cutoff is not None:
        return Outputs(means, chosen=graph.call("<=", model.cutoff, means[0]))
    transform = transform_of(model.response)
    if transform is not None and model.smearing is not None:
        return Outputs(means, retransformed=graph.call("finite", transform.mean_expression(means[0], model.smearing)))
    return Outputs(means)


def _offsets(graph: Graph, task: Task) -> list[Node]:
    offsets: list[Node] = [Column(task.offset)] if task.offset else []
    if task.exposure:
        exposure = Column(task.exposure)
        logarithm = graph.call("log", graph.call("where", exposure, exposure))
        at_zero = graph.call("where", graph.call("==", exposure, 0), LOG_OF_ZERO)
        offsets.append(graph.call("fill", logarithm, at_zero))
    return offsets


def _argmax(graph: Graph, values: Sequence[Node]) -> Node:
    """The place of the first of the greatest values."""
    greatest = graph.reduce("max", values)
    places = [graph.call("where", graph.call("==", value, greatest), place) for place, value in enumerate(values)]
    return graph.reduce("fill", places)
