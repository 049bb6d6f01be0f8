"""Digital transmitters of every usual kind. Each gives about `length` samples of one message."""

from collections.abc import Callable

import numpy as np
import scipy
from scipy import fft

from iqduel.frames import Array
from iqduel.signals import baseband
from iqduel.signals.baseband import Rng, log_uniform, phasor


def on_off(rng: Rng, length: int) -> Array:
    chip = log_uniform(rng, 3, 16)
    if rng.random() < 0.15:  # Replies from many transponders, one upon another.
        sizes = rng.choice([20, 60, 120, 240], length // int(60 * chip) + 1)
        spread, parts = rng.uniform(0, 0.08) / chip, []
        for size in sizes.tolist():
            chips = _manchester(rng, size) if size > 20 else _line_code(rng, size, (_sparse,))
            reply = _keyed(rng, np.r_[chips, np.zeros(rng.integers(4, 18))], chip, 0.3)
            turn = phasor(
                2 * np.pi * (rng.normal(0, spread) * np.arange(len(reply)) + rng.random())
            )
            parts.append(reply * turn * rng.uniform(0.3, 1))
        return np.concatenate(parts)
    codes: tuple[Code, ...] = (_plain, _manchester, _pulse_width) * 2 + (_sparse, _morse)
    count = max(int(length / chip), 16)
    if is_key_fob := rng.random() < 0.25:  # One short word, from the cheapest of oscillators.
        count, codes = int(rng.integers(30, 140)), (_pulse_width,) * 4 + codes[:3]
    chips = np.r_[1, _line_code(rng, count, codes), 1]
    wave = _keyed(rng, chips, chip, rng.choice([0.02, 0.1, 0.2, 0.35]))
    floor = rng.uniform(0.03, 0.8) * rng.random() ** 0.5 if rng.random() < 0.25 else 0
    if floor > 0.3 * is_key_fob:  # It is keyed between two levels.
        return (wave + floor * (1 - wave)).astype(np.complex64)
    pulse = np.cumsum(np.diff(wave > 0.1, prepend=False) & (wave > 0.1))
    radians = np.zeros(len(wave))
    if rng.random() < (
        0.6 if is_key_fob else 0.4
    ):  # The oscillator itself is keyed, and starts in any phase.
        radians += rng.uniform(0, 2 * np.pi, pulse[-1] + 1)[pulse]
    if rng.random() < (0.7 if is_key_fob else 0.3):  # It is pulled as it starts.
        settling = scipy.signal.lfilter(
            [1, -1], [1, -np.exp(-1 / (chip * rng.uniform(0.2, 3)))], wave
        )
        radians += np.cumsum(settling * wave) * rng.normal(0, 1.2) / chip
    return (wave + floor * (1 - wave)) * phasor(radians)


def frequency_shift(rng: Rng, length: int, order: int) -> Array:
    usual = (0.5, 0.5, 1.0) if order == 2 else (0.27, 0.33, 0.5, 1.0)
    index = rng.choice(usual) if rng.random() < 0.45 else log_uniform(rng, 0.3, 7 / order**0.5)
    index *= 4 if rng.random() < 0.04 else 1
    symbol = (1 + index * (order - 1)) * rng.uniform(3.5, 6)
    count = max(int(length / symbol), 12 * order)
    if order == 2:
        levels = 2 * _line_code(rng, count, (_plain,) * 6 + (_manchester, _pulse_width)) - 1
    else:
        levels = _with_preamble(rng, rng.choice(baseband.pam(order), count), [1 - order, order - 1])
    if rng.random() < (0.15 if order == 2 else 0.4) and index < 1.1:
        tones = _shaped(levels, symbol, rng.uniform(0.2, 0.6), rng.random() < 0.3).real
    elif rng.random() < 0.08:  # Each symbol's pulse of frequency rises from zero, and falls back.
        tones = _keyed(rng, levels, symbol, 0.001)
        tones *= 1 - np.cos(2 * np.pi * (np.arange(len(tones)) + 0.5) / symbol)
        index *= 0.6 + 0.4 / (1 + index)
    else:
        smoothing = rng.choice([0.01, 0.01, 0.13, 0.27, 0.27, 0.38, 0.44 if order == 2 else 0.2])
        tones = _keyed(rng, levels, symbol, smoothing)
    if rng.random() < 0.05 and index > 1:  # It switches between free-running oscillators.
        held = _keyed(rng, levels, symbol, 0.001).round()
        return phasor(
            2 * np.pi * (held * (index / 2 / symbol * np.arange(len(held)) + rng.random()) % 1)
        )
    return baseband.fm(tones[None] * index / 2 / symbol)[0]


def linear(rng: Rng, length: int, points: Array) -> Array:
    symbol = rng.uniform(3.5, 7)
    count = max(int(length / symbol), 40)
    symbols = _with_preamble(rng, rng.choice(points, count), [points[0], -points[0]])
    if len(points) == 2 and rng.random() < 0.1:
        symbols = 2.0 * _line_code(rng, count, (_manchester, _plain)) - 1
    variant = rng.random() if len(points) == 4 else 1
    if variant < 0.15:  # π/4-QPSK
        symbols = symbols * np.exp(0.25j * np.pi * np.arange(count))
    if rng.random() < 0.2:
        wave = _keyed(rng, symbols, symbol, rng.choice([0.02, 0.1, 0.2, 0.3]))
    else:
        wave = _shaped(
            symbols,
            symbol,
            rng.choice([0.35, rng.uniform(0.12, 0.6), rng.uniform(0.2, 1)]),
            rng.random() < 0.2,
        )
    if 0.15 < variant < 0.22:  # Offset QPSK
        wave = wave * np.exp(0.25j * np.pi)
        wave = wave.real + 1j * np.roll(wave.imag, round(symbol / 2))
    return wave


def ofdm(rng: Rng, length: int) -> Array:
    size = int(rng.choice([16, 32, 64, 64, 64, 64, 128, 128, 256]))
    half, oversampling = int(size * rng.uniform(0.28, 0.48)), int(rng.choice([3, 4]))
    prefix = int(size * rng.choice([1 / 4, 1 / 4, 1 / 4, 1 / 8])) * oversampling
    count = max(length // (size * oversampling + prefix), 3)
    carriers = np.arange(-half, half + 1)
    carriers = carriers[carriers != 0] if rng.random() < 0.7 else carriers
    points = (baseband.psk(2), baseband.qam(4), baseband.qam(4), baseband.qam(16))[rng.integers(4)]
    points = points / np.sqrt(np.mean(np.abs(points) ** 2))
    grid = np.zeros((count, size * oversampling), np.complex64)
    grid[:, carriers] = rng.choice(points, (count, len(carriers)))
    if rng.random() < 0.4:
        pilots = carriers[rng.integers(4) :: rng.integers(6, 15)]
        grid[:, pilots] = rng.choice([-1, 1], (count if rng.random() < 0.5 else 1, 1))
    symbols = fft.ifft(grid)
    return np.concatenate([symbols[:, -prefix:], symbols], axis=1).ravel()


def chirp(rng: Rng, length: int) -> Array:
    """LoRa's shifted sweeps, or a radar's repeated ones."""
    span, chips = rng.uniform(0.15, 0.3), round(log_uniform(rng, 24, 2048))
    length = max(length, int(min(chips, 600) / span))
    position = np.arange(length) * span / chips
    kind = rng.random()
    if kind < 0.45:
        shifts = rng.random(int(position[-1]) + 1)
        shifts[: rng.choice([0, 8])] = 0
        sweep = (position + shifts[position.astype(int)]) % 1
    else:
        sweep = position % 1 if kind < 0.85 else np.abs(position % 2 - 1)
    return baseband.fm((sweep[None] - 0.5) * span * rng.choice([-1, 1]))[0]


Code = Callable[[Rng, int], Array]


def _line_code(rng: Rng, count: int, codes: tuple[Code, ...]) -> Array:
    chips = codes[rng.integers(len(codes))](rng, count)[:count].astype(float)
    return _with_preamble(rng, chips, [1, 0])


def _plain(rng: Rng, count: int) -> Array:
    return rng.random(count) < rng.choice([0.5, 0.5, rng.uniform(0.25, 0.75)])


def _manchester(rng: Rng, count: int) -> Array:
    bits = _plain(rng, count // 2 + 1)
    return np.stack([bits, ~bits], axis=1).ravel().astype(float)


def _pulse_width(rng: Rng, count: int) -> Array:
    period = rng.integers(3, 5)
    return (
        np.arange(period) < np.where(_plain(rng, count // 3 + 1), 1, period - 1)[:, None]
    ).ravel()


def _sparse(rng: Rng, count: int) -> Array:
    """The data is in the gaps."""
    gaps = rng.choice(rng.integers(1, 9, 2), count)
    return np.resize([1, 0], 2 * count).repeat(np.stack([np.ones_like(gaps), gaps], 1).ravel())


def _morse(rng: Rng, count: int) -> Array:
    return np.resize([1, 0], count).repeat(rng.choice([1, 1, 3], count))


def _with_preamble(rng: Rng, symbols: Array, pair: list[float] | list[int]) -> Array:
    if rng.random() < 0.4:
        count = min(int(rng.choice([8, 16, 32, 64, 128])), len(symbols) // 3)
        symbols[:count] = np.resize(pair, count)
    return symbols


def _keyed(rng: Rng, levels: Array, symbol: float, smoothing: float) -> Array:
    """Each level held for a symbol, then smoothed by a Gaussian of that many symbols' deviation."""
    edges = np.arange(int(len(levels) * symbol) + 1) / symbol
    total = np.interp(edges, np.arange(len(levels) + 1), np.r_[0, np.cumsum(levels)])
    held = np.diff(total) * symbol  # A sample that holds an edge gets its share of each side.
    return scipy.ndimage.gaussian_filter1d(held, smoothing * symbol, mode="nearest")


def _shaped(levels: Array, symbol: float, roll_off: float, is_raised_cosine: bool) -> Array:
    padded = np.r_[np.zeros(3), levels, np.zeros(3)]
    size = fft.next_fast_len(round(len(padded) * symbol))
    wave = baseband.pulse_train(padded[None], size, roll_off, np.zeros(1))[0]
    if is_raised_cosine:
        wave = fft.ifft(
            fft.fft(wave) * baseband.root_raised_cosine(size, size / len(padded), roll_off)
        )
    return wave
