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
    """Set the memory to plan for, as bytes or as text such as "8GB", and a Dask scheduler's address or a
    `distributed.Client`, for all that runs inside. The results do not depend on either.

        with resources(memory="2GB"):
            model = GLM("claims ~ age + region", family="poisson").fit("policies/*.parquet")
    """
    with ExitStack() as stack:
        if memory is not None:
            stack.enter_context(budget_of(memory))
        if scheduler is not None:
            from fitwell.table.scale.cluster import connected  # Dask is an extra

            cluster = stack.enter_context(connected(scheduler))
            stack.callback(_CLUSTER.reset, _CLUSTER.set(cluster))
        yield
