# Generated from the protos by protos/generate.py. Do not edit.
"""The services' options, each with its type and help. None is the same as leaving one out."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from iqduel.signals.channel import Band, Channel


class ScreenOptions(TypedDict, total=False):
    policy: Annotated[str | None, 'learned (the default) or paper.']
    false_alarm: Annotated[float | None, 'The share of clean frames that may be flagged. 0.05 by default.']
    norm: Annotated[str | None, "For the paper policy's reconstruction error: l1, l2 or linf (the default)."]
    all_scores: Annotated[bool | None, 'Also give reconstruction_error, kl and trust for frames that are not flagged. This is slower.']


class AttackOptions(TypedDict, total=False):
    attack: Annotated[str | None, 'awfgs-mifgsm (the default), auto (the strongest, and the default against a guard), fgsm, i-fgsm (or bim), mi-fgsm, pgd, cw, deepfool or noise.']
    psr_db: Annotated[float | None, 'The budget as perturbation over frame power; -10 by default. Give at most one of the three budgets.']
    pnr_db: Annotated[float | None, 'The budget as perturbation over noise power.']
    epsilon: Annotated[float | None, "The budget as a radius in the norm, at the caller's scale."]
    snr_db: Annotated[float | None, "The SNR that pnr_db refers to, in place of each frame's own."]
    noise_free: Annotated[bool | None, "For pnr_db: these are a transmitter's frames, which do not hold the noise yet."]
    norm: Annotated[str | None, 'linf or l2.']
    seed: Annotated[int | None, "With a frame's id, this decides all of its random draws."]
    target: Annotated[str | None, 'The class to reach. Unset means any wrong one.']
    ensemble: Annotated[Sequence[str] | None, 'More models to fool at once, with the same classes and frame length.']
    steps: Annotated[int | None, 'Gradient steps in each try.']
    step_size: Annotated[float | None, "One step, as a share of the budget's radius."]
    momentum: Annotated[float | None, 'How much of the past gradients each step keeps, from 0 to 1.']
    restarts: Annotated[int | None, 'Tries in all. Frames that fail are tried again from a random start.']
    neighbours: Annotated[int | None, 'AWFGS: N, the points over which features are averaged.']
    neighbourhood: Annotated[float | None, "AWFGS: beta, the neighbourhood's radius in budget radii."]
    feature_loss: Annotated[str | None, 'AWFGS: what is done to the mean features: importance, distance or norm.']
    p_norm: Annotated[float | None, 'AWFGS: p, the norm of that loss.']
    whitening_taps: Annotated[int | None, "AWFGS: the whitening filter's length. 0 turns whitening off."]
    whitening_step: Annotated[float | None, "AWFGS: the whitening filter's adaptation step for each sample."]
    confidence: Annotated[float | None, 'C&W and PGD: how far past the boundary to go, in logits. Without it, PGD takes all its steps.']
    search_steps: Annotated[int | None, 'C&W: rounds of the search for its constant.']
    overshoot: Annotated[float | None, 'DeepFool: how far past the boundary each step goes, as a share of the step.']
    candidates: Annotated[int | None, "DeepFool: how many of the likeliest classes to consider, the frame's own included."]
    over_the_air: Annotated[bool | None, 'Make the perturbation survive a channel, spare the intended receiver and join into a stream.']
    channel: Annotated[Channel | None, 'Over the air: the channels to survive.']
    channel_draws: Annotated[int | None, 'Over the air: channels drawn in each step. AWFGS draws one for each neighbour.']
    link_protection_db: Annotated[float | None, "Over the air: how far the perturbation is held down where the sender's own receiver hears it."]
    band_hz: Annotated[Band | float | None, "Confine the perturbation to this band. Over the air, it replaces the signal's own channel."]
    peak_limit: Annotated[float | None, "The largest I or Q that a returned sample may have, at the caller's scale."]
    against_guard: Annotated[bool | None, "Attack the model's guard too: success is being accepted with a wrong class."]
    false_alarm: Annotated[float | None, 'The false-alarm rate at which that guard runs.']
    policy: Annotated[str | None, 'The policy that that guard runs; by default, its default.']
    label: Annotated[str | None, 'The true class of every frame, in place of any label that it has.']
    max_link_loss_db: Annotated[float | None, "Over the air, or with a generator: the most extra power that the sender's own link may need. 1.5 by default, and inf lifts the limit."]
    max_peak_growth_db: Annotated[float | None, 'Over the air: how far the ratio of peak to mean power may grow. 1 by default, and inf lifts it.']
    whole_band: Annotated[bool | None, "Over the air: let the perturbation leave the signal's own channel."]


class ChannelOptions(TypedDict, total=False):
    max_phase_rad: Annotated[float | None, "The channel's carrier phase, either way."]
    max_carrier_offset_hz: Annotated[float | None, "The channel's carrier offset, either way."]
    max_timing_offset_samples: Annotated[float | None, "Offset of the listener's window, either way."]
    max_echo_gain: Annotated[float | None, 'Amplitude of a second path, against the first.']
    snr_db: Annotated[float | None, 'The SNR at the listener, before its filter.']
    filter_hz: Annotated[Band | float | None, "What the listener's channel filter passes."]
    max_fading: Annotated[float | None, "The strength of two fading echoes; 1 is RadioML's channel."]
    max_drift_hz: Annotated[float | None, 'How far the carrier moves during a frame, either way.']
    max_phase_noise_rad: Annotated[float | None, "How far the carrier's phase wanders during a frame, as an RMS."]
    max_clock_error_ppm: Annotated[float | None, "The error of the listener's sample clock, either way."]
    min_passband: Annotated[float | None, "The least share of the band that the listener's anti-alias filter passes."]
    max_spur_db: Annotated[float | None, "The power of a tone anywhere in the band, against the frame's."]
    max_dc_db: Annotated[float | None, "The power of a DC offset, against the frame's."]
    max_gain_step_db: Annotated[float | None, "The size of steps in the listener's gain."]
    max_gain_imbalance_db: Annotated[float | None, 'The gain of Q against I, either way.']
    max_phase_imbalance_deg: Annotated[float | None, 'How far Q is from a right angle to I, either way.']
    max_adc_step: Annotated[float | None, "The ADC's step, as a share of the frame's RMS."]
    min_full_scale_db: Annotated[float | None, "Where I and Q clip, against the frame's RMS."]
    fault_share: Annotated[float | None, 'The chance that a frame meets each fault that is set; 1 by default.']
