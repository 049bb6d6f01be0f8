"""Holds perturbations that will be sent to what the sender's own link and amplifier can bear."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from iqduel.frames import Array, from_iq, power, to_iq
from iqduel.link.analysis import Link
from iqduel.link.receiver import BER
from iqduel_services.attacks.attack import Attack
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.shaping import at_radius, design_shaping, settled
from iqduel_services.steps import Stepwise

_LOSS_MARGIN = 0.96
"""Frames differ in power and share one noise level, so their stream loses a little more."""
_BEYOND_NOISE = 1.15
"""An attack starts with this much more room than shaped noise would have."""
_PEAK_SHARE, _MEAN_SHARE = 0.9, 0.08
"""Of the growth that the ratio is allowed: for a higher peak, and for a lower mean."""
_MAX_CLIPPED = 2e-5
"""Of the frame's power. Clipping splatters, so more than this is scaled down instead."""
_HALVINGS = 9


def solve_within_limits(attack: Attack, problem: Problem) -> Stepwise[Array]:
    """`attack.solve` at about what the link can bear, scaled down where it still costs more."""
    assert problem.link
    link, shaping, rng = problem.link, design_shaping(attack, problem), np.random.default_rng(0)
    draws = np.broadcast_to(rng.standard_normal(problem.iq.shape[1:], np.float32), problem.iq.shape)
    share = _affordable_share(link, from_iq(at_radius(problem, draws, shaping)), attack)
    radius = problem.radius * np.clip(_BEYOND_NOISE * share, 1e-3, 1)[:, None, None]
    found = yield from attack.solve(replace(problem, radius=radius))
    delta = from_iq(settled(problem, found, shaping, limits_peak=bool(attack.peak_limit)))
    delta = _under_ceiling(link.receiver.clean, delta, attack)
    return to_iq(delta * _affordable_share(link, delta, attack)[:, None])


def _affordable_share(link: Link, delta: Array, attack: Attack) -> Array:
    def fits(rows: Array, delta: Array) -> Array:
        harm = link.receiver.only(rows).harm(delta)
        return harm.error_rate(_LOSS_MARGIN * attack.max_link_loss_db) <= BER

    if attack.max_link_loss_db == np.inf:
        return np.ones(len(delta), np.float32)
    return _largest_share(delta, fits)


def _under_ceiling(clean: Array, delta: Array, attack: Attack) -> Array:
    """The peak and the mean are each held in every frame, so their ratio holds for a stream."""
    growth = 10 ** (min(_PEAK_SHARE * attack.max_peak_growth_db, 200) / 20)
    ceiling = growth * np.abs(clean).max(axis=1, keepdims=True)

    def excess(rows: Array, delta: Array) -> Array:
        sent = clean[rows] + delta
        return sent * (1 - ceiling[rows] / np.maximum(np.abs(sent), ceiling[rows]))

    def fits(rows: Array, delta: Array) -> Array:
        is_as_loud = (
            10 * np.log10(power(clean[rows] + delta)) >= -_MEAN_SHARE * attack.max_peak_growth_db
        )
        return is_as_loud & (power(excess(rows, delta)) <= _MAX_CLIPPED)

    delta = delta * _largest_share(delta, fits)[:, None]
    return delta - excess(np.arange(len(delta)), delta)


def _largest_share(delta: Array, fits: Callable[[Array, Array], Array]) -> Array:
    """`[n]`: how much of each perturbation fits, up to all of it."""
    share = np.ones(len(delta), np.float32)
    if (rows := np.flatnonzero(~fits(np.arange(len(delta)), delta))).size:
        share[rows] = 0
        for step in np.float32(0.5) ** np.arange(1, _HALVINGS, dtype=np.float32):
            share[rows] += step * fits(rows, delta[rows] * (share[rows, None] + step))
    return share
