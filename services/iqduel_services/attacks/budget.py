"""Turns a caller's budget into a radius, and holds the returned samples to it."""

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, peaks, power, to_iq
from iqduel_services.attacks.attack import Attack

_MAX_CLIPPED_SHARE = 1e-4  # Of a band-limited perturbation's power: clipping splatters.


def budget_psr_db(attack: Attack, samples: Array, snr_db: float | None) -> float:
    """One frame's budget as a PSR. An L∞ radius counts as the power it has at its corners."""
    if attack.psr_db is not None:
        return attack.psr_db
    if attack.epsilon is not None:
        energy = attack.epsilon**2 * (2 * len(samples) if attack.norm == "linf" else 1)
        psr_db = 10 * np.log10(energy / (power(samples) * len(samples)))
    else:
        snr_db = snr_db if attack.snr_db is None else attack.snr_db
        if snr_db is None and attack.over_the_air:
            snr_db = attack.channel.snr_db
        if snr_db is None or attack.pnr_db is None:
            raise InvalidInput("pnr_db needs an SNR: give snr_db, or frames that state theirs")
        holds_noise = not (attack.noise_free or attack.over_the_air)
        psr_db = attack.pnr_db - 10 * np.log10(
            holds_noise + 10 ** (np.clip(snr_db, -300, 300) / 10)
        )
    if not -100 <= psr_db <= 60:
        raise InvalidInput(f"the budget comes to PSR {psr_db:.0f} dB, outside -100 to 60 dB")
    return float(psr_db)


def unit_power_radius(psr_db: Array, frame_length: int, norm: str) -> Array:
    """The radius `[n, 1, 1]` of that PSR for frames of unit power."""
    scale = 0.5 if norm == "linf" else frame_length
    return np.sqrt(scale * 10 ** (psr_db / 10)).astype(np.float32)[:, None, None]


def add_within_budget(samples: Array, delta: Array, psr_db: Array, attack: Attack) -> Array:
    """`samples + delta` in complex64, with `delta` shrunk wherever the rounded sum is over.

    The budget is checked on what the caller will get, whatever the attack believed.
    """
    allowed = power(samples) * 10 ** (psr_db / 10)
    scale = np.sqrt(allowed / np.maximum(power(delta), allowed)) * (1 - 1e-5)
    result = samples.copy()
    rows = np.arange(len(samples))
    for shrink in (0, 1e-4, 1e-3, 0.01, *np.linspace(0.03, 0.99, 25)):
        clean, gain = samples[rows], (scale[rows, None] * (1 - shrink)).astype(np.float32)
        sent = wanted = (clean + delta[rows] * gain).astype(np.complex64, copy=False)
        if attack.peak_limit:
            peak = np.nextafter(np.float32(attack.peak_limit), np.float32(0))
            sent = from_iq(np.clip(to_iq(wanted), -peak, peak))
        change = sent - clean
        fits = power(change) <= allowed[rows] * (1 - 1e-6)
        if attack.epsilon is not None and attack.norm == "linf":
            fits &= peaks(change).astype(float) <= attack.epsilon
        if attack.band_hz:
            fits &= power(wanted - sent) <= _MAX_CLIPPED_SHARE * power(change)
        if fits.all() and len(rows) == len(samples):
            return np.asarray(sent)
        result[rows[fits]] = sent[fits]
        rows = rows[~fits]
        if not rows.size:
            break
    return result
