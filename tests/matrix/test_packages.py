"""`wherry doctor --fix` with the real apt. A guest has no route out, so its archive is made of its own packages."""

from pathlib import Path

from tests.matrix.guest import Guest, is_active

_INTO_AN_ARCHIVE = r"""
    cd "$0"
    for name in "$@"; do
        mkdir -p $name/DEBIAN
        dpkg --listfiles $name | grep '^/usr/\(bin\|lib\)' | tar --create --no-recursion --files-from - | tar -xC $name
        dpkg --status $name | sed '/^Status:/d; /^Conffiles:/d; /^ \//d' >$name/DEBIAN/control
        for script in postinst prerm postrm; do cp /var/lib/dpkg/info/$name.$script $name/DEBIAN/$script || true; done
        dpkg-deb --build -Znone $name
        grep . $name/DEBIAN/control >>Packages
        printf 'Filename: ./%s\nSize: %s\n\n' $name.deb $(stat -c %s $name.deb) >>Packages
    done
    echo "deb [trusted=yes] file:$0 ./" >/etc/apt/sources.list
    dpkg --purge --force-depends "$@"
"""


def test_doctor_installs_what_is_missing_and_starts_no_service(kubectl, tmp_path):
    guest = Guest(tmp_path, kubectl)
    guest.run("sh", "-ec", _INTO_AN_ARCHIVE, tmp_path, "containerd", "catatonit")
    hidden = Path("/usr/bin/tini-static").rename("/usr/bin/tini-hidden")
    try:
        refusal = guest.attempt("wherry", "doctor")
        said = guest.run("wherry", "doctor", "--fix")
    finally:
        hidden.rename("/usr/bin/tini-static")

    assert (refusal.returncode, "apt-get install containerd" in refusal.stdout) == (1, True), refusal.stdout
    assert "Installing with apt-get: containerd catatonit\n" in said
    assert said.endswith("Containers can run on this machine.\n")
    assert not is_active("containerd")
    assert not Path("/usr/sbin/policy-rc.d").exists()
