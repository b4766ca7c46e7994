from collections import Counter

import pytest
from planted import simulated

import fitwell as fw
from fitwell.assess.checks import CHECKS

SIZES = [200, 20_000]


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("code", CHECKS)
def test_a_check_fires_on_its_fault(code, rows):
    results = [fw.check(*simulated(code, rows, seed), only=code, remedies=False)[code] for seed in range(10)]
    assert sum(one.status == "failed" for one in results) >= 9


@pytest.mark.parametrize("rows", SIZES)
def test_no_check_fires_on_right_models(rows):
    ran = set()
    for family in ("gaussian", "poisson", "binomial", "gamma", "ordinal", "smooth"):
        options = {"only": ["basis-size", "concurvity"] if family == "smooth" else None, "remedies": False}
        results = [one for seed in range(10) for one in fw.check(*simulated(family, rows, seed), **options).checks]
        alarms = Counter(one.code for one in results if one.status == "failed")
        assert max(alarms.values(), default=0) <= 1, (family, alarms)
        ran |= {one.code for one in results if one.status == "passed"}
    assert ran == set(CHECKS)
