"""Bad requests, limits, and who may ask."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from export_models import model
from hypothesis import given, settings
from hypothesis import strategies as st
from serving import TOKEN, serving

import fitwell as fw
from fitwell.deploy.service.access import token_for
from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.server import listen
from fitwell.fitted.blend import Blended

GOOD = {"x": 2, "region": "north", "whole": 3, "when": "2020-01-31", "years": 1}


@pytest.fixture(scope="module")
def client():
    counts, dates = model("prepared"), model("dates")
    inputs = replace(counts.inputs, kinds=counts.inputs.kinds | {"when": "date", "spare": "text"})
    fitted = replace(counts, inputs=inputs, predictor=Blended((counts.predictor, dates.predictor), (0.5, 0.5)))
    with serving(fitted, body_bytes=50_000, rows=300, explained_rows=3) as client:
        yield client


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("x", "secret", "must be a number"),
        ("x", [1], "must be a number"),
        ("x", float("nan"), "finite"),
        ("x", float("inf"), "finite"),
        pytest.param("x", 10**400, "finite", id="huge"),
        ("region", 7, "must be text"),
        ("region", {"secret": 1}, "must be text"),
        ("region", "\ud800", "Unicode"),
        ("when", "01/02/2020", "must be a date"),
        ("when", "2021-02-30", "must be a date"),
        ("when", "0001-01-01T00:00+05:00", "must be a date"),
        ("when", 20200131, "must be a date"),
        ("years", None, "exposure"),
        ("years", -0.5, "negative"),
        ("regoin", "secret", "Did you mean `region`?"),
    ],
)
def test_a_bad_value_is_named_by_row_and_field_and_not_repeated(client, field, value, words):
    status, answer = client.predict([GOOD, GOOD | {field: value}])
    (problem,) = answer["problems"]
    assert (status, problem["row"], problem["field"]) == (422, 2, field)
    assert answer["message"].startswith(f"Row 2: `{field}`")
    assert words in answer["message"]
    assert "secret" not in json.dumps(answer)


def test_absent_repeated_and_unused_fields(client):
    assert [problem["field"] for problem in client.predict({"x": 1, "X": 2, "whole": 1})[1]["problems"]] == [
        *("x", "region", "when", "years")
    ]
    assert "twice" in client.ask("/predict", json.dumps(GOOD)[:-1] + ', "x": 3}')[1]["message"]
    assert client.predict(GOOD | {"spare": "a"}) == client.predict(GOOD)
    assert len(client.predict([{}] * 300)[1]["problems"]) == 20
    assert "too many ways" in client.predict([GOOD | {"spare" + " " * n: 1} for n in range(220)])[1]["message"]


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"", 400), (b'{"x": ', 400), (b"\xff\xfe\xfd", 400), (b"3", 422), (b"[[]]", 422), (rb'{"\ud800": 1}', 422)],
)
def test_a_malformed_body(client, body, status):
    assert client.ask("/predict", body)[0] == status


def test_deep_nesting(client):
    assert client.ask("/predict", "[" * 20_000 + "]" * 20_000)[0] in (400, 422)


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.datetimes(), st.lists, max_leaves=2
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(st.sampled_from(list(GOOD)), VALUES, max_size=2))
def test_no_row_is_a_fault_of_the_server(client, changes):
    assert client.predict(GOOD | changes, "?explain=true")[0] in (200, 422)


def test_wrong_routes_types_and_parameters(client):
    assert [client.ask(path)[0] for path in ("/docs", "/redoc", "/predict", "/health")] == [404, 404, 405, 200]
    assert client.predict(GOOD, content_type="text/plain")[0] == 415
    assert [client.predict(GOOD, query)[0] for query in ("?explain=maybe", "?explian=true")] == [422, 422]


def test_batches_are_limited(client):
    assert [client.predict([GOOD] * n)[0] for n in (300, 301)] == [200, 413]
    assert [client.predict([GOOD] * n, "?explain=true")[0] for n in (3, 4)] == [200, 413]
    assert [client.ask("/predict", json.dumps(GOOD).ljust(n))[0] for n in (50_000, 50_001, 5_000_000)] == [
        200,
        413,
        413,
    ]


def unfinished(client, header, value, start):
    """The status of a request whose body never ends."""
    with client.connect() as connection:
        connection.putrequest("POST", "/predict")
        connection.putheader("Content-Type", "application/json")
        connection.putheader(header, value)
        connection.endheaders(start)
        return connection.getresponse().status


def test_a_large_body_is_refused_before_it_ends(client):
    assert unfinished(client, "Content-Length", 10**12, b"") == 413
    assert unfinished(client, "Transfer-Encoding", "chunked", (b"1000\r\n" + b" " * 4096 + b"\r\n") * 13) == 413


def test_a_body_that_stalls_is_given_up():
    with serving(model("constant"), seconds=0.05) as client:
        assert unfinished(client, "Content-Length", 10, b"{") == 408


def test_a_batch_holds_up_neither_health_nor_single_rows(client, monkeypatch):
    started, finish, answer = threading.Event(), threading.Event(), ServedModel.answer

    def slow(self, body, explain):
        if body.startswith(b"["):
            started.set()
            assert finish.wait(20)
        return answer(self, body, explain)

    monkeypatch.setattr(ServedModel, "answer", slow)
    with ThreadPoolExecutor() as pool:
        batches = [pool.submit(client.predict, [GOOD] * 300) for _ in range(3)]
        assert started.wait(20)
        assert (client.ask("/health")[0], client.predict(GOOD)[0]) == (200, 200)
        finish.set()
        assert [batch.result()[0] for batch in batches] == [200] * 3


def test_a_fault_is_logged_without_its_row(client, monkeypatch, caplog):
    def broken(self, queries, explain):
        raise RuntimeError(queries[0].values)

    monkeypatch.setattr(ServedModel, "answers", broken)
    with caplog.at_level(logging.DEBUG):
        status, answer = client.predict(GOOD)
    assert status == 500
    assert "RuntimeError" in caplog.text
    assert "north" not in caplog.text + answer["message"]


def test_without_a_token_only_loopback_names_are_answered(client):
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"):
        assert client.ask("/model", host=host)[0] == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example", "localhost:1@site.example", ""):
        assert {client.ask(path, host=host)[0] for path in ("/", "/model", "/health")} == {400}
        assert client.predict(GOOD, host=host)[0] == 400


def test_a_token_guards_all_that_tells_of_the_model():
    with serving(model("constant"), TOKEN) as client:
        for wrong in ("", "Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Bearer é"):
            assert {client.ask(path, authorization=wrong)[0] for path in ("/model", "/openapi.json")} == {401}
            assert client.predict({}, authorization=wrong)[0] == 401
        assert client.ask("/health") == (200, {"status": "ok"})
        assert client.predict({}, authorization=f"bearer {TOKEN}", host="rates.example")[0] == 200
        assert client.ask("/openapi.json", authorization=f"Bearer {TOKEN}")[1]["security"] == [{"token": []}]


def test_any_address_but_loopback_requires_a_sound_token(monkeypatch, tmp_path):
    monkeypatch.delenv("FITWELL_TOKEN", raising=False)
    assert {token_for(host) for host in ("127.0.0.1", "localhost", "::1")} == {None}
    for host in ("0.0.0.0", "::", "", "0", "192.0.2.1", "rates.example"):
        with pytest.raises(fw.FitwellError, match="a token is required"):
            token_for(host)
    for weak in ("", "short", "has spaces between its words"):
        monkeypatch.setenv("FITWELL_TOKEN", weak)
        with pytest.raises(fw.FitwellError, match="at least 16"):
            token_for("127.0.0.1")
    monkeypatch.setenv("FITWELL_TOKEN", TOKEN)
    (tmp_path / "token").write_text(f"{TOKEN}-filed\n")
    assert (token_for("0.0.0.0"), token_for("0.0.0.0", tmp_path / "token")) == (TOKEN, f"{TOKEN}-filed")
    with pytest.raises(fw.FitwellError, match="cannot be read"):
        token_for("127.0.0.1", tmp_path / "absent")


def test_a_busy_port(client):
    with pytest.raises(fw.FitwellError, match=f"Port {client.port} of 127.0.0.1 is in use"):
        listen("127.0.0.1", client.port)
