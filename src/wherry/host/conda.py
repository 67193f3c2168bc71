"""Installs programs from conda-forge into the user's cache folder."""

import asyncio
import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from wherry.frozen import Frozen

CHANNEL = "conda-forge"


class InstallError(Exception):
    """Packages could not be installed. The message is one line that names the cause."""


class CondaEnvironment(Frozen):
    """Packages that share a prefix, such as `CondaEnvironment("kubectl", ("kubernetes-client 1.34.*",))`."""

    name: str
    specs: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        """Where the packages are, or will be. Other specs get another folder, so none is ever changed in place."""
        digest = hashlib.sha256("\n".join(sorted(self.specs)).encode()).hexdigest()[:8]
        return _cache() / f"{self.name}-{digest}"

    @property
    def installed(self) -> bool:
        return self.prefix.is_dir()

    def install(self) -> Path:
        """Return the bin folder, after installing what is missing. It blocks: from a coroutine, use a thread."""
        if not self.installed:
            try:
                self._build()
            except OSError as error:
                raise InstallError(
                    f"cannot install {self.name} in {self.prefix.parent}: {error.strerror}. "
                    "Make that folder writable, or set XDG_CACHE_HOME."
                ) from error
        return self.prefix / "bin"

    def _build(self) -> None:
        # The prefix appears by one rename, so it is whole or absent, and racing callers need no lock.
        self.prefix.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".installing-", dir=self.prefix.parent) as scratch:
            staged = Path(scratch, "prefix")
            asyncio.run(_download(self.specs, staged, self.prefix))
            try:
                staged.rename(self.prefix)
            except OSError:
                if not self.installed:
                    raise


def _cache() -> Path:
    return platformdirs.user_cache_path("wherry") / "conda"


async def _download(specs: Sequence[str], staged: Path, destination: Path) -> None:
    import rattler
    from rattler import exceptions

    wanted = ", ".join(specs)
    try:
        gateway = rattler.Gateway(cache_dir=_cache() / "index")
        records = await rattler.solve([CHANNEL], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(
            records, staged, _cache() / "packages", show_progress=False, alternative_target_prefix=destination
        )
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise InstallError(
            f"cannot reach {CHANNEL} to install {wanted}: {_one_line(error)}. Check the network and HTTPS_PROXY."
        ) from error
    except exceptions.SolverError as error:
        raise InstallError(f"{CHANNEL} has no {wanted} for this machine: {_one_line(error)}") from error
    except (exceptions.InstallerError, exceptions.IoError) as error:
        raise InstallError(f"cannot install {wanted} from {CHANNEL}: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
