import json
import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest

import iqduel
import iqduel_services  # noqa: F401 - Sets TensorFlow's options before any test imports it.
from iqduel.cli.main import main
from support import Served, free_port

hypothesis.settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("IQDUEL_TEST_DATA")):
        pytest.skip("IQDUEL_TEST_DATA does not name a folder of real recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def torch_python():
    if not (
        python := os.environ.get("IQDUEL_TORCH_PYTHON") or (find_spec("torch") and sys.executable)
    ):
        pytest.skip("torch is not installed, here or in IQDUEL_TORCH_PYTHON")
    return python


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def stack(store):
    port = free_port()
    with Served(store, options=[f"--metrics-port={port}"]) as served:
        served.metrics_url = f"http://127.0.0.1:{port}/metrics"
        yield served


@pytest.fixture(scope="session")
def duel(stack):
    with stack.connect() as client:
        yield client


@pytest.fixture(scope="session")
def hop():
    return iqduel.simulate("hop", 64, 10, seed=11)


@pytest.fixture(scope="session")
def fixed():
    return iqduel.simulate("fixed", 96, 14, seed=12)


@pytest.fixture
def cli(stack, store, monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in an empty folder, against the shared stack."""
    for name, value in {**stack.environment, "IQDUEL_STORE": str(store)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["iqduel", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert bool(stopped.value.code) == fails, err
        parsed = json.loads(out) if "--json" in arguments and not fails else None
        return SimpleNamespace(out=out, err=err, json=parsed)

    return run
