"""fw.GAM beside mgcv, lme4 and superglm; with 100,000 levels; streamed; and the error rates of its bands and tests.

    python benchmarks/smooths.py [r] [superglm] [levels] [streamed] [coverage]

The races with R need `Rscript`, with mgcv and lme4, on the PATH or named by $RSCRIPT. superglm needs Python 3.12, so it
runs in the Python that $SUPERGLM_PYTHON names, or else in this one. A race without its peer is skipped.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from processes import in_process
from race import one_thread, report, timed

CURVES = "cover + fuel + s(age) + s(power) + s(bonus) + s(car_age)"
SIX = ["age", "power", "bonus", "car_age", "value", "density"]
TASK = {"family": "poisson", "exposure": "years"}
COMPARED = 500  # fitted values

IN_R = """
suppressMessages({{library(mgcv); library(lme4)}})
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
cat(sum(system.time(m <- {call})[1:2]), fitted(m)[1:{compared}])
"""
BAM = "bam(claims ~ {} + offset(log(years)), poisson, d, discrete = TRUE, nthreads = 1)"
IN_SUPERGLM = f"""
import sys, time, numpy, pandas, superglm
d = pandas.read_csv(sys.argv[1])
x, y, offset, times = d[{SIX}], d["claims"].to_numpy(float), numpy.log(d["years"].to_numpy()), []
for _ in range(3):
    splines = {{name: superglm.Spline(kind="cr", k=10, knot_strategy="quantile") for name in x}}
    model = superglm.SuperGLM(family="poisson", features=splines, discrete=True)
    start = time.process_time()
    model.fit_reml(x, y, offset=offset)
    times.append(time.process_time() - start)
print(min(times), *model.predict(x[:{COMPARED}], offset[:{COMPARED}]))
"""


def motor(rows, towns=600, seed=0):
    """Claim counts that bend with six numbers and vary over a map. Each town has a place and an effect of its own."""
    import numpy as np
    import polars as pl

    truth = np.random.default_rng(0)
    rng = np.random.default_rng(seed + 1)
    town = rng.integers(0, towns, rows)
    long = truth.uniform(2.5, 6.4, towns)[town]
    lat = truth.uniform(49.5, 51.5, towns)[town]
    age = rng.integers(18, 90, rows)
    power = rng.integers(20, 200, rows)
    bonus = rng.integers(0, 23, rows)
    car_age = rng.integers(0, 30, rows)
    value, density = rng.uniform(size=(2, rows))
    cover, fuel = rng.integers(0, [[3], [2]], (2, rows))
    eta = -2.4 + np.exp((18 - age) / 10) + 0.3 * np.log(power / 80) + 0.2 * np.sqrt(bonus) - (car_age / 40) ** 2
    eta += 0.2 * np.sin(5 * value) + 0.3 * density**2 + 0.1 * cover - 0.2 * fuel
    eta += 0.3 * np.sin(2 * long) * np.cos(2 * lat) + truth.normal(0, 0.15, towns)[town]
    years = rng.uniform(0.1, 1, rows)
    columns = dict(zip(SIX, (age, power, bonus, car_age, value, density), strict=True))
    columns |= {"long": long, "lat": lat, "years": years, "claims": rng.poisson(years * np.exp(eta))}
    labels = {"cover": cover, "fuel": fuel, "town": town}
    return pl.DataFrame(columns | labels).with_columns(pl.format("L{}", name).alias(name) for name in labels)


def ratings(rows=73_000, students=3000, teachers=1100):
    """Crossed effects of the size of lme4's InstEval. A student mostly meets the teachers of one of 14 departments."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    student = rng.integers(0, students, rows)
    department = np.where(rng.random(rows) < 0.7, student % 14, rng.integers(0, 14, rows))
    teacher = department + 14 * rng.integers(0, teachers // 14, rows)
    service = rng.integers(0, 2, rows)
    y = (
        rng.normal(0, 0.3, students)[student]
        + rng.normal(0, 0.5, teachers)[teacher]
        + rng.normal(3 - service / 10, 1.2)
    )
    return pl.DataFrame({"y": y, "service": service, "student": student, "teacher": teacher})


def race(name, data, model, program, script, goal):
    """The peer prints its CPU seconds for the fit alone, and then its first fitted values."""
    import numpy as np

    model.fit(data)  # compiles the kernels
    ours, _ = timed(lambda: model.fit(data).coefficients())
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "rows.csv")
        data.write_csv(table)
        Path(folder, "script").write_text(script)
        printed = subprocess.run([program, Path(folder, "script"), table], capture_output=True, check=True).stdout
    theirs, *fitted = map(float, printed.split())
    np.testing.assert_allclose(model.predict(data.head(COMPARED)), fitted, rtol=0.02)
    report(name, f"{theirs / ours:.1f}x (goal {goal}x): {ours:.2f} s against {theirs:.2f} s", theirs >= goal * ours)


def against_r():
    import fitwell as fw

    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        print("skip  R: there is no Rscript")
        return
    curves = CURVES.replace(")", ', bs = "cr")')
    crossed = "y ~ service + (1 | student) + (1 | teacher)"
    surface = "te(long, lat, k=8)"
    for name, data, model, call, goal in [
        (
            "curves and a surface, against bam",
            motor(1_000_000),
            fw.GAM(f"claims ~ {CURVES} + {surface}", **TASK),
            BAM.format(f"{curves} + {surface}"),
            5,
        ),
        (
            "curves and 600 levels, against bam",
            motor(160_000),
            fw.GAM(f"claims ~ {CURVES} + (1 | town)", **TASK),
            BAM.format(f'{curves} + s(town, bs = "re")'),
            10,
        ),
        ("crossed effects, against lmer", ratings(), fw.GAM(crossed), f"lmer({crossed}, d)", 2),
    ]:
        race(name, data, model, rscript, IN_R.format(call=call, compared=COMPARED), goal)


def against_superglm():
    import fitwell as fw

    python = os.environ.get("SUPERGLM_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import superglm"], capture_output=True).returncode:
        print("skip  superglm: it is not installed")
        return
    model = fw.GAM("claims ~ " + " + ".join(f"s({name})" for name in SIX), **TASK)
    race("six curves, against superglm", motor(1_000_000), model, python, IN_SUPERGLM, 2)


def fit_many_levels():
    import fitwell as fw

    data = motor(1_000_000, towns=100_000)
    model = fw.GAM(f"claims ~ {CURVES} + (1 | town)", **TASK)
    seconds, levels = timed(lambda: model.fit(data).random_effects("town"))
    return seconds, len(levels), model.variances()["std_dev"][0]


def many_levels():
    run = in_process(fit_many_levels)
    seconds, levels, deviation = run.result
    truth = (0.15**2 + 0.3**2 / 4) ** 0.5  # the towns' effects take in the map's
    figure = f"{seconds:.1f} s and {run.peak:.2f} GB; deviation {deviation:.3f}, and truly about {truth:.2f}"
    report(f"{levels:,} levels in a million rows", figure, abs(deviation / truth - 1) < 0.1)


def fit_streamed(folder):
    import time

    import fitwell as fw

    start = time.process_time()
    with fw.resources(memory="500MB"):
        fw.GAM(f"claims ~ {CURVES} + s(value) + geo(long, lat) + (1 | town)", **TASK).fit(folder)
    return time.process_time() - start


def write_motor(folder, files):
    for number in files:
        motor(1_000_000, seed=number).write_parquet(Path(folder, f"part-{number}.parquet"))


def streamed():
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for files in range(4), range(4, 20):
            in_process(write_motor, folder, files)
            runs.append(run := in_process(fit_streamed, folder))
            print(f"      {files.stop}M rows: {run.result:.0f} s, {run.peak:.2f} GB", flush=True)
    ratio = runs[1].peak / runs[0].peak
    report("streamed, peak memory", f"{ratio:.2f}x at five times the rows (goal 1.3x)", ratio <= 1.3)


def coverage(tables=1000, rows=500):
    """Each table has four curves, and two columns of noise, of which one is wholly penalised."""
    import numpy as np
    import polars as pl
    from scipy.special import expit

    import fitwell as fw

    rng = np.random.default_rng(0)
    truths = {
        "wave": lambda x: np.sin(6 * x),
        "hump": lambda x: np.exp(-30 * (x - 0.3) ** 2),
        "bend": lambda x: np.exp(2 * x) / 4 - 1,
        "line": lambda x: x,
    }
    draws = {
        "gaussian": rng.normal,
        "poisson": lambda eta: rng.poisson(np.exp(eta)),
        "binomial": lambda eta: rng.binomial(1, expit(eta)),
    }
    for family, draw in draws.items():
        covered = []
        rejected = []
        for _ in range(tables):
            columns = dict(zip([*truths, "noise", "cycle"], rng.uniform(size=(6, rows)), strict=True))
            eta = sum(truth(columns[name]) for name, truth in truths.items()) - 0.5
            model = fw.GAM("y ~ s(wave) + s(hump) + s(bend) + s(line) + s(noise) + s(cycle, cyclic=1)", family=family)
            model.fit(pl.DataFrame(columns | {"y": draw(eta)}))
            for name, truth in truths.items():
                x, low, high = model.curve(name).select(name, "conf_low", "conf_high").to_numpy().T
                centred = truth(x) - truth(columns[name]).mean()
                covered.append(np.mean((low < centred) & (centred < high)))
            rejected.append(model.smooths()["p_value"].to_numpy()[-2:] < 0.05)
        each = np.reshape(covered, (tables, -1)).mean(axis=0)
        figures = ", ".join(f"{name} {share:.1%}" for name, share in zip(truths, each, strict=True))
        mean = each.mean()
        report(f"{family}, 95% bands cover", f"{mean:.1%} (goal 92% to 98%): {figures}", 0.92 <= mean <= 0.98)
        plain, cyclic = np.mean(rejected, axis=0)
        limit = 0.05 + 2.5 * (0.05 * 0.95 / tables) ** 0.5
        report(f"{family}, 5% tests reject noise", f"{plain:.1%}, and cyclic {cyclic:.1%}", max(plain, cyclic) < limit)


PARTS = {
    "r": against_r,
    "superglm": against_superglm,
    "levels": many_levels,
    "streamed": streamed,
    "coverage": coverage,
}

if __name__ == "__main__":
    one_thread()
    warnings.simplefilter("ignore", UserWarning)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
