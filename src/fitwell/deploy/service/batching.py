"""Dynamic batching. Scoring many rows takes hardly longer than scoring one, so waiting queries are scored together."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from fitwell.deploy.service.answers import Query, ServedModel

MAX_QUERIES = 128  # at once; with more, the first would wait long and the rate hardly rise


@dataclass(frozen=True)
class Batcher:
    """The query whose turn it is takes along those that wait behind it. None waits for others to come."""

    scorer: ServedModel
    explain: bool
    _answers: dict[Query, bytes | None] = field(default_factory=dict)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def answer(self, body: bytes) -> bytes:
        query = self.scorer.read(body, self.explain)
        self._answers[query] = None
        try:
            async with self._turn:
                if self._answers[query] is None:
                    await asyncio.sleep(0)  # for those that have arrived but are not yet read
                    waiting = list(islice((one for one, got in self._answers.items() if got is None), MAX_QUERIES))
                    with suppress(Exception):  # each is then scored alone, so a fault fails only its own query
                        await self._score(waiting)
                if (answer := self._answers[query]) is None:
                    (answer,) = await self._score([query])
                return answer
        finally:
            del self._answers[query]

    async def _score(self, queries: list[Query]) -> list[bytes]:
        answers = await asyncio.to_thread(self.scorer.answers, queries, self.explain)
        self._answers.update(pair for pair in zip(queries, answers, strict=True) if pair[0] in self._answers)
        return answers
