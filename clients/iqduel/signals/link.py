"""The hop link's intended receiver, which measures what a perturbation costs its own side."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import fft, special

from iqduel.frames import Array, Frames, power, to_iq
from iqduel.signals import hop
from iqduel.signals.baseband import pulse_train, root_raised_cosine, white_noise

_SAMPLES_PER_BIT = hop.QPSK_SYMBOL_SAMPLES / 2


def textbook_ber(eb_n0_db: float) -> float:
    """Bit error rate of coherent Gray-coded QPSK in white noise."""
    return float(special.erfc(10 ** (eb_n0_db / 20)) / 2)


@dataclass(frozen=True, eq=False)
class QpskLink:
    """One noise-free QPSK hop stream in frames, and a matched receiver that knows its carrier.

    Each method takes `sent`: `frames.samples`, perturbed or not. Eb counts all of the power
    sent, so power spent on a perturbation is lost to the link.
    """

    frames: Frames
    bits: Array
    carrier: Array

    @classmethod
    def simulate(cls, count: int, seed: int = 0) -> "QpskLink":
        rng = np.random.default_rng(seed)
        length, symbols = count * hop.FRAME_LENGTH, hop.FRAME_LENGTH // hop.QPSK_SYMBOL_SAMPLES
        bits = rng.integers(2, size=(count, symbols, 2)).astype(bool)
        gray_coded = np.where(bits, -1, 1) @ np.array([1, 1j]) / np.sqrt(2)
        waveform = pulse_train(gray_coded.reshape(1, -1), length, hop.QPSK_ROLL_OFF, np.zeros(1))
        carrier = hop.Hopper().carrier(rng, 1, length).reshape(count, -1)
        samples = waveform.reshape(count, -1) * carrier
        return cls(Frames(samples, np.full(count, "QPSK"), None, hop.SAMPLE_RATE_HZ), bits, carrier)

    def demodulate(self, received: Array) -> Array:
        """Soft bits `[count, symbols, 2]`, negative for a one."""
        matched = root_raised_cosine(received.size, hop.QPSK_SYMBOL_SAMPLES, hop.QPSK_ROLL_OFF)
        filtered = fft.ifft(fft.fft((received * self.carrier.conj()).ravel()) * matched)
        return to_iq(filtered[:: hop.QPSK_SYMBOL_SAMPLES]).reshape(self.bits.shape)

    def counted_ber(self, sent: Array, eb_n0_db: float, seed: int = 0) -> float:
        """Adds noise, demodulates and counts the errors."""
        noise_power = power(sent).mean() * _SAMPLES_PER_BIT / 10 ** (eb_n0_db / 10)
        noise = white_noise(np.random.default_rng(seed), sent.shape) * np.sqrt(noise_power)
        return float(np.mean((self.demodulate(sent + noise) < 0) != self.bits))

    def required_eb_n0_db(self, sent: Array, ber: float = 1e-3) -> float:
        """The Eb/N0 that reaches `ber`, or infinity if even 40 dB does not.

        The receiver is linear, so each bit's chance of error follows exactly from its
        noise-free distance to the decision boundary.
        """
        distance = self.demodulate(sent) * np.where(self.bits, -1, 1)
        distance = distance / np.sqrt(power(sent).mean() / 2)

        def excess(eb_n0_db: float) -> float:
            return float(special.erfc(distance * 10 ** (eb_n0_db / 20)).mean() / 2 - ber)

        return np.inf if excess(40) > 0 else float(scipy.optimize.brentq(excess, -40, 40))

    def loss_db(self, sent: Array, ber: float = 1e-3) -> float:
        """How much more power `sent` needs than the clean frames to reach `ber`."""
        return self.required_eb_n0_db(sent, ber) - self.required_eb_n0_db(self.frames.samples, ber)
