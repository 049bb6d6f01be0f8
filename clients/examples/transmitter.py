"""A transmitter that hides its modulation from a listener, and says what that costs its link.

With the services running: python transmitter.py sent.sigmf-meta
"""

import sys

import iqduel


def main(path: str) -> None:
    clean = iqduel.simulate("fixed", 400, snr_db=None, classes=["QPSK"], baseband=True, seed=1)
    with iqduel.connect() as duel:
        sent = duel.perturb(clean, generator="fixed-qpsk")
    iqduel.write(path, sent.frames)
    print(f"wrote {len(sent.frames)} QPSK frames to {path}")
    print(f"our own link needs {sent.link_loss_db:.1f} dB more power for BER 0.001")


if __name__ == "__main__":
    try:
        main(sys.argv[1] if len(sys.argv) > 1 else "sent.sigmf-meta")
    except iqduel.Error as error:
        sys.exit(str(error))
