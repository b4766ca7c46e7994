"""Jobs in which the workers of a cluster talk to each other, so that none can go on if one is lost."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import distributed

from fitwell.core.errors import FitwellError
from fitwell.table.cluster import Remote

R = TypeVar("R")

_ATTEMPTS, _SECONDS_BETWEEN_LOOKS = 3, 0.5


def obstacle(client: Any) -> str | None:
    """Why a cluster should not run such a job, if it should not."""
    if client.scheduler.address.startswith(("tls:", "wss:")):
        return "the cluster is encrypted, and that traffic would not be"
    if not all(worker["nanny"] for worker in _workers(client).values()):
        return "some workers have no nanny, which would restart them after a fault"
    return None


def in_lockstep(job: Callable[[Any, list[Any]], R], source: Remote[Any]) -> R:
    """Run `job`, which takes a client and the futures of the source's blocks, and begin it again if it fails.

    Such jobs take turns, since two could each hold a worker that the other waits for. When a worker dies, its peers may
    wait for it for ever, in code that nothing can interrupt. So they are restarted, and their blocks are made again.
    """
    client = source.cluster.client
    with client.as_current(), distributed.Lock("fitwell-lockstep"):
        for _ in range(_ATTEMPTS):
            blocks = source.futures()
            # Closing a client of its own withdraws whatever tasks the job has made.
            with distributed.Client(client.scheduler.address, set_as_default=False) as own:
                present, outcome = _identities(client), _begun(job, own, blocks)
                while not outcome.done() and present <= _identities(client):
                    wait([outcome], _SECONDS_BETWEEN_LOOKS)
                if (cause := outcome.exception() if outcome.done() else "a worker died") is None:
                    return outcome.result()
                peers = {worker for holders in client.who_has(blocks).values() for worker in holders}
            client.restart_workers(list(peers & _workers(client).keys()), raise_for_error=False)
    raise FitwellError(
        f"A job that the workers do together failed {_ATTEMPTS} times ({cause}). Check that they have the memory for "
        "their rows, and can reach each other on any port."
    )


def _begun(job: Callable[[Any, list[Any]], R], client: Any, blocks: list[Any]) -> Future[R]:
    """In a thread of its own, since the job may wait for a task that is pinned to a dead worker."""
    outcome: Future[R] = Future()

    def run() -> None:
        try:
            with client.as_current():
                outcome.set_result(job(client, [distributed.Future(block.key, client) for block in blocks]))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _workers(client: Any) -> dict[str, Any]:
    return dict(client.sync(client.scheduler.identity, n_workers=-1)["workers"])


def _identities(client: Any) -> set[str]:
    """A worker that is restarted may get its old address back, but not its old identity."""
    return set(client.run_on_scheduler(lambda dask_scheduler: [w.server_id for w in dask_scheduler.workers.values()]))
