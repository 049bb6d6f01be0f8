"""Runs the manual's worked examples as written, and compares what they print."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from support import ROOT

NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*\.?\d*(?![\w.])")


def blocks(page, pattern):
    found = re.findall(pattern, (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


def assert_alike(printed, shown, *, is_timed=False):
    """Another CPU rounds differently, so figures may move a little, and rare labels change."""
    printed, shown = printed.splitlines(), shown.splitlines()
    if shown[-1] == "...":
        printed, shown = printed[: len(shown) - 1], shown[:-1]
    for lines in zip(printed, shown, strict=True):
        got, expected = (line.partition(", ")[0] for line in lines)
        assert NUMBER.sub("0", got).split() == NUMBER.sub("0", expected).split()
        found, stated = (
            [float(n.replace(",", "")) for n in NUMBER.findall(x)] for x in (got, expected)
        )
        assert is_timed or found == pytest.approx(stated, rel=0.1, abs=3 if "%" in got else 0), got


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{n}.md" for n in ("transmitter", "receiver", "own-model", "load-tests")),
    ],
)
def test_the_commands_print_what_the_page_shows(cli, page):
    for session in blocks(page, r"```console\n(.*?)```"):
        for step in session.split("$ iqduel ")[1:]:
            command, _, shown = step.partition("\n")
            printed = cli(*(word for word in shlex.split(command) if word != "--local")).out
            if "--rate" in command and printed.split()[-1] == "none":
                pytest.skip("this machine is too fast to be overloaded by the example")
            assert_alike(printed, shown, is_timed=command.startswith("load"))


@pytest.mark.parametrize("page", ["README.md", "docs/receiver.md"])
def test_the_programs_print_what_the_page_shows(stack, store, duel, page):
    environment = os.environ | stack.environment | {"IQDUEL_STORE": str(store)}
    for program, shown in blocks(page, r"```python\n(.*?)```\n\n```text\n(.*?)```"):
        command = [sys.executable, "-c", program]
        assert_alike(subprocess.check_output(command, env=environment, text=True), shown)
