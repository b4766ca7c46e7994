import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from export_models import model

from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.batching import MAX_QUERIES, Batcher
from fitwell.deploy.service.refusal import Refusal, RequestLimits


@pytest.fixture(scope="module")
def scorer():
    return ServedModel(model("prepared"), "model", RequestLimits())


def at_once(batcher, bodies):
    async def all_of_them():
        return await asyncio.gather(*map(batcher.answer, bodies), return_exceptions=True)

    with ThreadPoolExecutor() as pool:  # Playwright may have a loop running in this thread
        return pool.submit(asyncio.run, all_of_them()).result()


def body(scorer, **changes):
    return json.dumps(scorer.example | changes).encode()


@pytest.mark.parametrize("explain", [False, True])
def test_queries_are_scored_together_and_each_gets_its_own_answer(scorer, explain, monkeypatch):
    single = [body(scorer, years=2), body(scorer, x=None), body(scorer, region="unseen")]
    kinds = [*single, b"[]", b"[" + b",".join(single) + b"]"]
    alone = [scorer.answer(one, explain) for one in kinds]
    sizes, answers = [], ServedModel.answers
    monkeypatch.setattr(ServedModel, "answers", lambda *given: sizes.append(len(given[1])) or answers(*given))
    assert at_once(Batcher(scorer, explain), kinds * 30) == alone * 30
    assert sizes == [MAX_QUERIES, 150 - MAX_QUERIES]


def test_a_refusal_or_a_fault_fails_only_its_own_query(scorer, monkeypatch):
    good, answers = scorer.answer(body(scorer), False), ServedModel.answers

    def faulty(self, queries, explain):
        if any(query.values["years"] == [13] for query in queries):
            raise RuntimeError
        return answers(self, queries, explain)

    monkeypatch.setattr(ServedModel, "answers", faulty)
    batcher = Batcher(scorer, False)
    first, refused, failed, last = at_once(batcher, [body(scorer, years=years) for years in (1, -1, 13, 1)])
    assert (first, type(refused), type(failed), last) == (good, Refusal, RuntimeError, good)
    assert not batcher._answers
