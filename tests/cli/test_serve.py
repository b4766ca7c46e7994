"""`fitwell serve`, as a user starts it."""

import re
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from serving import TOKEN, Client
from typer.testing import CliRunner

import fitwell as fw
from fitwell.cli import app


def test_a_study_is_served_without_a_row_in_the_log(tmp_path):
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"age": rng.uniform(18, 80, 200), "code": rng.choice(["01", "02"], 200)})
    data = data.with_columns(y=pl.col("age") + 9 * (pl.col("code") == "02") + rng.normal(size=200))
    fw.study(data, target="y", out=tmp_path / "s", effort="quick", goal="explain")
    (tmp_path / "token").write_text(TOKEN)
    rows = [{"age": 30, "code": "02"}, {"age": None, "code": "secret"}]
    options = ["--model", "glm", "--run", "1", "--port", "0", "--token-file", tmp_path / "token"]
    command = [sys.executable, "-m", "fitwell", "serve", tmp_path / "s", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            greeting = process.stdout.readline()
            client = Client(int(re.match(r"Serving s, model glm of run 1 at http://127.0.0.1:(\d+)", greeting)[1]))
            results = client.predict(rows, authorization=f"Bearer {TOKEN}")[1]
            assert client.predict({"age": "secret"}, authorization=f"Bearer {TOKEN}")[0] == 422
            assert client.predict(rows, "?code=secret")[0] == 401
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)
    wanted = fw.load(tmp_path / "s", "glm").predict(pl.DataFrame(rows))
    assert [result["prediction"] for result in results] == pytest.approx(wanted)
    assert results[0]["flags"] is None
    assert results[1]["flags"].startswith("missing: age; unseen level: code; scored as: age = ")


def test_another_address_without_a_token_is_refused_before_it_is_bound(monkeypatch):
    monkeypatch.delenv("FITWELL_TOKEN", raising=False)
    monkeypatch.setattr("fitwell.deploy.service.server.listen", lambda *_: pytest.fail("It was bound."))
    assert "a token is required" in str(CliRunner().invoke(app, ["serve", "s", "--host", "0.0.0.0"]).exception)


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['uvicorn'] = None; from fitwell.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "serve", "s"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "fitwell[serve]" in done.stderr
