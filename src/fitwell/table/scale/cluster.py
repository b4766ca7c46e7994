"""Blocks that live on the workers of a Dask cluster.

Every block can be made again from the files, and Dask knows how, so a worker that dies costs only time.
"""

import operator
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from itertools import islice
from typing import Any, TypeVar, cast
from uuid import uuid4

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.threads import one_thread
from fitwell.table.scale.budget import within_budget
from fitwell.table.scale.spill import size_of
from fitwell.table.scale.streamed import pairwise
from fitwell.table.source import Source

try:
    import cloudpickle
    import distributed
except ImportError as error:
    raise FitwellError("To use a scheduler, run `pip install 'fitwell[dask]'`, here and on the workers.") from error

T = TypeVar("T")
R = TypeVar("R")
P = TypeVar("P")

_SECONDS_TO_CONNECT = 4  # a scheduler that runs answers at once
_SECONDS_FOR_A_WORKER = 30  # time for one that is starting to join
_SENT_WITH_EACH_TASK = 50_000  # bytes; a larger function goes to each worker once


@contextmanager
def connected(scheduler: Any) -> Iterator["Cluster"]:
    """The cluster of an address or a `distributed.Client`. A client that was given is left open."""
    with ExitStack() as stack:
        client = scheduler if isinstance(scheduler, distributed.Client) else stack.enter_context(_client(scheduler))
        if client.status != "running":
            raise FitwellError("The Dask client is closed. Give one that is connected.")
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise FitwellError(
                f"The scheduler has had no worker for {_SECONDS_FOR_A_WORKER} seconds. Start one with `dask worker`."
            ) from None
        ours = version("fitwell")
        for worker, theirs in client.run(version, "fitwell", on_error="return").items():
            if theirs != ours:
                has = f"has Fitwell {theirs}" if isinstance(theirs, str) else "lacks Fitwell"
                raise FitwellError(f"The worker {worker} {has}. Install version {ours} on every worker.")
        yield Cluster(client)


def _client(address: Any) -> Any:
    if not isinstance(address, str) or not address.strip():
        raise FitwellError(f"The scheduler must be an address or a distributed.Client, not {address!r}.")
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise FitwellError(
            f"The scheduler `{address}` cannot be reached: {str(error).rstrip('.')}. Check the address, and that "
            "`dask scheduler` runs there."
        ) from None


@dataclass(frozen=True, eq=False)
class Cluster:
    client: Any
    _placings: dict[int, Any] = field(default_factory=dict, repr=False)

    def source(self, parts: Sequence[T]) -> "Remote[T]":
        return Remote(self, [_Held(part) for part in parts], lambda part: part)

    def spread(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """`map`, with a task for each item. An object is sent once, however many jobs use it."""
        return self.results(function, [self._placed(item) for item in items], together=False)

    def results(self, function: Callable[[Any], R], inputs: Sequence[Any], together: bool = True) -> Iterator[R]:
        """In order. The first tasks begin at once, and only so many at a time, which bounds the results that wait.

        Fetching them `together` saves time. Otherwise each result, or its error, comes as soon as its turn does.
        """
        work = self.sent(function)
        waiting = iter(inputs)
        pending = deque[Any]()
        batch = 8 if len(inputs) <= 8 else max(8, 2 * sum(self.client.nthreads().values()))

        def top_up() -> None:
            while len(pending) < 2 and (some := list(islice(waiting, batch))):
                pending.append(self.submit(_result, work, some))

        def fetch() -> Iterator[R]:
            while pending:
                futures = pending.popleft()
                for fetched in [futures] if together else ([future] for future in futures):
                    yield from map(pickle.loads, self._gather(fetched))
                top_up()

        top_up()
        return fetch()

    def submit(self, task: Callable[[Any, Any], Any], work: Any, inputs: Sequence[Any]) -> list[Any]:
        names = [f"fitwell{task.__name__.replace('_', '-')}-{uuid4().hex}" for _ in inputs]
        with _reported():
            return list(self.client.map(task, [work] * len(inputs), inputs, key=names))

    def sent(self, function: Callable[..., Any]) -> Any:
        pickled = cloudpickle.dumps(function)
        return pickled if len(pickled) <= _SENT_WITH_EACH_TASK else self._upload(pickled)

    def _placed(self, item: Any) -> Any:
        if not hasattr(item, "__weakref__"):
            return _Held(item)
        if id(item) not in self._placings:
            self._placings[id(item)] = self._upload(cloudpickle.dumps(item))
            weakref.finalize(item, self._placings.pop, id(item), None)
        return self._placings[id(item)]

    def _upload(self, pickled: bytes) -> Any:
        return self.client.submit(_Sent, pickled, key=f"fitwell-sent-{uuid4().hex}")

    def _gather(self, futures: list[Any]) -> list[bytes]:
        with _reported():
            return list(self.client.gather(futures))


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise FitwellError(
            "Several workers died in turn on one task, most likely for want of memory. Give each worker more."
        ) from None
    except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError):
        raise FitwellError("The connection to the scheduler was lost. Start it again, and repeat the run.") from None


@dataclass(frozen=True, eq=False)
class Remote(Source[T]):
    """`make` gives a block from each of `parts`, which are small descriptions or else Dask's futures."""

    cluster: Cluster
    parts: Sequence[Any]
    make: Callable[[Any], T]

    def map(self, function: Callable[[T], R]) -> "Remote[R]":
        make = self.make
        return Remote(self.cluster, self.parts, lambda part: function(make(part)))

    def __iter__(self) -> Iterator[T]:
        return self.cluster.results(self.make, self.parts)

    def cache(self) -> "Remote[T]":
        futures = self.cluster.submit(_keep, self.cluster.sent(self.make), self.parts)
        return Remote(self.cluster, futures, lambda block: block)

    def shuffle(self: "Remote[list[P]]", count: int, join: Callable[[int, list[P]], R]) -> "Remote[R]":
        """Each block here is a list of `count` pieces. The new block j is `join` of j and every j-th piece, in order.

        Pieces go straight from worker to worker, and the new blocks are kept.
        """
        cluster = self.cluster
        dealt = self.cache().parts
        joined = []
        for number in range(count):
            pieces = cluster.submit(_keep, cluster.sent(operator.itemgetter(number)), dealt)
            joined += cluster.submit(_join, cluster.sent(partial(join, number)), [pieces])
        return Remote(cluster, joined, lambda block: block)

    def gather(self: Source[pl.DataFrame]) -> list[pl.DataFrame]:
        return within_budget(self)

    def first(self) -> T:
        return self._first

    def reduce(self, function: Callable[[T], R], combine: Callable[[R, R], R] = operator.add) -> R:
        return pairwise(combine, self.map(function))

    @cached_property
    def _first(self) -> T:
        for part in self.parts:
            (block,) = self.cluster.results(self.make, [part])
            if not isinstance(block, Sized) or len(block):
                break
        return block

    def __reduce__(self) -> tuple[Any, ...]:
        """A function may mention an object that has a source. The source stays behind, since a task has one block."""
        return object, ()


@dataclass(frozen=True, eq=False)
class _Held:
    """A value that Dask neither looks into nor mistakes for a task, with the size by which Dask places and spills."""

    value: Any
    size: int = 0

    def __sizeof__(self) -> int:
        return self.size


class _Sent(_Held):
    """It goes on to other workers as it came, since a task may be filling the value's caches at that moment."""

    def __init__(self, pickled: bytes):
        super().__init__(pickle.loads(pickled), 2 * len(pickled))
        self.pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sent, (self.pickled,)


def _run(work: bytes | _Held, part: _Held) -> Any:
    with one_thread():
        return (work.value if isinstance(work, _Held) else pickle.loads(work))(part.value)


def _result(work: bytes | _Held, part: _Held) -> bytes:
    return cast("bytes", cloudpickle.dumps(_run(work, part)))


def _keep(work: bytes | _Held, part: _Held) -> _Held:
    block = _run(work, part)
    return _Held(block, size_of(block))


def _join(work: bytes | _Held, pieces: list[_Held]) -> _Held:
    return _keep(work, _Held([piece.value for piece in pieces]))
