"""The answer to ListModels."""

from contextlib import suppress
from dataclasses import replace

from iqduel.errors import NotFound
from iqduel.v1 import model_pb2 as pb
from iqduel_services.models.store import Store
from iqduel_services.models.version import Version


def list_models(store: Store, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    if request.model:
        return pb.ListModelsResponse(models=[_model_info(store, store.matching(request.model)[0])])
    response = pb.ListModelsResponse()
    for name in store.names():
        with suppress(NotFound):  # It has just been removed.
            response.models.append(_model_info(store, store.matching(name)[0]))
    return response


def _model_info(store: Store, version: Version) -> pb.ModelInfo:
    card, versions = version.card, store.versions(version.name)[::-1]
    served = store.served(version.name)
    info = pb.ModelInfo(
        name=version.name,
        version=version.number,
        classes=card.classes,
        frame_length=card.frame_length,
        sample_rate_hz=card.sample_rate_hz,
        symbol_samples=card.symbol_samples,
        has_guard=bool(card.thresholds),
        has_witness=card.has_witness,
        accuracy=card.accuracy,
    )
    for each in versions:
        entry = info.versions.add(version=each.number, published_unix_s=each.published_s)
        if why := store.damage(each):
            entry.state, entry.origin = pb.VERSION_STATE_DAMAGED, why
            continue
        entry.origin, entry.has_guard = _origin(each, versions), bool(each.card.thresholds)
        entry.state = pb.VERSION_STATE_STORED
        if each in served:
            entry.state = pb.VERSION_STATE_CURRENT if each == served[0] else pb.VERSION_STATE_SERVED
        elif each.bundled_digest and each.number > version.number:
            entry.state = pb.VERSION_STATE_WAITING
    return info


def _origin(version: Version, all_versions: list[Version]) -> str:
    """Versions that iqduel 0.1.0 wrote state none, so their cards must tell."""
    if version.stated_origin or version.bundled_digest:
        return version.stated_origin or "bundled"
    uncalibrated = replace(version.card, thresholds={})
    earlier = (v for v in all_versions if v.number < version.number and not v.damage)
    if version.card.thresholds and any(
        replace(other.card, thresholds={}) == uncalibrated for other in earlier
    ):
        return "calibrated"
    adopted = version.card.recipe.get("adopted")
    return f"adopted from {adopted}" if adopted else "trained"
