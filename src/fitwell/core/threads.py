"""The one thread pool. Kernels are serial and release the GIL; this runs them side by side."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_worker = threading.local()


def thread_count() -> int:
    """The threads that the caller may use: `OMP_NUM_THREADS` or every core, and one inside the pool."""
    if getattr(_worker, "busy", False):
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each(function: Callable[[T], R], items: Sequence[T], most: int | None = None) -> Iterator[R]:
    """`map` on all cores, or on `most`. Results come in order, and only a few are held at a time."""
    threads = min(thread_count(), len(items), most or len(items))
    if threads <= 1:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with (
        serial_blas(),
        ThreadPoolExecutor(threads, initializer=lambda: setattr(_worker, "busy", True)) as pool,
    ):
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """For work that another pool has already shared out, or that threads would not speed."""
    before = getattr(_worker, "busy", False)
    _worker.busy = before or wanted
    try:
        yield
    finally:
        _worker.busy = before


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[None]:
    """BLAS's own threads spin for a while after each call, and so take cores from the pool."""
    with _blas().limit(limits=1 if wanted else None):
        yield


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy ships a BLAS of its own, which must be loaded to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
