"""Compiles the tests' small Go programs."""

import os
import subprocess

# All take the same flags, so that the standard library is compiled once.
_FLAGS = ("-trimpath", "-gcflags=all=-dwarf=false", "-ldflags=-s -w")


def build(source, program):
    """Compile a file, or a module's folder, to a stripped and static program."""
    folder, package = (source, ".") if source.is_dir() else (source.parent, source.name)
    command = ["go", "build", *_FLAGS, "-o", program, package]
    subprocess.run(command, cwd=folder, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return program
