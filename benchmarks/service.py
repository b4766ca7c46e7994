"""The service under 32 concurrent clients on loopback, beside an empty FastAPI route under the same server and load.

python benchmarks/service.py [REQUESTS_PER_CLIENT]
"""

import asyncio
import json
import multiprocessing
import sys
import time

import numpy as np
from race import LEVELS, NUMBERS, policies, report

CLIENTS = 32
PATIENCE = 120


def serve(model, port_pipe):
    """In a process of its own: the service or, without a model, a route that does nothing."""
    from fastapi import FastAPI, Request

    from fitwell.deploy.service.answers import ServedModel
    from fitwell.deploy.service.app import application
    from fitwell.deploy.service.refusal import RequestLimits
    from fitwell.deploy.service.server import listen, server

    if model is None:
        app = FastAPI()

        @app.post("/predict")
        async def empty(request: Request):
            await request.body()
            return {}
    else:
        scorer = ServedModel(model, "benchmark", RequestLimits())
        scorer.warm()
        app = application(scorer)
    with listen("127.0.0.1", 0) as listener:
        port_pipe.send(listener.getsockname()[1])
        server(app).run([listener])


async def client(port, path, body, count):
    """Requests one after another on one connection: the seconds, status and answer of each."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    results = []
    for _ in range(count):
        start = time.perf_counter()
        writer.write(head.encode() + b"\r\n\r\n" + body)
        headers = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), PATIENCE)).lower()
        answer = await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
        results.append((time.perf_counter() - start, int(headers.split()[1]), answer))
    writer.close()
    return results


async def load(port, path, bodies, count):
    """Requests a second, the median and 99th percentile of their milliseconds, and each client's results."""
    await client(port, path, bodies[0], 1)
    start = time.perf_counter()
    results = await asyncio.gather(*(client(port, path, body, count) for body in bodies))
    rate = len(bodies) * count / (time.perf_counter() - start)
    return rate, *np.percentile([1000 * seconds for own in results for seconds, _, _ in own], [50, 99]), results


def is_right(status, answer, wanted):
    if status != 200:
        return False
    results = json.loads(answer)
    got = [result["prediction"] for result in (results if isinstance(results, list) else [results])]
    return np.allclose(got, wanted, rtol=1e-12, atol=0)


def started(model):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(model, theirs), daemon=True).start()
    theirs.close()
    return ours.recv()


def main(count):
    import fitwell as fw

    data = policies(CLIENTS * 1000)
    formula = f"y ~ {' + '.join([*LEVELS, *NUMBERS])}"
    model = fw.GLM(formula, family="poisson", exposure="years").fit(data).model
    rows, means = data.drop("y").to_dicts(), model.predict(data).reshape(CLIENTS, -1)
    service, peer = started(model), started(None)
    for name, path, size, requests in (
        ("one row", "/predict", 1, count),
        ("one row, explained", "/predict?explain=true", 1, count),
        ("1,000 rows", "/predict", 1000, max(1, count // 20)),
    ):
        bodies = [
            json.dumps(rows[at : at + size] if size > 1 else rows[at]).encode() for at in range(0, len(rows), 1000)
        ]
        rate, median, tail, results = asyncio.run(load(service, path, bodies, requests))
        peer_rate, peer_median, peer_tail, _ = asyncio.run(load(peer, path, bodies, requests))
        failed = sum(
            not is_right(status, answer, wanted[:size])
            for own, wanted in zip(results, means, strict=True)
            for _, status, answer in own
        )
        figure = (
            f"{failed} of {CLIENTS * requests:,} failed; {rate:,.0f} requests a second, {rate / peer_rate:.2f}x the "
            f"empty route's; median {median:.1f} ms ({median / peer_median:.1f}x), 99th percentile {tail:.1f} ms "
            f"({tail / peer_tail:.1f}x)"
        )
        report(f"{CLIENTS} clients, {name}", figure, failed == 0)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
