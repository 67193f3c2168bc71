"""`Files`: the maps, lists and certificates that a configuration refers to."""

from collections.abc import Iterable

from wherry.addons.proxy.haproxy.words import digest

# These are in the proxy's own folder.
FOLDER = "config"
MAIN = f"{FOLDER}/haproxy.cfg"
ADMIN_SOCKET = "admin.sock"
JAIL = "jail"  # All that root's proxy can see once it has started.


class Files(dict[str, bytes]):
    """The contents of files, by their paths in the proxy's folder."""

    def add(self, suffix: str, content: bytes) -> str:
        """Add a file that is named for its content, and return its path."""
        path = f"{FOLDER}/{digest(content)}.{suffix}"
        self[path] = content
        return path

    def add_lines(self, suffix: str, lines: Iterable[str]) -> str:
        return self.add(suffix, "".join(f"{line}\n" for line in lines).encode())
