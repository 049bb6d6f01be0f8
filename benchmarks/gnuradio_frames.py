"""Clean frames from GNU Radio's modulators and channel blocks, behind one fault at a time.

It shares no code with iqduel. Run it with GNU Radio's Python: `gnuradio_frames.py OUTPUT.npz`.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from gnuradio import analog, blocks, channels, digital, filter, gr
from numpy.typing import NDArray

Array = NDArray[Any]
SNR_DB = 15
FRAMES = 200
RNG = np.random.default_rng(2025)
PAPER_HOPS_HZ = np.arange(-14_000, 14_001, 4_000)
OTHER_HOPS_HZ = np.array([-13_100, -8_700, -3_300, 900, 4_600, 7_900, 12_400])


def through(samples: Array, *chain: Any) -> Array:
    sources = {
        "c": blocks.vector_source_c,
        "f": blocks.vector_source_f,
        "u": blocks.vector_source_b,
    }
    graph, sink = gr.top_block(), blocks.vector_sink_c()
    graph.connect(sources[samples.dtype.kind](samples.tolist()), *chain, sink)
    graph.run()
    return np.array(sink.data())


def linear(points: Array, symbol_samples: int, length: int) -> Array:
    taps = filter.firdes.root_raised_cosine(1, symbol_samples, 1, 0.35, 11 * symbol_samples)
    symbols = RNG.integers(len(points), size=length // symbol_samples + 1, dtype=np.uint8)
    mapper = digital.chunks_to_symbols_bc(points.astype(complex).tolist())
    return through(symbols, mapper, filter.interp_fir_filter_ccf(symbol_samples, taps))


def audio(length: int, rate: float, top_hz: float) -> Array:
    """The upper sideband of noise, at unit power."""
    taps = filter.firdes.complex_band_pass(1, rate, 300, top_hz, 200)
    sideband = through(RNG.normal(size=length), filter.fir_filter_fcc(1, taps))
    return np.asarray(sideband / sideband.std())


def fm(frequency_hz: Array, rate: float) -> Array:
    return through(frequency_hz.astype(float), analog.frequency_modulator_fc(2 * np.pi / rate))


def fixed(n: int) -> dict[str, Array]:
    bits = RNG.integers(2, size=n // 8 + 1, dtype=np.uint8)
    side = np.arange(-7.0, 8, 2)
    constellations = {
        "BPSK": digital.constellation_bpsk().points(),
        "QPSK": digital.constellation_qpsk().points(),
        "8PSK": digital.constellation_8psk().points(),
        "QAM16": digital.constellation_16qam().points(),
        "QAM64": (side[:, None] + 1j * side).ravel(),
        "PAM4": side[2:6],
    }
    return {name: linear(np.array(points), 8, n) for name, points in constellations.items()} | {
        "GFSK": through(bits, digital.gfsk_mod(8, sensitivity=0.1, bt=0.35, do_unpack=False)),
        "CPFSK": through(bits, analog.cpfsk_bc(0.5, 1, 8)),
        "WBFM": fm(10_000 * audio(n, 200e3, 3_000).real, 200e3),
        "AM-DSB": 1 + 0.3 * audio(n, 200e3, 5_000).real + 0j,
        "AM-SSB": audio(n, 200e3, 5_000),
    }


def hop_baseband(n: int) -> dict[str, Array]:
    return {
        "QPSK": linear(np.array(digital.constellation_qpsk().points()), 25, n),
        "MFSK": fm(RNG.choice([-1200, -400, 400, 1200], n // 50 + 1).repeat(50), 40e3),
        "AM": 1 + 0.35 * audio(n, 40e3, 1_500).real + 0j,
        "SSB": audio(n, 40e3, 1_500),
    }


def gain_steps(x: Array, frame_length: int) -> Array:
    """About one in each frame."""
    steps = np.cumsum(RNG.random(len(x)) < 1 / frame_length)
    return np.asarray(x * 10 ** (6 / 20 * (steps % 2)))


def rounded(x: Array, step: float) -> Array:
    return np.asarray(np.round(x / step) * step)


FAULTS: dict[str, Callable[[Array, int], Array]] = {
    "none": lambda x, _: x,
    "spur at -10 dB": lambda x, _: x + 0.1**0.5 * fm(np.full(len(x), 0.21), 1),
    "spur at -10 dB, near the centre": lambda x, _: x + 0.1**0.5 * fm(np.full(len(x), -0.04), 1),
    "DC at -15 dB": lambda x, _: x + 10 ** (-15 / 20),
    "gain steps of 6 dB": gain_steps,
    "sharp filter, 80% of the band": lambda x, _: through(
        x, filter.fir_filter_ccf(1, filter.firdes.low_pass(1, 1, 0.4, 0.01))
    ),
    "imbalance of 1 dB and 5°": lambda x, _: through(x, channels.iqbal_gen(1, 5)),
    "ADC steps of RMS/6": lambda x, _: rounded(x, 1 / 6),
    "clipping 3 dB over the RMS": lambda x, _: (
        x.real.clip(-1.41, 1.41) + 1j * x.imag.clip(-1.41, 1.41)
    ),
    "clock 100 ppm off": lambda x, _: through(x, channels.channel_model(0, 0, 1.0001)),
    "compression (not in training)": lambda x, _: through(x, channels.distortion_3_gen(-0.05)),
    "impulses (not in training)": lambda x, _: x + 3 * (RNG.random(len(x)) < 1 / 500),
}


def received(sent: Array, offset: float, length: int, fault: str) -> Array:
    noise, seed = 10 ** (-SNR_DB / 20), int(RNG.integers(1, 1 << 30))
    sent = sent / np.sqrt(np.mean(np.abs(sent) ** 2))
    heard = through(sent, channels.channel_model(noise, offset, 1, [1], seed))
    heard = FAULTS[fault](heard, length)[1000:]
    # A stride that is no whole number of symbols or hops, so that every timing occurs.
    return np.stack([heard[i * (length + 7) :][:length] for i in range(FRAMES)]).astype(
        np.complex64
    )


def main() -> None:
    found: dict[str, Any] = {}
    for label, sent in fixed(FRAMES * 135 + 3000).items():
        for fault in FAULTS:
            found[f"fixed|{fault}|{label}"] = received(sent, 3_000 / 200e3, 128, fault)
    count = FRAMES * 2007 + 3000
    for label, sent in hop_baseband(count).items():
        plans = [(fault, fault, PAPER_HOPS_HZ, 250) for fault in FAULTS] + [
            (f"other hops, dwell {dwell}{unseen}", "none", OTHER_HOPS_HZ, dwell)
            for dwell, unseen in (
                (400, ""),
                (100, " (not in training)"),
                (1500, " (not in training)"),
            )
        ]
        for name, fault, hops_hz, dwell in plans:
            carrier = fm(RNG.choice(hops_hz, count // dwell + 1).repeat(dwell)[:count], 40e3)
            found[f"hop|{name}|{label}"] = received(sent[:count] * carrier, 1 / 40, 2000, fault)
    np.savez(sys.argv[1], **found)


if __name__ == "__main__":
    main()
