"""A GNU Radio flowgraph that sends SECONDS of hopping QPSK to standard output, as cf32."""

import math
import os
import sys

from gnuradio import analog, blocks, digital, gr

SAMPLE_RATE_HZ = 40_000
HOP_SAMPLES = 250
HOPS_HZ = (-6e3, 14e3, 2e3, -14e3, 10e3, -2e3, -10e3, 6e3)


def main(seconds: float) -> None:
    # GNU Radio logs to standard output, so the samples take its place and the log moves aside.
    samples = os.dup(1)
    os.dup2(2, 1)
    flowgraph, mixer = gr.top_block(), blocks.multiply_cc()
    flowgraph.connect(
        analog.random_uniform_source_b(0, 256, 1),
        digital.generic_mod(digital.constellation_qpsk().base(), samples_per_symbol=25),
        (mixer, 0),
    )
    flowgraph.connect(
        blocks.vector_source_f(HOPS_HZ, repeat=True),
        blocks.repeat(gr.sizeof_float, HOP_SAMPLES),
        analog.frequency_modulator_fc(2 * math.pi / SAMPLE_RATE_HZ),
        (mixer, 1),
    )
    flowgraph.connect(
        mixer,
        blocks.throttle(gr.sizeof_gr_complex, SAMPLE_RATE_HZ),
        blocks.head(gr.sizeof_gr_complex, round(seconds * SAMPLE_RATE_HZ)),
        blocks.file_descriptor_sink(gr.sizeof_gr_complex, samples),
    )
    flowgraph.run()


if __name__ == "__main__":
    main(float(sys.argv[1]))
