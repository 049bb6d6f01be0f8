"""The receivers that models and guards are trained behind, and evaluated behind."""

from dataclasses import replace
from typing import Any

from iqduel.signals.channel import Channel

PERFECT = Channel(max_carrier_offset_hz=0, max_timing_offset_samples=0, max_echo_gain=0, snr_db=200)
"""It changes only the carrier's phase."""

FAULTS: dict[str, dict[str, Any]] = {
    "echo": {"max_echo_gain": 0.3},
    "phase noise": {"max_phase_noise_rad": 0.3},
    "clock error": {"max_clock_error_ppm": 100},
    "filter": {"min_passband": 0.7},
    "spur": {"max_spur_db": -8},
    "DC": {"max_dc_db": -10},
    "gain steps": {"max_gain_step_db": 7},
    "I/Q imbalance": {"max_gain_imbalance_db": 1.5, "max_phase_imbalance_deg": 8},
    "coarse ADC": {"max_adc_step": 0.3},
    "clipping": {"min_full_scale_db": 2},
}
"""What a cheap radio may do to a frame, as fields of `Channel`."""


def cheap_receiver(max_offset_hz: float = 0, fault_share: float = 0.2) -> Channel:
    """Off tune and drifting, with any mix of the `FAULTS`. It adds no noise."""
    return replace(
        PERFECT,
        max_carrier_offset_hz=max_offset_hz,
        max_drift_hz=max_offset_hz / 50,
        fault_share=fault_share,
        **{field: value for fault in FAULTS.values() for field, value in fault.items()},
    )
