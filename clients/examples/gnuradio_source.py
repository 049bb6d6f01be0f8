"""A GNU Radio flowgraph that sends SECONDS of GMSK to standard output, as cf32 at 40 kS/s."""

import os
import sys

from gnuradio import analog, blocks, digital, gr

SAMPLE_RATE_HZ = 40_000


def main(seconds: float) -> None:
    # GNU Radio logs to standard output, so the samples take its place and the log moves aside.
    samples = os.dup(1)
    os.dup2(2, 1)
    flowgraph = gr.top_block()
    flowgraph.connect(
        analog.random_uniform_source_b(0, 256, 1),
        digital.gmsk_mod(samples_per_symbol=8),
        blocks.throttle(gr.sizeof_gr_complex, SAMPLE_RATE_HZ),
        blocks.head(gr.sizeof_gr_complex, round(seconds * SAMPLE_RATE_HZ)),
        blocks.file_descriptor_sink(gr.sizeof_gr_complex, samples),
    )
    flowgraph.run()


if __name__ == "__main__":
    main(float(sys.argv[1]))
