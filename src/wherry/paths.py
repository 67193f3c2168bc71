"""The types of the settings that name a file or a folder.

A backup takes along the files that wherry reads, and a restore keeps a copy of a cluster from writing where the
original does. Both find those settings by these marks.
"""

from typing import Annotated

from msgspec import Meta

PATH = "path"
INPUT, KUBECONFIG, OUTPUT, OUTPUT_FOLDER = "input", "kubeconfig", "output", "output folder"

InputFile = Annotated[str, Meta(extra={PATH: INPUT})]
KubeconfigFile = Annotated[str, Meta(extra={PATH: KUBECONFIG})]  # It may name further files.
OutputFile = Annotated[str, Meta(extra={PATH: OUTPUT})]
OutputFolder = Annotated[str, Meta(extra={PATH: OUTPUT_FOLDER})]
