import shutil
import subprocess
import sys
from pathlib import Path

from tests.needs import require

ROOT = Path(__file__).parents[2]


def test_a_wheel_runs_a_deployment_outside_the_checkout(wherry, kubectl, tmp_path):
    require(uv := shutil.which("uv"), "uv is not on the PATH")

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=wherry.variables, text=True)

    run(uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT)
    run(uv, "venv", "--quiet", "--python", sys.executable)
    run(uv, "pip", "install", "--quiet", "--python", ".venv/bin/python", *tmp_path.glob("*.whl"))
    manifest = ROOT / "examples" / "hello" / "hello.yaml"
    run(".venv/bin/wherry", "up", "--detach", "--runtime=simulated", "--port=0", "--apply", manifest)

    access = ["--kubeconfig", wherry.data / "kubeconfig", "--cache-dir", tmp_path]
    assert "successfully rolled out" in run(kubectl, *access, "rollout", "status", "deployment/hello")
    assert "replicas" in run(kubectl, *access, "explain", "deployment.spec")
