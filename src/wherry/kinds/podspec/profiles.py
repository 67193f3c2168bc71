"""Seccomp and AppArmor profiles, as fields and as the annotations that came before them."""

from collections.abc import Mapping

from wherry.api.causes import FieldPath
from wherry.api.remembered import remembered
from wherry.api.types.core import (
    AppArmorProfile,
    Container,
    PodSecurityContext,
    PodSpec,
    SeccompProfile,
    SecurityContext,
)
from wherry.kinds.defaulting import defaults_for, each
from wherry.kinds.podspec.members import all_containers, located
from wherry.kinds.rules import Causes, required_choice
from wherry.kinds.volumes import paths

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
_ANNOTATED_TYPES = {"runtime/default": "RuntimeDefault", "unconfined": "Unconfined"}
_LONGEST_PROFILE = 4095
_TYPES = ("Localhost", "RuntimeDefault", "Unconfined")


def annotated_app_armor(value: str) -> AppArmorProfile | None:
    if value.startswith("localhost/"):
        return AppArmorProfile(type="Localhost", localhost_profile=value.removeprefix("localhost/"))
    return AppArmorProfile(type=_ANNOTATED_TYPES[value]) if value in _ANNOTATED_TYPES else None


def with_annotated_app_armor(spec: PodSpec, annotations: Mapping[str, str]) -> PodSpec:
    """Copies each container's annotation to its field, unless that or the pod's says so already."""
    if not any(key.startswith(APP_ARMOR) for key in annotations) or (spec.os and spec.os.name == "windows"):
        return spec
    inherited = spec.security_context and spec.security_context.app_armor_profile

    def copied(container: Container) -> Container:
        context = container.security_context or SecurityContext()
        profile = annotated_app_armor(annotations.get(APP_ARMOR + container.name, ""))
        if context.app_armor_profile or profile in (None, inherited) or any(app_armor(profile, FieldPath())):
            return container
        return container.replace(security_context=context.replace(app_armor_profile=profile))

    return defaults_for(
        PodSpec, containers=each(copied), init_containers=each(copied), ephemeral_containers=each(copied)
    )(spec)


def app_armor(profile: AppArmorProfile | None, at: FieldPath) -> Causes:
    if profile is None:
        return
    name, here = profile.localhost_profile, at / "localhostProfile"
    if profile.type == "Localhost":
        if name and name != name.strip():
            yield here.invalid("must not begin or end with white space", name)
        elif not name:
            yield here.required("a Localhost profile needs its name")
        if name and len(name.encode()) > _LONGEST_PROFILE:
            yield here.too_long(_LONGEST_PROFILE)
    elif profile.type not in _TYPES:
        yield from required_choice(profile.type, _TYPES, at / "type")
    elif name is not None:
        yield here.invalid("is only for the type Localhost", name)


def seccomp(profile: SeccompProfile | None, at: FieldPath) -> Causes:
    if profile is None:
        return
    yield from required_choice(profile.type, _TYPES, at / "type")
    name, here = profile.localhost_profile, at / "localhostProfile"
    if profile.type != "Localhost":
        if name is not None:
            yield here.invalid("is only for the type Localhost", name)
    elif name is None:
        yield here.required("a Localhost profile needs its path")
    else:
        yield from paths.descending(name, here)


def annotation(key: str, value: str, spec: PodSpec, at: FieldPath) -> Causes:
    forms = "must be runtime/default, unconfined or localhost/<name>"
    if key == POD_SECCOMP or key.startswith(CONTAINER_SECCOMP):
        if value.startswith("localhost/"):
            yield from paths.descending(value.removeprefix("localhost/"), at / key)
        elif value not in (*_ANNOTATED_TYPES, "docker/default"):
            yield (at / key).invalid(forms, value)
    elif key.startswith(APP_ARMOR):
        if all(APP_ARMOR + container.name != key for container in all_containers(spec)):
            yield at[key].invalid("container not found", key.removeprefix(APP_ARMOR))
        if value and not annotated_app_armor(value):
            yield at[key].invalid(forms, value)


def _agreement(value: str | None, profile: SeccompProfile | AppArmorProfile | None, at: FieldPath) -> Causes:
    if value is None or profile is None or profile.type not in _TYPES:
        return
    said = annotated_app_armor(value)
    if not said or said.type != profile.type:
        yield (at / "type").forbidden(f"must match the annotation, which says {value!r}")
    elif said.type == "Localhost" and said.localhost_profile != profile.localhost_profile:
        yield (at / "localhostProfile").forbidden(f"must match the annotation, which says {value!r}")


@remembered
def has_legacy_annotations(annotations: Mapping[str, str]) -> bool:
    """Return whether any annotation is of those that fields have replaced, which are all alpha or beta."""
    return any(".alpha.kubernetes.io/" in key or ".beta.kubernetes.io/" in key for key in annotations)


def agree_with_annotations(spec: PodSpec, annotations: Mapping[str, str], at: FieldPath) -> Causes:
    if not has_legacy_annotations(annotations):
        return

    def seccomp_value(key: str) -> str | None:
        return "runtime/default" if annotations.get(key) == "docker/default" else annotations.get(key)

    of_pod = spec.security_context or PodSecurityContext()
    yield from _agreement(seccomp_value(POD_SECCOMP), of_pod.seccomp_profile, at / "securityContext.seccompProfile")
    for container, here in located(spec, at):
        own, here = container.security_context or SecurityContext(), here / "securityContext"
        yield from _agreement(
            seccomp_value(CONTAINER_SECCOMP + container.name), own.seccomp_profile, here / "seccompProfile"
        )
        if not (spec.os and spec.os.name == "windows"):
            profile = own.app_armor_profile or of_pod.app_armor_profile
            yield from _agreement(annotations.get(APP_ARMOR + container.name), profile, here / "appArmorProfile")
