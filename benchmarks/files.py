"""How fast each format is read, beside np.fromfile, and how much memory the largest files take."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import scipy
import soundfile

import iqduel
from common import SEED, environment, frames_per_s, parser, table
from iqduel.frames import Array, to_iq
from iqduel.signals.baseband import white_noise

LENGTH, SAMPLES = 128, 1 << 26


def save_v73(path: Path, samples: Array, copies: int = 1) -> None:
    """With a frame in each column, and labels that count from 1."""
    with h5py.File(path, "w", userblock_size=512) as file:
        pairs = samples.view([("real", "<f4"), ("imag", "<f4")])
        stored = file.create_dataset("X", (copies * len(pairs), LENGTH), pairs.dtype)
        for start in range(0, len(stored), len(pairs)):
            stored[start : start + len(pairs)] = pairs
        file["Y"] = 1.0 + np.arange(len(stored))[None] % 3
    with path.open("r+b") as header:
        header.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path: Path, samples: Array) -> None:
    with h5py.File(path, "w") as file:
        file["X"] = to_iq(samples)


def own(path: Path, samples: Array) -> None:
    iqduel.write(path, iqduel.Frames(samples, sample_rate_hz=1e6))


def unchecked_sigmf(path: Path, samples: Array) -> None:
    samples.tofile(path)
    path.with_suffix(".sigmf-meta").write_text('{"global": {"core:datatype": "cf32_le"}}')


def sound(subtype: str, format: str, path: Path, samples: Array) -> None:
    soundfile.write(path, to_iq(samples).reshape(-1, 2), 96_000, subtype, format=format)


def as_floats(path: Path) -> Array:
    return np.fromfile(path, np.complex64)


def as_integers(kind: str, path: Path) -> Array:
    return np.fromfile(path, kind).astype(np.float32) * np.float32(0.001)


def as_24_bits(path: Path) -> Array:
    stored = np.fromfile(path, np.uint8)
    wide = np.zeros((len(stored) // 3, 4), np.uint8)
    wide[:, 1:] = stored[: 3 * len(wide)].reshape(-1, 3)
    return wide.view("<i4").astype(np.float32) * np.float32(2**-31)


def as_rows(path: Path, *, is_transposed: bool) -> Array:
    if is_transposed:  # MATLAB keeps all of I, and then all of Q, column by column.
        rows = np.fromfile(path, np.float32, 2 * SAMPLES).reshape(2, LENGTH, -1).T
    else:
        rows = np.fromfile(path, np.float32, 2 * SAMPLES).reshape(-1, 2, LENGTH).swapaxes(1, 2)
    samples = np.empty(rows.shape[:2], np.complex64)
    samples.real, samples.imag = rows[..., 0], rows[..., 1]
    return samples


FORMATS: dict[str, tuple[Callable[[Path, Array], object], Callable[[Path], Array] | None]] = {
    "x.cf32": (own, as_floats),
    "x.cs16": (own, partial(as_integers, "<i2")),
    "x.cu8": (own, partial(as_integers, "u1")),
    "x.sigmf-data": (unchecked_sigmf, as_floats),
    "16-bit.wav": (partial(sound, "PCM_16", "WAV"), partial(as_integers, "<i2")),
    "24-bit-rf64.wav": (partial(sound, "PCM_24", "RF64"), as_24_bits),
    "x.npy": (own, as_floats),
    "x.h5": (save_hdf5, as_floats),
    "v7.3.mat": (save_v73, as_floats),
    "v7.mat": (
        lambda path, x: scipy.io.savemat(path, {"X": x}),
        partial(as_rows, is_transposed=True),
    ),
    "x.pkl": (
        lambda path, x: path.write_bytes(pickle.dumps({("A", 0): to_iq(x).swapaxes(1, 2).copy()})),
        partial(as_rows, is_transposed=False),
    ),
    "x.npz": (own, None),
    "x.sigmf": (own, None),
    "x.flac": (partial(sound, "PCM_16", "FLAC"), None),
    "x.csv": (lambda path, x: np.savetxt(path, to_iq(x).reshape(-1, 2), "%.6f", ","), None),
}
"""How to write each, and how np.fromfile would read it, unless it has a checksum or is text."""


def speed_row(folder: Path, name: str, samples: Array) -> list[object]:
    (save, plain), path, rates = FORMATS[name], folder / name, []
    samples = samples[: len(samples) // 128] if path.suffix in (".csv", ".flac") else samples
    for some in (samples[: len(samples) // 10], samples):
        for old in folder.iterdir():
            old.unlink()
        save(path, some)
        rates.append(frames_per_s(some.size, partial(iqduel.read, path, LENGTH), 0.4))
    share = f"{rates[1] / frames_per_s(SAMPLES, partial(plain, path), 0.4):.2f}" if plain else ""
    megasamples = float(f"{rates[1] / 1e6:.3g}")
    return [f"`{name}`", f"{megasamples:,g}", share, f"{10 * rates[0] / rates[1]:.1f}"]


def peak_megabytes(duel: iqduel.Duel, *arguments: object) -> str:
    command = [sys.executable, "-m", "iqduel", "classify", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment(duel)) as process:
        status, usage = os.wait4(process.pid, 0)[1:]
    return "failed" if status else f"{usage.ru_maxrss / 1024:.0f}"


def memory_table(duel: iqduel.Duel, folder: Path, samples: Array) -> str:
    with soundfile.SoundFile(
        long := folder / "x.wav", "w", 2_400_000, 2, "PCM_16", format="RF64"
    ) as file:
        while file.frames < 1.25e9:
            file.write(np.rint(to_iq(samples).reshape(-1, 2) * 32768).astype(np.int16))
    rows = [
        ["5 GB of RF64, for its bursts", peak_megabytes(duel, long)],
        ["- as 10 million frames", peak_megabytes(duel, long, "--frames", "--model=fixed-cnn")],
    ]
    long.unlink()
    save_v73(large := folder / "x.mat", samples, round(2e9 / samples.nbytes))
    names = "--class-names=BPSK,QPSK,8PSK"
    rows.append(["2 GB of MATLAB v7.3", peak_megabytes(duel, large, "--model=fixed-cnn", names)])
    return table(["`iqduel classify` on", "MB"], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("part", choices=["speed", "memory"])
    given, rng = options.parse_args(), np.random.default_rng(SEED)
    with tempfile.TemporaryDirectory() as name:
        if given.part == "memory":  # A child's peak starts at its parent's, so this stays small.
            with iqduel.local(given.store) as duel:
                print(memory_table(duel, Path(name), white_noise(rng, (8192, LENGTH)) / 10))
            return
        samples = white_noise(rng, (SAMPLES // LENGTH, LENGTH)) / 10
        rows = [speed_row(Path(name), each, samples) for each in FORMATS]
    print(table(["File", "MS/s", "Share of `np.fromfile`", "Time for ten times the input"], rows))


if __name__ == "__main__":
    main()
