import subprocess
import sys

from support import ROOT


def test_the_client_and_its_commands_do_not_import_tensorflow():
    code = "import sys, iqduel.cli.main as m; m.build(); print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_generated_code_matches_the_protos(tmp_path):
    subprocess.run([sys.executable, ROOT / "protos/generate.py", tmp_path], check=True)
    fresh = {path.name: path.read_text() for path in tmp_path.glob("iqduel/v1/*")}
    kept = [*ROOT.glob("clients/iqduel/v1/[a-z]*.py*")]
    assert fresh == {path.name: path.read_text() for path in kept}
