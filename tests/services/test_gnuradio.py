import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from demodulator import Modem
from support import ROOT

FLOWGRAPH = """
import json, sys
import numpy as np, pmt
from gnuradio import blocks, gr
import iqduel.gnuradio

block = getattr(iqduel.gnuradio, sys.argv[1])(**json.loads(sys.argv[2]))
marker = gr.tag_utils.python_to_tag((1000, pmt.intern("mine"), pmt.intern("yes"), pmt.PMT_F))
top, sink, messages = gr.top_block(), blocks.vector_sink_c(), blocks.message_debug()
top.connect(blocks.vector_source_c(np.load("in.npy").tolist(), tags=[marker]), block, sink)
if sys.argv[1] == "Screen":
    top.msg_connect(block, "verdicts", messages, "store")
top.run()
np.save("out.npy", np.array(sink.data(), np.complex64))
tags = [(tag.offset, str(tag.key), str(tag.value)) for tag in sink.tags()]
told = [pmt.to_python(messages.get_message(i)) for i in range(messages.num_messages())]
with open("facts.json", "w") as file:
    json.dump({"tags": tags, "messages": told, "error": str(block.error or "")}, file)
"""


@pytest.fixture
def python(stack, tmp_path):
    if not (folder := os.environ.get("IQDUEL_GNURADIO_ENV")):
        pytest.skip("IQDUEL_GNURADIO_ENV does not name an environment with GNU Radio and iqduel")
    blocks = Path(folder, "share/gnuradio/grc/blocks")
    env = {**os.environ, **stack.environment, "GRC_BLOCKS_PATH": str(blocks), "HOME": str(tmp_path)}

    def run(*arguments):
        command = [Path(folder, "bin/python"), *arguments]
        done = subprocess.run(
            command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=40, check=False
        )
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def through(python, tmp_path):
    def run(block, samples, **parameters):
        np.save(tmp_path / "in.npy", samples)
        python("-c", FLOWGRAPH, block, json.dumps(parameters))
        return np.load(tmp_path / "out.npy"), json.loads((tmp_path / "facts.json").read_text())

    return run


def test_the_perturb_block_gives_what_python_gives(duel, through):
    clean = Modem("QPSK", 300_001).samples
    sent, facts = through("Perturb", clean, generator="fixed-qpsk")
    assert sent == pytest.approx(duel.perturb(clean, generator="fixed-qpsk").samples, abs=1e-5)
    assert facts["tags"] == [[1000, "mine", "yes"]]
    modem = Modem("QPSK", 128 * 40 + 8)
    attacked = through("Perturb", modem.samples, model="fixed-cnn", label="QPSK")[0]
    assert 1 < modem.loss_db(attacked) <= 1.5


def test_the_wrong_waveform_ends_the_stream(through):
    sent, facts = through("Perturb", Modem("QAM16", 300_000).samples, generator="fixed-qpsk")
    assert "the input is QAM16" in facts["error"] and len(sent) < 20_000


def test_the_screen_block_tags_each_frame(duel, through, hop):
    frames = np.r_[hop.samples[:1], duel.perturb(hop[1:3], "hop-cldnn").samples]
    expected = duel.screen(frames, "hop-cldnn")
    out, facts = through("Screen", np.r_[frames.ravel(), 1, 2], model="hop-cldnn")
    assert out == pytest.approx(np.r_[expected.samples.ravel(), 1, 2], abs=1e-3)
    verdicts = [(offset, value) for offset, key, value in facts["tags"] if key == "verdict"]
    assert verdicts == list(zip((0, 2000, 4000), expected.verdicts, strict=True))
    assert facts["messages"][0] == {
        "sample_start": 0,
        "verdict": "clean",
        "label": "QPSK",
        "origin": "",
    }
    assert facts["messages"][1]["origin"]


def test_the_example_decodes_its_own_bits(python):
    python(shutil.which("grcc"), "-o", ".", ROOT / "clients/examples/hidden_link.grc")
    printed = python("hidden_link.py", "--seconds=2")
    assert "samples: 400000 in, 400000 out" in printed
    assert int(re.search(r"bits: (\d+), of which 0 wrong", printed)[1]) > 94_000
