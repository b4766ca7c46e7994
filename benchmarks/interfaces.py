"""Every command and public function on a small, a long and a wide table, beside a peer or a floor, the worst first.

python benchmarks/interfaces.py [small] [long] [wide] [--only NAME ...]

A model's peer is its like in scikit-learn or LightGBM. A function's floor is the fits or predictions that it cannot do
without, and a command's is a script that imports scikit-learn and reads the file. Times are CPU time on one thread.
A job that Fitwell refuses for a table, such as a lift chart of five classes, is left out. So are `serve` and `review`,
which have benchmarks of their own.
"""

# ruff: noqa: E402

from race import one_thread, timed

one_thread()

import argparse
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from sklearn import cluster, cross_decomposition, decomposition, ensemble, linear_model, neural_network, tree

import fitwell as fw

REPLICATES = 20  # of any resampling
NOT_JOBS = {"Draft", "Finding", "FitwellError", "FitwellWarning", "Preparation", "Study", "plot", "resources"}


def simulated(rows, numbers, levels, family, seed):
    """Numbers x0, x1, ..., a factor `town` of so many levels, and a target `y` that three of them and the town move."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, numbers))
    town = rng.integers(levels, size=rows)
    signal = 0.5 * x[:, 0] + 0.4 * np.sin(2 * x[:, 1]) + 0.3 * x[:, 0] * x[:, 2] + rng.normal(0, 0.3, levels)[town]
    noisy = signal + rng.normal(0, 0.5, rows)
    targets = {
        "binomial": (noisy > 0).astype(int),
        "poisson": rng.poisson(np.exp(signal - 1)),
        "multinomial": np.array(list("abcde"))[np.searchsorted(np.quantile(noisy, [0.2, 0.4, 0.6, 0.8]), noisy)],
    }
    frame = pl.DataFrame(x, [f"x{place}" for place in range(numbers)])
    return frame.with_columns(town=pl.Series([f"town {code}" for code in town]), y=targets[family])


@dataclass(frozen=True)
class Case:
    rows: int
    numbers: int
    levels: int
    family: str

    @cached_property
    def data(self):
        return simulated(self.rows, self.numbers, self.levels, self.family, seed=0)

    @cached_property
    def new(self):
        return simulated(self.rows, self.numbers, self.levels, self.family, seed=1)

    @cached_property
    def glm(self):
        """With more columns than rows, it needs a penalty."""
        return fw.GLM("y ~ .", family=self.family, ridge=1 if self.numbers > self.rows else 0)

    @cached_property
    def model(self):
        return fw.Boosting("y ~ .", family=self.family, rounds=100).fit(self.data)

    def study(self, out):
        return fw.study(self.data, "y", family=self.family, effort="quick", out=out)


CASES = {"small": Case(1000, 8, 5, "binomial"), "long": Case(100_000, 8, 300, "poisson")}
CASES["wide"] = Case(200, 500, 5, "multinomial")


@dataclass(frozen=True)
class Job:
    """`run` is measured against so many `times` the `floor`."""

    name: str
    run: Callable
    floor: Callable
    times: float = 1


def estimator_jobs(case):
    data = case.data
    numbers = data.drop("y", "town")
    is_count = case.family == "poisson"
    y = data["y"].to_numpy() if is_count else data["y"].rank("dense").to_numpy() - 1

    def peer(for_counts, for_classes=None):
        chosen = for_counts if is_count or for_classes is None else for_classes
        return lambda: chosen.fit(data.drop("y").to_dummies("town").to_numpy().astype(float), y)

    def own(kind, *arguments, **options):
        return lambda: kind(*arguments, family=case.family, **options).fit(data)

    newton = {"solver": "newton-cholesky"}
    glm = peer(linear_model.PoissonRegressor(alpha=1e-6, **newton), linear_model.LogisticRegression(**newton))
    booster = peer(lightgbm.LGBMRegressor(objective="poisson", verbose=-1), lightgbm.LGBMClassifier(verbose=-1))
    forest = {"n_estimators": 20, "max_features": "sqrt", "max_leaf_nodes": 500}
    network = {"hidden_layer_sizes": (64, 64, 64), "early_stopping": True, "max_iter": 20}
    smooths = "y ~ s(x0) + s(x1) + (1 | town)"
    few = "y ~ " + " + ".join(numbers.columns[:8])
    timed_data = numbers[:, :8].with_columns(y=(data["x3"] + case.new["x3"]).exp(), event=case.new["x4"] > 0)
    members = [case.glm, fw.Tree("y ~ .", cp=0.01)]

    yield Job("GLM", lambda: case.glm.fit(data), glm)
    yield Job("GAM", own(fw.GAM, smooths), glm)
    yield Job("ElasticNet", own(fw.ElasticNet, "y ~ ."), glm, 11)
    yield Job("Stepwise", own(fw.Stepwise, "y ~ ."), glm, 10)
    yield Job("BestSubset", own(fw.BestSubset, few), glm, 10)
    yield Job("Readable", own(fw.Readable, "y ~ ."), booster, 5)
    yield Job("Boosting", own(fw.Boosting, "y ~ .", rounds=100, leaves=31), booster)
    yield Job("Tree", own(fw.Tree, "y ~ ."), peer(tree.DecisionTreeRegressor(min_samples_leaf=7)), 11)
    yield Job("Forest", own(fw.Forest, "y ~ .", trees=20), peer(ensemble.RandomForestRegressor(**forest)))
    yield Job("Network", own(fw.Network, "y ~ .", bags=1, epochs=20), peer(neural_network.MLPRegressor(**network)))
    yield Job("Sklearn", own(fw.Sklearn, linear_model.Ridge(), "y ~ ."), peer(linear_model.Ridge()))
    yield Job("Balanced", lambda: fw.Balanced(case.glm).fit(data), glm)
    yield Job("Blend", own(fw.Blend, members), glm, 12)
    yield Job("Hurdle", own(fw.Hurdle, few), glm, 2)
    yield Job("ZeroInflated", own(fw.ZeroInflated, few), glm, 2)
    yield Job("Cox", lambda: fw.Cox("y ~ .", event="event").fit(timed_data), glm)
    yield Job("IV", lambda: fw.IV("x0 ~ x1 + town", endogenous=["x1"], instruments=["x2"]).fit(data), glm, 2)
    yield Job("PCR", lambda: fw.PCR("x0 ~ .").fit(numbers), lambda: decomposition.PCA().fit(numbers), 11)
    pls = cross_decomposition.PLSRegression(5)
    yield Job("PLS", lambda: fw.PLS("x0 ~ .").fit(numbers), lambda: pls.fit(numbers[:, 1:], numbers["x0"]), 11)
    yield Job("PCA", lambda: fw.PCA().fit(numbers), lambda: decomposition.PCA().fit(numbers))
    yield Job("KMeans", lambda: fw.KMeans(k=4).fit(numbers), lambda: cluster.KMeans(4, n_init=10).fit(numbers))
    ward = cluster.AgglomerativeClustering(4)
    yield Job("Hierarchical", lambda: fw.Hierarchical(k=4).fit(numbers), lambda: ward.fit(numbers[:5000]))
    yield Job("study", lambda: case.study(fresh()), booster, 40)


def resampling_jobs(case):
    data = case.data
    glm = case.glm
    lasso = fw.ElasticNet("y ~ .", family=case.family, lambdas=0.02)
    space = {"ridge": (0.1, 10, "log")}

    def fit():
        return glm.fit(data)

    def select():
        return lasso.fit(data)

    yield Job("cross_validate", lambda: fw.cross_validate(glm, data), fit, 10)
    yield Job("compare", lambda: fw.compare({"one": glm, "other": glm}, data), fit, 20)
    yield Job("bootstrap", lambda: fw.bootstrap(glm, data, replicates=REPLICATES), fit, REPLICATES)
    yield Job("bias_variance", lambda: fw.bias_variance(glm, data, replicates=REPLICATES), fit, REPLICATES)
    yield Job("learning_curve", lambda: fw.learning_curve(glm, data), fit, 15)
    yield Job("permutation_test", lambda: fw.permutation_test(glm, data, permutations=4), fit, 25)
    yield Job("tune", lambda: fw.tune(glm, data, space=space, trials=4), fit, 21)
    yield Job("Tuned", lambda: fw.Tuned(estimator=glm, space=space, trials=4).fit(data), fit, 21)
    yield Job("selection_frequency", lambda: fw.selection_frequency(lasso, data, resamples=10), select, 10)
    yield Job("split_intervals", lambda: fw.split_intervals(lasso, data), select, 2)
    yield Job("check", lambda: fw.check(glm.fit(data), data), fit, 20)


def model_jobs(case):
    new = case.new

    def predict():
        return case.model.predict(new)

    def of_model(name, *arguments, times=2, **options):
        return Job(name, lambda: getattr(fw, name)(case.model, new, *arguments, **options), predict, times)

    once = ("metrics", "lift", "gini", "actual_expected", "conformal", "cutoff", "simulate", "contributions")
    yield from map(of_model, once)
    yield of_model("weak_segments", times=10)
    yield of_model("importance", times=5 * min(new.width - 1, 30))
    yield of_model("dependence", "x0", times=20)
    yield of_model("interactions", times=21 * 150**2 / len(new))
    yield of_model("marginal_effects", ["x0", "x1"], times=5)
    yield of_model("whatif", {"more": "x0 += 1"}, times=3)
    yield Job("double_lift", lambda: fw.double_lift(case.model, "kept", new), predict, 3)
    yield Job("monitor", lambda: fw.monitor("kept", new), predict, 10)
    priced = new.with_columns(premium=pl.col("x5").exp())
    yield Job("rate_change", lambda: fw.rate_change("kept", priced, "premium", limit=0.1), predict, 3)
    yield Job("augment", lambda: fw.augment(new, fw.simulate(case.model, new)), predict, 2)
    yield Job("revise", lambda: fw.revise("kept", case.data, fresh=True).history(), lambda: case.glm.fit(new), 4)


def file_jobs(case):
    data = case.data

    def read():
        return pl.read_csv("data.csv")

    def load():
        return fw.load("kept", "readable")

    def correlate():
        return data.drop("y", "town").corr()

    yield Job("read", lambda: fw.read("data.csv"), read)
    yield Job("split", lambda: fw.split(data, "y"), read, 2)
    yield Job("demo_data", lambda: fw.demo_data(len(data)), read)
    yield Job("association", lambda: fw.association(data, "x0", "town"), read)
    yield Job("goodness_of_fit", lambda: fw.goodness_of_fit(data, "town"), read)
    yield Job("associations", lambda: fw.associations(data.drop("y", "town")), correlate)
    yield Job("explore", lambda: fw.explore(data, target="y", out=fresh(".html")), read, 100)
    yield Job("load", load, read)
    yield Job("finalize", lambda: fw.finalize("kept"), lambda: case.model.predict(data), 10)
    for name, ending in {
        "to_csv": "",
        "to_docx": ".docx",
        "to_onnx": ".onnx",
        "to_sql": ".sql",
        "to_xlsx": ".xlsx",
    }.items():
        source = (lambda: "kept") if name == "to_docx" else load
        yield Job(
            name, lambda name=name, ending=ending, source=source: getattr(fw, name)(source(), fresh(ending)), load
        )


def command_jobs(case):
    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        if done.returncode == 2:
            raise fw.FitwellError(done.stderr.rpartition("Error: ")[2].strip())
        done.check_returncode()

    def script():
        python("-c", "import polars, sklearn.linear_model; polars.read_csv('data.csv')")

    case.new.with_columns(premium=pl.col("x5").exp()).write_csv("new.csv")
    Path("edits.toml").write_text('[[edit]]\ntable = "x0"\nbands = [-1, 0, 1]\nreason = "To be timed"\n')
    commands = [
        f"fit y~x0+x1+town data.csv --family {case.family}",
        "explore data.csv --target y -o {}.html",
        f"study data.csv --target y --family {case.family} --effort quick --out {{}}",
        "runs kept",
        "predict kept new.csv -o {}.csv",
        "monitor kept new.csv -o {}.html",
        "whatif kept new.csv --scenario more:x0+=1 -o {}.html",
        "rate-change kept new.csv --current premium -o {}.csv",
        "export kept --model readable --to sql -o {}.sql",
        "revise kept data.csv --edits edits.toml",
        "finalize kept",
    ]
    for command in commands:

        def run(command=command):
            return python("-m", "fitwell", *command.format(fresh()).split())

        yield Job(f"fitwell {command.split()[0]}", run, script)


_NUMBERS = count()


def fresh(ending=""):
    return f"out-{next(_NUMBERS)}{ending}"


def cpu_time():
    """Of this process and its children."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measured(name, only):
    """The ratio, the two times and the name of each job that suits a case."""
    case = CASES[name]
    floor_time = cache(lambda floor: timed(floor, cpu_time, limit=1)[0])
    case.data.write_csv("data.csv")
    case.study("kept")
    case.model.predict(case.new)
    kinds = (estimator_jobs, resampling_jobs, model_jobs, file_jobs, command_jobs)
    jobs = [job for kind in kinds for job in kind(case)]
    assert set(fw.__all__) - NOT_JOBS <= {job.name for job in jobs}
    for job in jobs:
        if only and job.name not in only:
            continue
        try:
            ours = timed(job.run, cpu_time, limit=3)[0]
            floor = job.times * floor_time(job.floor)
        except fw.FitwellError as error:
            print(f"{name} {job.name} is left out: {error}", file=sys.stderr, flush=True)
            continue
        print(f"{name} {job.name}: {ours:.3f} s against {floor:.3f} s", file=sys.stderr, flush=True)
        yield ours / floor, ours, floor, f"{job.name}, {name}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--only", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = []
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            results += measured(name, arguments.only)
    for ratio, ours, floor, name in sorted(results, reverse=True):
        print(f"{ratio:7.1f}x  {name}: {ours:.3f} s against {floor:.3f} s")


if __name__ == "__main__":
    main()
