"""A modem from the textbook, in the time domain. It shares no code with iqduel."""

import numpy as np
import scipy

SPAN = 16


def pulse(symbol_samples, roll_off, delay=0.0):
    t = (np.arange(-SPAN * symbol_samples, SPAN * symbol_samples + 1) - delay) / symbol_samples
    t = t + 1e-7
    top = np.sin(np.pi * t * (1 - roll_off)) + 4 * roll_off * t * np.cos(np.pi * t * (1 + roll_off))
    return top / (np.pi * t * (1 - (4 * roll_off * t) ** 2))


class Modem:
    """Random symbols as root-raised-cosine pulses, and the receiver that knows all about them."""

    def __init__(self, name, length, symbol_samples=8, roll_off=0.35, seed=0):
        rng, self._step = np.random.default_rng(seed), symbol_samples
        count, self._side = length // symbol_samples, {"QAM16": 4, "QAM64": 8}.get(name)
        if self._side:
            levels = 2 * rng.integers(self._side, size=(count, 2)) + 1 - self._side
            self.symbols = levels @ [1, 1j]
        else:
            self._order = {"BPSK": 2, "QPSK": 4, "8PSK": 8}[name]
            self.symbols = np.exp(2j * np.pi * rng.integers(self._order, size=count) / self._order)
        self._pulse = pulse(symbol_samples, roll_off, rng.random())
        self._phase = np.exp(2j * np.pi * rng.random())
        impulses = np.zeros(length, complex)
        impulses[: count * symbol_samples : symbol_samples] = self.symbols
        shaped = scipy.signal.oaconvolve(impulses, self._pulse, "same")
        self.samples = (shaped * self._phase).astype(np.complex64)

    def loss_db(self, sent):
        return self._needed_db(sent.ravel()) - self._needed_db(self.samples)

    def outside_db(self, sent, symbol_rates=0.75):
        hz, density = scipy.signal.welch(
            sent.ravel(), self._step, nperseg=128 * self._step, return_onesided=False, detrend=False
        )
        return 10 * np.log10(density[np.abs(hz) > symbol_rates].sum() / density.sum())

    def _needed_db(self, sent):
        sent = sent / np.sqrt(np.mean(np.abs(sent.astype(complex)) ** 2))
        heard = scipy.signal.oaconvolve(sent / self._phase, self._pulse[::-1], "same")[
            :: self._step
        ]
        heard, sure = heard[: len(self.symbols)][SPAN:-SPAN], self.symbols[SPAN:-SPAN]
        if self._side:
            gain = np.vdot(sure, heard).real / np.vdot(sure, sure).real
            level, error = (np.r_[x.real, x.imag] for x in (sure, heard - gain * sure))
            inner = self._side - 1
            distances = np.r_[gain - error[level < inner], gain + error[level > -inner]]
            bits = 2 * np.log2(self._side)
        else:
            sides = [1] if self._order == 2 else [1, -1]
            turned, half = heard / sure, np.pi / self._order
            distances = np.concatenate(
                [turned.real * np.sin(half) + side * turned.imag * np.cos(half) for side in sides]
            )
            bits = np.log2(self._order)

        def excess(snr_db):
            errors = scipy.special.erfc(distances * 10 ** (snr_db / 20)).sum() / 2
            return errors / bits / len(sure) - 1e-3

        return np.inf if excess(40) > 0 else scipy.optimize.brentq(excess, -60, 40)


def peak_ratio_db(samples):
    power = np.abs(samples.astype(complex)) ** 2
    return 10 * np.log10(power.max() / power.mean())
