"""Chooses the version of a guard: the newest that the classifier also serves."""

import asyncio
import time

from iqduel.errors import NotFound
from iqduel.rpc.classifier import ClassifierClient
from iqduel_services.models.store import Store

_RECHECK_S = 1.0
_CARD_TIMEOUT_S = 30.0


class Versions:
    """Use from the server's event loop only."""

    def __init__(self, store: Store, classifier: ClassifierClient) -> None:
        self._store = store
        self._classifier = classifier
        self._newest: dict[str, int] = {}
        self._agreed: dict[str, int] = {}
        self._checks: dict[str, tuple[float, asyncio.Future[int]]] = {}

    async def agreed(self, name: str) -> int:
        """Callers wait for the classifier's answer only if the store has changed, or it failed."""
        newest = self._store.served_versions(name)[0]
        if self._newest.get(name) != newest:
            self._newest[name] = newest
            self._agreed.pop(name, None)
        started, check = self._checks.get(name, (0.0, None))
        due = name not in self._agreed or time.monotonic() > started + _RECHECK_S
        if check is None or (check.done() and due):
            check = asyncio.ensure_future(asyncio.to_thread(self._ask, name))
            check.add_done_callback(lambda done: self._record(name, done))
            self._checks[name] = time.monotonic(), check
        return self._agreed.get(name) or await asyncio.shield(check)

    def _record(self, name: str, check: asyncio.Future[int]) -> None:
        if check.cancelled() or check.exception():
            self._agreed.pop(name, None)
        else:
            self._agreed[name] = check.result()

    def _ask(self, name: str) -> int:
        versions = self._store.served_versions(name)
        for version in versions:
            try:
                _, card = self._classifier.card(name, version, _CARD_TIMEOUT_S)
            except NotFound:
                continue
            # Two stores can give one name and number to different models.
            if card == self._store.card(name, version):
                return version
        raise NotFound(
            f"the classifier does not serve the {name} that the guard has (versions {versions}); "
            "give both the same store"
        )
