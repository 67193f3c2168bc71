"""The rules for Windows options, and for the fields that only one operating system has."""

import re

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import PodSecurityContext, PodSpec, SecurityContext, WindowsSecurityContextOptions
from wherry.kinds.as_sent import given_fields
from wherry.kinds.podspec.members import all_containers, located
from wherry.kinds.rules import Causes, text

_LONGEST_CREDENTIAL_SPEC = 64 * 1024
_DNS_PART = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_DOMAIN = re.compile(rf'[^\\/:*?"<>|.][^\\/:*?"<>|]{{0,14}}|{_DNS_PART}(?:\.{_DNS_PART})*')
_USER = re.compile(r'(?![. ]+\Z)[^"/\\:;|=,+*?<>@\[\]]+')
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_IN_EITHER_SYSTEM = ("runAsNonRoot", "windowsOptions")


def _user_name(name: str) -> str | None:
    domain, slash, user = name.rpartition("\\")
    if slash and (len(domain.encode()) > 255 or not _DOMAIN.fullmatch(domain)):
        return "the part before the backslash must be a NetBIOS or DNS name"
    if _CONTROL.search(name) or len(user.encode()) > 104 or not _USER.fullmatch(user):
        return 'must be a user name of 1 to 104 characters, none of them "/\\:;|=,+*?<>@[]'
    return None


def options(options: WindowsSecurityContextOptions, at: FieldPath) -> Causes:
    if options.gmsa_credential_spec_name is not None:
        yield from text(options.gmsa_credential_spec_name, names.dns_subdomain, at / "gmsaCredentialSpecName")
    if (spec := options.gmsa_credential_spec) is not None and not 0 < len(spec.encode()) <= _LONGEST_CREDENTIAL_SPEC:
        yield (at / "gmsaCredentialSpec").invalid("must not be empty, nor larger than 64 KiB")
    if options.run_as_user_name is not None:
        yield from text(options.run_as_user_name, _user_name, at / "runAsUserName")


def _host_process(context: SecurityContext | PodSecurityContext | None) -> bool | None:
    return context.windows_options.host_process if context and context.windows_options else None


def host_processes(spec: PodSpec, at: FieldPath) -> Causes:
    of_pod = _host_process(spec.security_context)
    own = [_host_process(container.security_context) for container in all_containers(spec)]
    if not (of_pod or any(own)):
        return
    for value, (_, here) in zip(own, located(spec, at), strict=True):
        if of_pod is not None and value not in (None, of_pod):
            yield (here / "securityContext.windowsOptions.hostProcess").invalid("must agree with the pod's", value)
    effective = [of_pod if value is None else value for value in own]
    if any(effective) and not all(effective):
        yield at.invalid("either all containers are host processes, or none")
    if any(effective) and not spec.host_network:
        yield (at / "hostNetwork").invalid("must be true for host processes", False)


def operating_system(spec: PodSpec, name: str, at: FieldPath) -> Causes:
    if not name:
        yield (at / "os.name").required("choose linux or windows")
        return
    if name not in ("linux", "windows"):
        yield (at / "os").unsupported(name, ("linux", "windows"))
        return
    why = f"cannot be set for a {name} pod"
    contexts = [(container.security_context, here) for container, here in located(spec, at)]
    for context, here in ((spec.security_context, at), *contexts):
        for field in given_fields(context) if context else ():
            if field == "sysctls" and not getattr(context, field):  # Unlike supplementalGroups, it may be empty.
                continue
            if field == "windowsOptions" if name == "linux" else field not in _IN_EITHER_SYSTEM:
                yield (here / "securityContext" / field).forbidden(why)
    if name == "windows":
        for field in given_fields(spec):
            if field in ("hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"):
                yield (at / field).forbidden(why)
