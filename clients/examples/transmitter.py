"""A transmitter that hides its modulation from a listener, and measures what that costs its link.

With the services running: python transmitter.py sent.sigmf-meta
"""

import sys

import iqduel


def main(path: str) -> None:
    link = iqduel.QpskLink.simulate(count=40, seed=1)
    with iqduel.connect() as duel:
        sent = duel.perturb(
            link.frames, model="hop-cldnn", psr_db=-7, over_the_air=True, band_hz=(-17e3, 17e3)
        )
    iqduel.write(path, sent.frames)
    print(f"wrote {len(sent.frames)} QPSK frames at PSR {sent.psr_db.max():.1f} dB to {path}")
    print(f"our own link needs {link.loss_db(sent.samples):.1f} dB more power for BER 0.001")


if __name__ == "__main__":
    try:
        main(sys.argv[1] if len(sys.argv) > 1 else "sent.sigmf-meta")
    except iqduel.Error as error:
        sys.exit(str(error))
