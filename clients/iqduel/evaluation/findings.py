"""What a report found and what to do about it, in plain sentences."""

from collections.abc import Iterator
from typing import Any

from iqduel.evaluation.breaking import MAX_PSR_DB

Results = dict[str, Any]
_FRAGILE_DB = -18.0
"""Hardening takes most classifiers past this."""
_POOR_ACCURACY = 0.5
_NOTABLE_DROP = 0.15


def decibels(found: dict[str, Any]) -> str:
    if found["median"] is None:
        return "n/a"
    return "0 dB or more" if found["median"] >= MAX_PSR_DB else f"{found['median']:.1f} dB"


def findings(results: Results) -> Iterator[str]:
    name, section = results["model"]["name"], results["breaking"]
    if (median := section["bare"]["median"]) is None:
        yield f"{name} gets too few of these frames right for an attack on it to mean anything."
        return
    share = f"1/{10 ** (-median / 10):,.0f} of" if median < -3 else "more than half of"
    yield (
        f"{name} is right on {section['right']['rate']:.0%} of the frames from 0 dB SNR up. "
        f"An attacker who has a copy turns half of those answers wrong with {share} the signal's "
        f"power. Noise of that power turns {section['broken_by_noise']['rate']:.0%} wrong."
    )
    classes = [each for each in section["by_class"] if each["median"] is not None]
    if len(classes) > 1:
        weakest, *_, strongest = sorted(classes, key=lambda each: each["median"])
        yield (
            f"{weakest['class']} breaks most easily, at {decibels(weakest)}, "
            f"and {strongest['class']} least, at {decibels(strongest)}."
        )
    if section.get("guarded", {}).get("median") is not None:
        gain = section["guarded"]["median"] - section["unguarded_same_frames"]["median"]
        yield (
            f"Behind its guard, an attacker who has a copy of both needs {abs(gain):.1f} dB "
            f"{'more' if gain >= 0 else 'less'} power to get a wrong answer accepted."
        )


def next_steps(results: Results) -> Iterator[tuple[str, str]]:
    """Each is a sentence, and a command or nothing."""
    model, section = results["model"], results["breaking"]
    name, median = model["name"], section["bare"]["median"]
    if section["right"]["rate"] < _POOR_ACCURACY:
        yield (
            "It is often wrong with no attack. Check its classes' order and its scaling first.",
            "",
        )
    if median is not None and median < _FRAGILE_DB and "hardened" not in model["recipe"]:
        command = f"iqduel harden {name} --as {name}-hard --data TRAIN"
        yield "Train a copy under attack, and compare the two with a second --model.", command
    if "guarded" not in section:
        yield "Give it a guard, which flags attacks.", f"iqduel train-guard {name} --data TRAIN"
    elif median is not None:
        yield (
            "Set the guard's thresholds for your own receiver.",
            f"iqduel calibrate {name} --data CLEAN",
        )
    if entries := results.get("receivers", {}).get("entries"):
        usual, worst = entries[0], min(entries, key=lambda entry: entry["accuracy"]["rate"])
        if (drop := usual["accuracy"]["rate"] - worst["accuracy"]["rate"]) > _NOTABLE_DROP:
            cost = f"costs it {100 * drop:.0f} points of accuracy"
            yield (
                f"With no attack, a receiver's {worst['fault']} {cost}. Train with that fault.",
                "",
            )


def verdicts(differences: list[dict[str, Any]]) -> Iterator[str]:
    for each in differences:
        names, size = (each["stronger"], each["weaker"]), f"{each['difference_db']:.1f} dB"
        interval = f"{each['low']:.1f} to {each['high']:.1f} dB, on {each['frames']} frames"
        if each["beyond_chance"]:
            lead = f"{names[0]} withstands {size} more than {names[1]}"
            yield f"{lead}, which is beyond chance ({interval})."
        else:
            yield f"{names[0]} and {names[1]} differ by {size}, which could be chance ({interval})."
