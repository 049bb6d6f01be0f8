"""Regenerates the Python stubs and options: `python protos/generate.py OUTPUT_FOLDER`."""

import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

PROTOS = Path(__file__).parent
SCRIPTS = Path(sysconfig.get_path("scripts"))

# The messages whose fields are keywords in Python and options on the command line.
_OPTIONS = {
    "AttackSettings": "AttackOptions",
    "Channel": "ChannelOptions",
    "ScreenRequest": "ScreenOptions",
}
_SET_BY_THE_CLIENT = {"model", "frames", "omit_clean_samples"}
_TYPES: dict[int | str, str] = {
    Field.TYPE_BOOL: "bool",
    Field.TYPE_DOUBLE: "float",
    Field.TYPE_INT32: "int",
    Field.TYPE_STRING: "str",
    Field.TYPE_UINT64: "int",
    ".iqduel.v1.Band": "Band | float",
    ".iqduel.v1.Channel": "Channel",
}
_HEADER = '''# Generated from the protos by protos/generate.py. Do not edit.
"""The services' options, each with its type and help. None is the same as leaving one out."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from iqduel.signals.channel import Band, Channel
'''


def generate(output: Path) -> None:
    files = sorted(str(path) for path in PROTOS.glob("iqduel/v1/*.proto"))
    services = [file for file in files if Path(file).stem in ("guard", "perturbation")]
    messages = [f"--plugin={SCRIPTS / 'protoc-gen-mypy'}", f"--mypy_out=quiet:{output}"]
    with tempfile.NamedTemporaryFile() as described:
        for options, inputs in (
            ([f"--python_out={output}", *messages], files),
            ([f"--grpc_python_out={output}"], services),
            (["--include_source_info", f"--descriptor_set_out={described.name}"], services),
        ):
            if protoc.main(["protoc", f"-I{PROTOS}", *options, *inputs]):
                sys.exit("protoc failed")
        lines = _typed_options(FileDescriptorSet.FromString(described.read()))
    (output / "iqduel/v1/options.py").write_text(_HEADER + "".join(lines), encoding="utf-8")


def _typed_options(described: FileDescriptorSet) -> Iterator[str]:
    for file in described.file:
        comments = {tuple(at.path): at.leading_comments for at in file.source_code_info.location}
        for m, message in enumerate(file.message_type):
            if message.name not in _OPTIONS:
                continue
            yield f"\n\nclass {_OPTIONS[message.name]}(TypedDict, total=False):\n"
            for f, field in enumerate(message.field):
                if field.name not in _SET_BY_THE_CLIENT:
                    kind = _TYPES[field.type_name or field.type]
                    kind = f"Sequence[{kind}]" if field.label == Field.LABEL_REPEATED else kind
                    at = file.MESSAGE_TYPE_FIELD_NUMBER, m, message.FIELD_FIELD_NUMBER, f
                    text = " ".join(comments[at].split())
                    yield f"    {field.name}: Annotated[{kind} | None, {text!r}]\n"


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
