"""The two blocks. An `address` is `HOST:PORT`, and by default what `iqduel.connect` takes."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, Unpack

import numpy as np
import pmt

from iqduel.card import Card
from iqduel.errors import BadFrame, InvalidInput
from iqduel.frames import Array, Frames
from iqduel.gnuradio.pipelined import Pipelined
from iqduel.link.cost import CostTotal, LinkCost
from iqduel.results import Perturbed, Screened
from iqduel.rpc.duel import connect
from iqduel.v1.options import AttackOptions, ScreenOptions

Result = TypeVar("Result", Perturbed, Screened)
VERDICTS = "verdicts"
"""The name of `Screen`'s message port."""
_MAX_BLOCK_SAMPLES = 1 << 15


class Perturb(Pipelined):
    """Perturbs a stream with a generator or, far more slowly, by attacking a model over the air."""

    def __init__(
        self,
        generator: str = "",
        model: str = "",
        sample_rate_hz: float | None = None,
        address: str | None = None,
        **options: Unpack[AttackOptions],
    ) -> None:
        if bool(generator) == bool(model):
            raise InvalidInput("give a generator or a model, and not both")
        duel, self._model, self._rate = connect(perturbation=address), model, sample_rate_hz
        self._generation = duel.generation(generator, **options) if generator else None
        self._card = duel.listed_card(model, "perturbation") if model else None
        self._options: AttackOptions = {"over_the_air": True, **options}
        self._total = CostTotal()
        super().__init__("iqduel perturb", duel)

    @property
    def link_cost(self) -> LinkCost | None:
        """Of all that has gone through so far."""
        return self._generation.link_cost if self._generation else self._total.cost

    def through(self, pieces: Iterator[Array], origin: int) -> Iterator[Array]:
        if self._generation:
            return self._generation.stream(pieces, self._rate)

        def serve(blocks: Iterable[Frames]) -> Iterator[Perturbed]:
            return self.duel.perturb_stream(blocks, self._model, strict=False, **self._options)

        def samples(first: int, sent: Perturbed) -> Array:
            if bad := [row for row in sent.errors if sent.samples[row].any()]:
                raise BadFrame(first + bad[0], sent.errors[bad[0]])
            self._total.add(sent.link_cost, len(sent.frames) - len(sent.errors))
            return sent.samples

        assert self._card
        return _by_frame(pieces, self._card, self._rate, serve, samples)


class Screen(Pipelined):
    """Restores flagged frames, and turns rejected ones into zeros.

    Each frame's first sample gets the tags `verdict` and `label`. The port `verdicts` sends both,
    with `origin` and `sample_start`, as a dictionary whenever either changes.
    """

    def __init__(
        self,
        model: str,
        sample_rate_hz: float | None = None,
        address: str | None = None,
        **options: Unpack[ScreenOptions],
    ) -> None:
        duel, self._model, self._rate = connect(guard=address), model, sample_rate_hz
        self._card, self._options = duel.listed_card(model, "guard"), options
        self._findings: deque[dict[str, Any]] = deque()
        self._last = ("", "")
        self.verdict_counts: Counter[str] = Counter()
        super().__init__("iqduel screen", duel)
        self.message_port_register_out(pmt.intern(VERDICTS))

    def through(self, pieces: Iterator[Array], origin: int) -> Iterator[Array]:
        def serve(blocks: Iterable[Frames]) -> Iterator[Screened]:
            return self.duel.screen_stream(blocks, self._model, strict=False, **self._options)

        def samples(first: int, found: Screened) -> Array:
            rows = zip(
                found.verdicts.tolist(), found.labels.tolist(), found.origins.tolist(), strict=True
            )
            for row, (verdict, label, attack) in enumerate(rows, first):
                start = origin + row * self._card.frame_length
                self._findings.append(
                    {"sample_start": start, "verdict": verdict, "label": label, "origin": attack}
                )
            return found.samples

        return _by_frame(pieces, self._card, self._rate, serve, samples)

    def produced(self, first: int, count: int) -> None:
        while self._findings and self._findings[0]["sample_start"] < first + count:
            found = self._findings.popleft()
            self.verdict_counts[found["verdict"]] += 1
            for key in ("verdict", "label"):
                self.add_item_tag(0, found["sample_start"], pmt.intern(key), pmt.intern(found[key]))
            if self._last != (answer := (found["verdict"], found["label"])):
                self._last = answer
                self.message_port_pub(pmt.intern(VERDICTS), pmt.to_pmt(found))


def _by_frame(
    pieces: Iterator[Array],
    card: Card,
    sample_rate_hz: float | None,
    serve: Callable[[Iterable[Frames]], Iterator[Result]],
    samples_of: Callable[[int, Result], Array],
) -> Iterator[Array]:
    """Samples that are left over at the end pass through unchanged."""
    card.check_sample_rate(sample_rate_hz)
    length, held, first = card.frame_length, np.zeros(0, np.complex64), 0

    def blocks() -> Iterator[Frames]:
        nonlocal held
        for piece in pieces:
            held = np.concatenate([held, piece])
            while count := min(len(held), max(_MAX_BLOCK_SAMPLES, length)) // length * length:
                whole, held = held[:count], held[count:]
                yield Frames(whole.reshape(-1, length), sample_rate_hz=sample_rate_hz)

    for result in serve(blocks()):
        yield samples_of(first, result).ravel()
        first += len(result.frames)
    yield held
