"""Tells the by-products of a strong signal from weak signals that are on the air with it.

A `margin` is how far, in samples, two edges may be apart and still count as one.
"""

from iqduel.bursts.box import MUCH_STRONGER, SIDE_LOBE, SPLATTER, Box

_IMAGES = (-1, -3, 5)
"""The multiples of its frequency at which I/Q imbalance and clipping repeat a signal."""
_NEAR_THE_NOISE, _SKIRT = 8.0, 10.0


def is_spur_of(box: Box, strong: Box, margin: int) -> bool:
    """A side lobe, an image, splatter, or an oscillator that leaks while it starts and stops."""
    ratio, margin = strong.power / box.power, margin + strong.duration // 50
    is_keyed = not strong.is_steady
    is_beside = box.time_gap(strong) < 2 * margin and strong.band_gap(box) < 0
    if ratio > SPLATTER and is_beside and box.duration < 2 * strong.duration:
        return True
    if (
        is_keyed
        and ratio > _SKIRT
        and not box.outlasts(strong, margin)
        and _is_skirt(box, strong, margin)
    ):
        return True
    if ratio < MUCH_STRONGER or box.outlasts(strong, 2 * margin):
        return False
    images = (abs((box.centre - k * strong.centre + 0.5) % 1 - 0.5) for k in _IMAGES)
    is_image = min(images) < box.width / 2 or (ratio > SIDE_LOBE and is_keyed)
    is_faint = box.power < _NEAR_THE_NOISE * box.floor * box.width
    return (
        (is_image and box.coincides(strong, margin))
        or (ratio > SIDE_LOBE and strong.band_gap(box) < strong.width / 2)
        or (is_keyed and ratio > (SIDE_LOBE if is_faint else SPLATTER))
    )


def _is_skirt(box: Box, strong: Box, margin: int) -> bool:
    """Two transmitters seldom start and stop together, so this is distortion, or an attack."""
    reach = 1.5 * strong.width
    return abs(box.centre - strong.centre) < reach and (
        box.coincides(strong, margin // 2) or strong.power > 4 * _SKIRT * box.power
    )


def is_key_click_of(box: Box, strong: Box, margin: int) -> bool:
    return (
        box.duration < min(margin, strong.duration / 4)
        and strong.power > MUCH_STRONGER * box.power
        and any(
            -margin / 4 < edge - box.start < box.duration + margin / 4
            for edge in (strong.start, strong.end)
        )
    )
