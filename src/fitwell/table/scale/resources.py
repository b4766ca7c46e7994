"""The memory and the cluster that the user allows."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from fitwell.table.scale.budget import budget_of

if TYPE_CHECKING:
    from fitwell.table.scale.cluster import Cluster

# The one that is in use, if the user gave any.
_CLUSTER: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


def current_cluster() -> "Cluster | None":
    return _CLUSTER.get()


@contextmanager
def resources(memory: str | int | None = None, scheduler: Any = None) -> Iterator[None]:
    """Set the memory and the cluster for all that runs inside a `with` block.

    The results depend on neither, except that on a cluster boosting learns from all the rows of a large table.

    Parameters
    ----------
    memory
        The memory to plan for, as bytes or as text such as "8GB".
    scheduler
        A Dask scheduler's address, or a `distributed.Client`.

    Examples
    --------
    >>> with fw.resources(memory="2GB"):
    ...     fw.GLM("claims ~ age + region", family="poisson").fit("policies.csv")
    """
    with ExitStack() as stack:
        if memory is not None:
            stack.enter_context(budget_of(memory))
        if scheduler is not None:
            from fitwell.table.scale.cluster import connected  # Dask is an extra

            cluster = stack.enter_context(connected(scheduler))
            stack.callback(_CLUSTER.reset, _CLUSTER.set(cluster))
        yield
