"""Captures of all 15 general classes from GNU Radio's modulators, with eSpeak's voice as audio.

It shares no code with iqduel. With GNU Radio's Python: `gnuradio_bursts.py OUTPUT.npz [SEED]`.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from gnuradio import analog, blocks, channels, digital, filter, gr
from gnuradio.fft import window

from gnuradio_frames import Array, through

BURSTS_A_CLASS = 40
RNG = np.random.default_rng(int(sys.argv[2]) if sys.argv[2:] else 2025)
AUDIO_RATE = 22_050
WORDS = "Calling all stations, this is a test of the evening net. We are running ninety watts. " * 6


def bits(low: int, high: int, order: int = 2) -> Array:
    return RNG.integers(order, size=RNG.integers(low, high), dtype=np.uint8)


def ook() -> tuple[Array, float]:
    data, chip = bits(40, 200), int(RNG.integers(6, 30))
    one = np.ones_like(data)
    code = [[data], [data, 1 - data], [one, data, 0 * one]][RNG.integers(3)]
    keyed = np.stack(code, 1).ravel().repeat(chip).astype(complex)
    smoothing = filter.fir_filter_ccf(1, np.hanning(RNG.integers(3, chip)).tolist())
    return through(keyed, smoothing), 2 / chip


def fsk2() -> tuple[Array, float]:
    index, samples = RNG.choice([0.5, 0.5, 1, 2, 4]), int(RNG.integers(12, 24))
    modulator = [
        analog.cpfsk_bc(index, 1, samples),
        digital.gfsk_mod(samples, np.pi * index / samples, RNG.uniform(0.3, 0.6), do_unpack=False),
    ][RNG.integers(2)]
    return through(bits(150, 800), modulator), (1 + index) / samples


def fsk4() -> tuple[Array, float]:
    index, samples = RNG.choice([0.33, 0.5, 1, 1.5]), int(RNG.integers(14, 24))
    shape = [analog.cpm.LREC, analog.cpm.LRC, analog.cpm.GAUSSIAN][RNG.integers(3)]
    span = 4 if shape == analog.cpm.GAUSSIAN else 1
    levels = (2 * bits(200, 800, 4).astype(np.int8) - 3).view(np.uint8)
    return through(levels, digital.cpmmod_bc(shape, index, samples, span, 0.6)), (
        1 + 3 * index
    ) / samples


def linear(points: Any) -> tuple[Array, float]:
    samples, roll_off = int(RNG.integers(3, 20)), RNG.uniform(0.2, 0.5)
    taps = filter.firdes.root_raised_cosine(1, samples, 1, roll_off, 11 * samples)
    mapper = digital.chunks_to_symbols_bc(np.array(points, complex).tolist())
    shaper = filter.interp_fir_filter_ccf(samples, taps)
    return through(bits(300, 1500, len(points)), mapper, shaper), (1 + roll_off) / samples


def ofdm() -> tuple[Array, float]:
    """GNU Radio's own packets: 64 carriers, with pilots and a preamble."""
    data = RNG.integers(256, size=96 * RNG.integers(2, 7), dtype=np.uint8)
    tagger = blocks.stream_to_tagged_stream(gr.sizeof_char, 1, 96, "packet_length")
    sender = digital.ofdm_tx(bps_payload=int(RNG.integers(1, 3)), scramble_bits=True)
    factor = int(RNG.integers(2, 8))
    return through(data, tagger, sender, filter.rational_resampler_ccc(factor, 1)), 0.83 / factor


def chirp() -> tuple[Array, float]:
    chips, samples = 2 ** int(RNG.integers(6, 10)), int(RNG.integers(3, 10))
    shifts = np.r_[np.zeros(4), RNG.random(8) * RNG.integers(2)]
    sweeps = (np.arange(chips * samples) / chips / samples + shifts[:, None]) % 1 - 0.5
    return through(sweeps.ravel(), analog.frequency_modulator_fc(2 * np.pi / samples)), 1 / samples


@cache
def voice(pitch: int) -> Array:
    command = ["espeak-ng", "--stdout", "-p", str(pitch), WORDS]
    wav = subprocess.run(command, capture_output=True, check=True).stdout
    return np.frombuffer(wav[44:], np.int16).astype(float)


def audio() -> Array:
    """The upper sideband of speech from 300 to 3,000 Hz, at unit peak."""
    speech, count = voice(int(RNG.choice([30, 50, 80]))), int(RNG.integers(8_000, 24_000))
    while (part := speech[RNG.integers(len(speech) - count) :][:count]).std() < speech.std():
        pass
    taps = filter.firdes.complex_band_pass(1, AUDIO_RATE, 300, 3_000, 200)
    sideband = through(part, filter.fir_filter_fcc(1, taps))
    return np.asarray(sideband / np.abs(sideband).max())


def am() -> tuple[Array, float]:
    return 1 + RNG.uniform(0.7, 1) * audio().real + 0j, 6_000 / AUDIO_RATE


def fm() -> tuple[Array, float]:
    deviation = RNG.choice([2_500, 5_000])
    sender = analog.nbfm_tx(AUDIO_RATE, 3 * AUDIO_RATE, max_dev=deviation)
    return through(audio().real, sender), 2 * (deviation + 3_000) / 3 / AUDIO_RATE


def noise() -> tuple[Array, float]:
    width = RNG.uniform(0.05, 0.4)
    taps = filter.firdes.low_pass(
        1, 1, width / 2, width * RNG.uniform(0.1, 0.5), window.WIN_HAMMING
    )
    white = RNG.normal(size=(int(RNG.integers(800, 4000) / width), 2)) @ [1, 1j]
    return through(white, filter.fir_filter_ccf(1, taps)), width


SIDE = np.arange(-7, 8, 2)
MODULATORS: dict[str, Callable[[], tuple[Array, float]]] = {
    "OOK": ook,
    "2FSK": fsk2,
    "4FSK": fsk4,
    "BPSK": partial(linear, digital.constellation_bpsk().points()),
    "QPSK": partial(linear, digital.constellation_qpsk().points()),
    "8PSK": partial(linear, digital.constellation_8psk().points()),
    "QAM16": partial(linear, digital.constellation_16qam().points()),
    "QAM64": partial(linear, (SIDE[:, None] + 1j * SIDE).ravel()),
    "OFDM": ofdm,
    "chirp": chirp,
    "AM": am,
    "FM": fm,
    "SSB": lambda: (audio(), 2_700 / AUDIO_RATE),
    "carrier": lambda: (np.ones(RNG.integers(4_000, 30_000), complex), 0.02),
    "noise": noise,
}
"""Each gives a burst, and the band in which its SNR is counted."""


def main() -> None:
    """Each capture is one burst between two stretches of noise. Its key is its label and SNR."""
    found: dict[str, Any] = {}
    for label, modulate in MODULATORS.items():
        for index in range(BURSTS_A_CLASS):
            (sent, width), snr_db = modulate(), RNG.uniform(10, 25)
            sent *= np.sqrt(10 ** (snr_db / 10) * width / np.mean(np.abs(sent) ** 2))
            offset = RNG.uniform(-1, 1) * (0.35 - width / 2)
            channel = channels.channel_model(1, offset, 1.00002, [1], int(RNG.integers(1, 1 << 30)))
            heard = through(np.pad(sent, 10_000), channel)
            found[f"{label}|{snr_db:.1f}|{index}"] = heard.astype(np.complex64)
    np.savez(sys.argv[1], **found)


if __name__ == "__main__":
    main()
