"""Damages files at random, and reads them. For a long run: `python tests/fuzz.py SECONDS`."""

import gzip
import pickle
import random
import re
import resource
import signal
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import soundfile

import iqduel
from iqduel.files.facts import facts_of

LIBRARIES = (".mat", ".h5", ".flac")
"""These are parsed in C by other people's code, which damage can crash. They are not damaged."""
WORDS = [b"\xff" * 4, bytes(4), b"\n", b"9" * 30, *b'data -1 1e999 null [] {} "" , nan'.split()]


def save_v73(path, **variables):
    """As MATLAB does: axes reversed, text as numbers, structs as groups, cells as references."""

    def put(group, name, value):
        if isinstance(value, dict):
            (item := group.create_group(name)).attrs["MATLAB_class"] = np.bytes_("struct")
            for key, inner in value.items():
                put(item, key, inner)
            return item
        if isinstance(value, list):
            held = group.file.require_group("#refs#")
            references = [[put(held, str(len(held)), each).ref for each in value]]
            kind, value = "cell", np.array(references, h5py.ref_dtype)
        elif isinstance(value, str):
            kind, value = "char", np.array([[ord(letter)] for letter in value], np.uint16)
        else:
            kind, value = "double", np.atleast_2d(value).T + 0.0 * np.float64(1)
            if value.dtype.kind == "c":
                value = np.ascontiguousarray(value).view([("real", "<f8"), ("imag", "<f8")])
        (item := group.create_dataset(name, data=value)).attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def seed_files(folder):
    """One small file of each format, with frames of 32 samples."""
    samples = (np.random.default_rng(0).uniform(-0.6, 0.6, (4, 32, 2)) @ [1, 1j]).astype("c8")
    frames, pairs = (
        iqduel.Frames(samples, list("AABC"), [0, 2, 2, 4], 8e3),
        samples.reshape(-1, 1).view("f4"),
    )
    for suffix in ("sigmf-meta", "sigmf", "npz", "npy", "mat", "wav", "cf32", "cu8"):
        iqduel.write(folder / f"own.{suffix}", frames)
    soundfile.write(folder / "long.wav", pairs, 8000, "PCM_24", format="RF64")
    soundfile.write(folder / "x.flac", pairs, 8000)
    np.savetxt(folder / "x.csv", np.c_[np.arange(128) / 8e3, pairs], "%.6f", ";", header="time;I;Q")
    np.savetxt(folder / "x.txt", samples.ravel(), "%.3f")
    np.save(folder / "run.npy", pairs)
    np.savez(folder / "pairs.npz", X_test=samples, lbl=np.array([("A", 2)] * 4, object))
    scipy.io.savemat(folder / "columns.mat", {"set": {"X": samples.T, "Y": np.eye(4)}})
    save_v73(folder / "large.mat", X=samples.T, labels=list("AABC"))
    with h5py.File(folder / "x.h5", "w") as file:
        file["a/iq"] = samples.ravel()
    (folder / "x.pkl").write_bytes(pickled := pickle.dumps({("A", 2): samples}, 2))
    (folder / "x.pkl.gz").write_bytes(gzip.compress(pickled, mtime=0))
    with zipfile.ZipFile(folder / "x.sigmf.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for suffix in ("meta", "data"):
            archive.write(folder / f"own.sigmf-{suffix}", f"own.sigmf-{suffix}")
    (folder / "x.sigmf-collection").write_text('{"collection": {"core:streams": [["own", "0"]]}}')
    return sorted(folder.iterdir())


def check_damaged(seeds, seed, folder):
    """Whether the file was still read. Any error but one of ours is raised."""
    rng = random.Random(seed)
    original = rng.choice([path for path in seeds if path.suffix not in LIBRARIES])
    for path in seeds:
        if path.name.startswith("own.sigmf-"):
            text = re.sub(rb'"core:sha512": "\w+",?', b"", path.read_bytes())
            (folder / path.name).write_bytes(text if seed % 2 else path.read_bytes())
    is_pair = original.name.startswith("own.sigmf-")
    data = bytearray((folder / original.name if is_pair else original).read_bytes())
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(min(len(data), rng.choice([64, 300, 10**6])) + 1)
        token = re.compile(rb'"[^"]*"|[\w.]+').search(data, at)
        match rng.randrange(5):
            case 0:
                data[at : at + 1] = rng.randbytes(1)
            case 1:
                word = rng.choice(WORDS)
                data[at : at + len(word)] = word
            case 2 if token:
                data[slice(*token.span())] = rng.choice(WORDS)
            case 3:
                del data[at : at + rng.choice([1, 8, 10**6])]
            case _:
                data[at:at] = data[rng.randrange(at + 1) : at]
    (path := folder / original.name).write_bytes(data)
    with warnings.catch_warnings(action="ignore"):
        try:
            facts_of(iqduel.open_file(path).fitted(32))
            iqduel.read(path, 32)
        except iqduel.Error:
            return False
    return True


def main(seconds):
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    with tempfile.TemporaryDirectory() as seeds, tempfile.TemporaryDirectory() as folder:
        files, end, seed, failures = seed_files(Path(seeds)), time.monotonic() + seconds, 0, 0
        while time.monotonic() < end:
            signal.alarm(10)
            try:
                check_damaged(files, seed := seed + 1, Path(folder))
            except Exception as error:
                failures += 1
                print(f"seed {seed}: {error!r}"[:200], flush=True)
    sys.exit(f"{failures} of {seed} failed" if failures else print(f"{seed} files, and no failure"))


if __name__ == "__main__":
    main(float(sys.argv[1]))
