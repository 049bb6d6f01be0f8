import subprocess
import sys

from iqduel.cli.attack_options import Attacking
from iqduel.rpc.perturbation import AttackOptions
from iqduel.v1.perturbation_pb2 import AttackSettings
from support import ROOT


def test_the_client_and_its_commands_do_not_import_tensorflow():
    code = "import sys, iqduel.cli.main as m; m.build(); print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_generated_code_matches_the_protos(tmp_path):
    subprocess.run([sys.executable, ROOT / "protos/generate.py", tmp_path], check=True)
    fresh = {path.name: path.read_text() for path in tmp_path.glob("iqduel/v1/*")}
    assert fresh == {path.name: path.read_text() for path in ROOT.glob("clients/iqduel/v1/*_pb2*")}


def test_every_attack_setting_reaches_python_the_command_line_and_the_manual():
    fields = set(AttackSettings.DESCRIPTOR.fields_by_name)
    assert fields == set(AttackOptions.__annotations__)
    assert fields - {"channel"} <= set(Attacking.__annotations__)
    manual = (ROOT / "docs/attacks.md").read_text(encoding="utf-8")
    assert [name for name in fields if f"`{name}" not in manual] == []
