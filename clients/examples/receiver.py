"""A listener that hears the transmitter through a channel, and asks the guard before it trusts it.

With the services running: python receiver.py sent.sigmf-meta
"""

import sys

import numpy as np

import iqduel


def main(path: str) -> None:
    heard = iqduel.Channel(snr_db=15).apply(iqduel.read(path, frame_length=128))
    with iqduel.connect() as duel:
        unguarded = duel.classify(heard, model="fixed-cnn")
        screened = duel.screen(heard, model="fixed-cnn")
    print(f"accuracy without the guard: {np.mean(unguarded.labels == heard.labels):.0%}")
    print(f"flagged: {screened.flagged.mean():.0%}")
    print(f"accuracy with the guard: {np.mean(screened.labels == heard.labels):.0%}")


if __name__ == "__main__":
    try:
        main(sys.argv[1] if len(sys.argv) > 1 else "sent.sigmf-meta")
    except iqduel.Error as error:
        sys.exit(str(error))
