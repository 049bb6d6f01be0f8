"""Chooses the version of a guard: the newest that the classifier also serves."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from iqduel.errors import NotFound
from iqduel.rpc.predict import NotLoaded, PredictClient, once_loaded
from iqduel_services.models.store import Store
from iqduel_services.models.version import Version

_RECHECK_S = 1.0
_CARD_TIMEOUT_S = 30.0


@dataclass
class _Question:
    candidates: list[Version]
    asked_at: float = 0.0
    asking: asyncio.Future[Version] | None = None
    answer: Version | None = None

    def record(self, done: asyncio.Future[Version]) -> None:
        self.answer = None if done.cancelled() or done.exception() else done.result()


class Agreement:
    """Use from the server's event loop only."""

    def __init__(self, store: Store, classifier: PredictClient) -> None:
        self._store = store
        self._classifier = classifier
        self._questions: dict[str, _Question] = {}

    async def version(self, model: str) -> Version:
        """Callers wait for the classifier's answer only if the store has changed, or it failed."""
        candidates, question = self._store.matching(model), self._questions.get(model)
        if question is None or question.candidates != candidates:
            question = self._questions[model] = _Question(candidates)
        due = not question.answer or time.monotonic() > question.asked_at + _RECHECK_S
        if question.asking is None or (question.asking.done() and due):
            ask = partial(self._ask, candidates)
            question.asking = asyncio.ensure_future(asyncio.to_thread(once_loaded, ask))
            question.asking.add_done_callback(question.record)
            question.asked_at = time.monotonic()
        return question.answer or await asyncio.shield(question.asking)

    def _ask(self, candidates: list[Version]) -> Version:
        refusal = NotFound
        for version in candidates:
            try:
                _, card = self._classifier.card(version.name, version.number, _CARD_TIMEOUT_S)
            except NotFound as error:
                refusal = NotLoaded if isinstance(error, NotLoaded) else refusal
                continue
            # Two stores can give one name and number to different models.
            if card == version.card:
                return version
        raise refusal(
            f"the classifier does not serve the {' or '.join(map(str, candidates))} "
            "that the guard has; give both the same store"
        )
