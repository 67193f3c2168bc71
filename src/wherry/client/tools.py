"""Runs the programs with which people write their manifests: kustomize and Helm."""

import asyncio
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from wherry.api.errors import bad_request

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def kustomize_folder(path: Path) -> Path | None:
    """Return the kustomize folder that a path names, by itself or by its kustomization."""
    folder = path.parent if path.name in _KUSTOMIZATIONS else path
    return folder if any((folder / name).is_file() for name in _KUSTOMIZATIONS) else None


def kustomize(folder: Path) -> str:
    """Return what a kustomize folder builds. It blocks, and raises a 400."""
    for name, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
        if program := shutil.which(name):
            done = subprocess.run([program, verb, folder.absolute()], capture_output=True, check=False)
            if done.returncode:
                raise bad_request(f"{name} cannot build {folder}: {done.stderr.decode(errors='replace').strip()}")
            return done.stdout.decode()
    raise bad_request(f"{folder} is a kustomize folder, which needs kustomize or kubectl on the PATH")


async def helm(arguments: Sequence[str], stdin: bytes, variables: Mapping[str, str]) -> str:
    """Run Helm, and return what it prints. Raises RuntimeError with its complaint."""
    if not (program := shutil.which("helm")):
        raise RuntimeError("`helm` needs Helm on the PATH. See https://helm.sh/docs/intro/install/")
    pipe = subprocess.PIPE
    process = subprocess.Popen([program, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=variables)  # noqa: ASYNC220
    try:
        output, errors = await asyncio.to_thread(process.communicate, stdin)
    finally:
        process.kill()
    if process.returncode:
        raise RuntimeError(f"helm failed: {errors.decode(errors='replace').strip()}")
    return output.decode(errors="replace")
