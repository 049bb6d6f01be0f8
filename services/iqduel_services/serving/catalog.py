"""Loads versions from the store when they are first asked for, and forgets replaced ones."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from iqduel.v1.model_pb2 import ListModelsResponse, ModelInfo
from iqduel_services.models.store import Store
from iqduel_services.serving.logs import log

T = TypeVar("T")
Loaded = TypeVar("Loaded")


class Catalog(Generic[Loaded]):
    """Use from the server's event loop only. Loading runs on a thread, once for all callers."""

    def __init__(self, store: Store, load: Callable[[str, int], Loaded]) -> None:
        self._store = store
        self._load = load
        self._loaded: dict[tuple[str, int], Loaded] = {}
        self._shared: dict[tuple[tuple[str, int], ...], Any] = {}
        self._loading = asyncio.Lock()

    async def get(self, name: str, version: int) -> Loaded:
        if (name, version) in self._loaded:
            return self._loaded[name, version]
        # Shielded, so that callers with short deadlines do not keep abandoning the load.
        return await asyncio.shield(self._admit(name, version))

    def shared(self, versions: Sequence[tuple[str, int]], make: Callable[[], T]) -> T:
        """Something built on several loaded versions, kept until any of them goes."""
        if (key := tuple(versions)) not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    async def _admit(self, name: str, version: int) -> Loaded:
        async with self._loading:
            if (name, version) not in self._loaded:
                served = self._store.served_versions(name)
                for old in [key for key in self._loaded if key[0] == name and key[1] not in served]:
                    del self._loaded[old]
                    self._shared = {k: v for k, v in self._shared.items() if old not in k}
                self._loaded[name, version] = await asyncio.to_thread(self._load, name, version)
                log("model loaded", model=name, version=version)
            return self._loaded[name, version]


def list_models(store: Store) -> ListModelsResponse:
    response = ListModelsResponse()
    for name in store.names():
        version = store.served_versions(name)[0]
        card = store.card(name, version)
        info = ModelInfo(
            name=name,
            version=version,
            classes=card.classes,
            frame_length=card.frame_length,
            sample_rate_hz=card.sample_rate_hz,
            has_guard=bool(card.thresholds),
            accuracy=card.accuracy,
        )
        response.models.append(info)
    return response
