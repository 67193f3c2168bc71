"""Seccomp and AppArmor profiles, as fields and as the annotations that came before them."""

from collections.abc import Mapping

from wherry.api.causes import Path
from wherry.api.types.core import AppArmorProfile, Container, PodSpec, SecurityContext
from wherry.kinds.rules import Causes, required_choice
from wherry.kinds.shaping import each, shape

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_LONGEST_PROFILE = 4095
_TYPES = ("Localhost", "RuntimeDefault", "Unconfined")


def annotated_app_armor(value: str) -> AppArmorProfile | None:
    if value.startswith("localhost/"):
        return AppArmorProfile(type="Localhost", localhost_profile=value.removeprefix("localhost/"))
    type = {"runtime/default": "RuntimeDefault", "unconfined": "Unconfined"}.get(value)
    return AppArmorProfile(type=type) if type else None


def with_annotated_app_armor(spec: PodSpec, annotations: Mapping[str, str]) -> PodSpec:
    """Copies each container's annotation to its field, unless that or the pod's says so already."""
    if not any(key.startswith(APP_ARMOR) for key in annotations) or (spec.os and spec.os.name == "windows"):
        return spec
    inherited = spec.security_context and spec.security_context.app_armor_profile

    def copied(container: Container) -> Container:
        context = container.security_context or SecurityContext()
        profile = annotated_app_armor(annotations.get(APP_ARMOR + container.name, ""))
        if context.app_armor_profile or profile in (None, inherited) or any(app_armor(profile, Path())):
            return container
        return container.replace(security_context=context.replace(app_armor_profile=profile))

    return shape(PodSpec, containers=each(copied), init_containers=each(copied), ephemeral_containers=each(copied))(
        spec
    )


def app_armor(profile: AppArmorProfile | None, at: Path) -> Causes:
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
