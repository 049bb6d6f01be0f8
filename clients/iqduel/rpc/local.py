"""A private stack, for one program."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

import grpc

from iqduel.errors import Unavailable
from iqduel.rpc.duel import Duel

_STOP_S = 10


def local(store: str | Path | None = None, *, timeout_s: float = 300.0) -> Duel:
    """Starts all three services where only this user can reach them. It needs the `server` extra.

    They stop when the client closes, and also when this process dies, however that happens.
    Their log is kept only if they fail, and then the error names it.
    """
    command = [sys.executable, "-P", "-m", "iqduel", "serve"]
    command += [f"--store={os.fspath(store)}"] if store else []
    with tempfile.NamedTemporaryFile(prefix="iqduel-", suffix=".log", delete=False) as log:
        process = subprocess.Popen(
            [*command, f"--private-log={log.name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
        try:
            duel = Duel.at(_addresses(process, Path(log.name)), None, timeout_s)
        except BaseException as error:
            process.kill()
            _stop(process)
            if not isinstance(error, Unavailable):
                os.remove(log.name)
            raise
    channels = [connection.channel for connection in duel.connections.values()]
    duel.on_close(weakref.finalize(duel, _stop, process, channels))
    return duel


def _addresses(process: subprocess.Popen[bytes], log: Path) -> dict[str, str]:
    assert process.stdout
    if line := process.stdout.readline():
        addresses: dict[str, str] = json.loads(line)
        return addresses
    process.wait()
    last = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("iqduel: ")
    raise Unavailable(f"the services did not start: {last} (their log is {log})")


def _stop(process: subprocess.Popen[bytes], channels: Iterable[grpc.Channel] = ()) -> None:
    for channel in channels:  # gRPC logs to standard error if a server leaves an open one.
        channel.close()
    try:
        process.communicate(timeout=_STOP_S)  # Closing its input is the signal to stop.
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()
