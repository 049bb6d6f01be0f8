"""The answers to ListModels and ListGenerators."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from iqduel.errors import NotFound
from iqduel.v1 import model_pb2 as pb
from iqduel.v1.perturbation_pb2 import GeneratorInfo, ListGeneratorsRequest, ListGeneratorsResponse
from iqduel_services.attacks.one_pass import context_samples
from iqduel_services.models.store import Store
from iqduel_services.models.version import Version, generator_card

T = TypeVar("T")


def list_models(store: Store, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    return pb.ListModelsResponse(models=_described(store, request.model, _model_info))


def list_generators(store: Store, request: ListGeneratorsRequest) -> ListGeneratorsResponse:
    return ListGeneratorsResponse(generators=_described(store, request.generator, _generator_info))


def _described(store: Store, asked: str, describe: Callable[[Store, Version], T]) -> list[T]:
    if asked:
        return [describe(store, store.matching(asked)[0])]
    found = []
    for name in store.names():
        with suppress(NotFound):  # It has just been removed.
            found.append(describe(store, store.matching(name)[0]))
    return found


def _model_info(store: Store, version: Version) -> pb.ModelInfo:
    card = version.card
    return pb.ModelInfo(
        name=version.name,
        version=version.number,
        classes=card.classes,
        frame_length=card.frame_length,
        sample_rate_hz=card.sample_rate_hz,
        symbol_samples=card.symbol_samples,
        has_guard=bool(card.thresholds),
        has_witness=card.has_witness,
        accuracy=card.accuracy,
        versions=_history(store, version),
    )


def _generator_info(store: Store, version: Version) -> GeneratorInfo:
    card = generator_card(version)
    lead, trail = context_samples(card)
    return GeneratorInfo(
        name=version.name,
        version=version.number,
        label=card.label,
        listeners=card.listeners,
        sample_rate_hz=card.sample_rate_hz,
        symbol_samples=card.waveform.symbol_samples,
        roll_off=card.waveform.roll_off,
        hops_hz=card.recipe.get("hops_hz"),
        dwell_samples=card.recipe.get("dwell_samples"),
        max_link_loss_db=card.max_link_loss_db,
        lead_samples=lead,
        trail_samples=trail,
        versions=_history(store, version),
    )


def _history(store: Store, version: Version) -> Iterator[pb.VersionInfo]:
    versions, served = store.versions(version.name)[::-1], store.served(version.name)
    for each in versions:
        entry = pb.VersionInfo(version=each.number, published_unix_s=each.published_s)
        if why := store.damage(each):
            entry.state, entry.origin = pb.VERSION_STATE_DAMAGED, why
        else:
            entry.origin, entry.state = _origin(each, versions), pb.VERSION_STATE_STORED
            entry.has_guard = store.kind is Version and bool(each.card.thresholds)
            if each in served:
                entry.state = (
                    pb.VERSION_STATE_CURRENT if each == served[0] else pb.VERSION_STATE_SERVED
                )
            elif each.bundled_digest and each.number > version.number:
                entry.state = pb.VERSION_STATE_WAITING
        yield entry


def _origin(version: Version, all_versions: list[Version]) -> str:
    """Versions that iqduel 0.1.0 wrote state none, so their cards must tell."""
    if version.stated_origin or version.bundled_digest or type(version) is not Version:
        return version.stated_origin or "bundled"
    uncalibrated = replace(version.card, thresholds={})
    earlier = (v for v in all_versions if v.number < version.number and not v.damage)
    if version.card.thresholds and any(
        replace(other.card, thresholds={}) == uncalibrated for other in earlier
    ):
        return "calibrated"
    adopted = version.card.recipe.get("adopted")
    return f"adopted from {adopted}" if adopted else "trained"
