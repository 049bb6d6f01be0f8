"""Loads versions from the store when they are first asked for, and forgets replaced ones."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from iqduel.errors import Error, NotFound
from iqduel.model_names import split_model_name
from iqduel_services.models.store import Store
from iqduel_services.models.version import Version
from iqduel_services.serving.logs import log

T = TypeVar("T")
Loaded = TypeVar("Loaded")

_SWEEP_EVERY_S = 5.0


class Catalog(Generic[Loaded]):
    """Use from the server's event loop only. Loading runs on a thread, once for all callers."""

    def __init__(self, store: Store, load: Callable[[Version], Loaded]) -> None:
        self._store = store
        self._load = load
        self._loaded: dict[Version, Loaded] = {}
        self._shared: dict[tuple[Version, ...], Any] = {}
        self._loading = asyncio.Lock()
        self._garbage = False
        self._sweep_regularly()

    async def get(self, version: Version) -> Loaded:
        if version in self._loaded:
            return self._loaded[version]
        # Shielded, so that callers with short deadlines do not keep abandoning the load.
        return await asyncio.shield(self._admit(version))

    def shared(self, versions: Sequence[Version], make: Callable[[], T]) -> T:
        """Something built on several loaded versions, kept until any of them goes."""
        if (key := tuple(versions)) not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    async def following(self, models: Sequence[str], answer: Callable[[], Awaitable[T]]) -> T:
        """`answer()`, asked again if the versions of `models` that it used went meanwhile.

        So a publication fails no call, and no answer comes from removed weights.
        """
        names = [split_model_name(model)[0] for model in models]

        def served(*, fresh: bool) -> list[Version]:
            return [version for name in names for version in self._store.served(name, fresh=fresh)]

        while True:
            before = served(fresh=False)
            try:
                result = await answer()
            except NotFound:
                if served(fresh=True) == before:
                    raise
            else:
                if served(fresh=False) == before or all(v.is_unchanged() for v in before):
                    return result

    async def _admit(self, version: Version) -> Loaded:
        async with self._loading:
            if version not in self._loaded:
                self._sweep()
                try:
                    self._loaded[version] = await asyncio.to_thread(self._load, version)
                except Error:
                    raise
                except Exception as error:  # Each library has its own errors for a damaged file.
                    why = "it does not load: " + str(error).strip().partition("\n")[0][:200]
                    if version.is_unchanged():
                        self._store.report_failed_load(version, why)
                    raise NotFound(f"{version} is damaged or gone; the log says more") from None
                log("model loaded", model=version.name, version=version.number)
            return self._loaded[version]

    def _sweep(self) -> None:
        retired = [v for v in self._loaded if v not in self._store.served(v.name, fresh=False)]
        self._loaded = {v: loaded for v, loaded in self._loaded.items() if v not in retired}
        self._shared = {k: v for k, v in self._shared.items() if self._loaded.keys() >= set(k)}
        # Graphs are cycles, and too few objects for Python to hurry. Open calls may still hold
        # one now, so the next sweep collects too.
        if retired or self._garbage:
            gc.collect()
        self._garbage = bool(retired)

    def _sweep_regularly(self) -> None:
        self._sweep()
        asyncio.get_running_loop().call_later(_SWEEP_EVERY_S, self._sweep_regularly)
