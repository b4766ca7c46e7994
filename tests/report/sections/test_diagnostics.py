from planted import simulated

import fitwell as fw
from fitwell.report.canvas import svg
from fitwell.report.page import Chart, Text
from fitwell.report.sections.diagnostics import diagnostics


def test_the_section_has_the_remedy_and_small_charts():
    parts = diagnostics(fw.check(*simulated("nonlinearity", 3000, 0), remedies=1))
    charts = [part for part in parts if isinstance(part, Chart)]
    assert any("ns(x, df=4)" in part.text for part in parts if isinstance(part, Text) and part.kind == "code")
    assert "bend with `x`" in charts[-1].caption
    assert not any("no lag" in part.caption or "Cook" in part.caption for part in charts)  # checks that passed
    assert max(len(svg(part.figure)) for part in charts) < 45_000


def test_a_model_without_residuals_says_why():
    data = simulated("gaussian", 50, 0)[1]
    (part,) = diagnostics(fw.check(fw.GLM("I(2 * x) ~ x").fit(data), data))
    assert "fits every row exactly" in part.text
