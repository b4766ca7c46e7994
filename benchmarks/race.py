"""What the benchmarks share: timing beside a peer in the same run, and simulated tables.

Import this module first, and call `one_thread()` before NumPy or Polars is loaded, for races in CPU time.
"""

import os
import time


def one_thread():
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ[variable] = "1"


def timed(run, clock=time.process_time, limit=10):
    """The best time of three runs, or of fewer once they have taken `limit` seconds, and the result."""
    times = []
    while len(times) < 3 and sum(times) < limit:
        start = clock()
        result = run()
        times.append(clock() - start)
    return min(times), result


def report(name, figure, met):
    print(f"{'ok  ' if met else 'MISS'}  {name}: {figure}", flush=True)


def race(name, ours, peer, goal, agree=None):
    """Print how many times faster `ours` is than `peer`. `agree(our_result, peer_result)` checks both answers."""
    ours()  # compiles the kernels
    (our_time, got), (peer_time, want) = timed(ours), timed(peer)
    if agree:
        agree(got, want)
    ratio = peer_time / our_time
    report(name, f"{ratio:.1f}x (goal {goal}x): {our_time:.2f} s against {peer_time:.2f} s", ratio >= goal)


LEVELS = {"zone": 80, "bonus": 23, "age": 15, "cover": 3, "fuel": 2, "use": 2, "fleet": 2, "owner": 2}
NUMBERS = ["x0", "x1", "x2", "x3"]


def policies(rows, family="poisson", seed=0):
    """Eight factors and four numbers (126 coefficients), an exposure `years`, and a target `y` of the family."""
    import numpy as np
    import polars as pl

    truth, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    columns, eta = {}, np.full(rows, -2.0)
    for place, (name, size) in enumerate(LEVELS.items()):
        codes = rng.choice(size, rows, p=truth.dirichlet(np.full(size, 5.0)))
        eta += truth.normal(0, 0.2 * (place < 6), size)[codes]
        labels = [f"{name}{level:02}" for level in range(size)]
        columns[name] = pl.Series(labels, dtype=pl.Enum(labels)).gather(codes)
    for name, slope in zip(NUMBERS, (0.2, -0.1, 0.05, 0.0), strict=True):
        columns[name] = rng.standard_normal(rows)
        eta += slope * columns[name]
    years = rng.uniform(0.1, 1, rows)
    draw = {
        "poisson": lambda: rng.poisson(years * np.exp(eta)),
        "binomial": lambda: rng.random(rows) < 1 / (1 + np.exp(-eta)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
    }
    return pl.DataFrame(columns | {"years": years, "y": draw[family]().astype(float)})


def correlated(rows, width, seed=0):
    """Numbers x0, x1, ..., each correlated with the last, and a normal target `y` that every fifth one moves."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(seed)
    columns, y, x = {}, 3 * rng.standard_normal(rows), rng.standard_normal(rows)
    for place in range(width):
        x = columns[f"x{place}"] = 0.6 * x + 0.8 * rng.standard_normal(rows)
        if place % 5 == 0:
            y += rng.standard_normal() * x
    return pl.DataFrame(columns | {"y": y})
