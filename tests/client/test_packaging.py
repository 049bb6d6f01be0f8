import subprocess
import sys

from support import ROOT


def test_the_client_and_its_commands_import_nothing_of_the_server_extra():
    code = "import sys, iqduel.cli.main as m; m.build(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tensorflow", "grpc_health.v1", "grpc_reflection.v1alpha", "prometheus_client"} & {
        *loaded
    }


def test_the_generated_code_matches_the_protos(tmp_path):
    subprocess.run([sys.executable, ROOT / "protos/generate.py", tmp_path], check=True)
    fresh = {path.name: path.read_text() for path in tmp_path.glob("iqduel/v1/*")}
    kept = [*ROOT.glob("clients/iqduel/v1/[a-z]*.py*")]
    assert fresh == {path.name: path.read_text() for path in kept}
