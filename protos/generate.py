"""Regenerates the Python stubs: `python protos/generate.py OUTPUT_FOLDER`."""

import sys
import sysconfig
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).parent
SCRIPTS = Path(sysconfig.get_path("scripts"))


def generate(output: Path) -> None:
    files = sorted(str(path) for path in PROTOS.glob("iqduel/v1/*.proto"))
    services = [file for file in files if Path(file).stem in ("guard", "perturbation")]
    messages = [f"--plugin={SCRIPTS / 'protoc-gen-mypy'}", f"--mypy_out=quiet:{output}"]
    for options, inputs in (
        ([f"--python_out={output}", *messages], files),
        ([f"--grpc_python_out={output}"], services),
    ):
        if protoc.main(["protoc", f"-I{PROTOS}", *options, *inputs]):
            sys.exit("protoc failed")


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
