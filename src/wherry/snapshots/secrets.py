"""Takes the values out of Secrets, and out of the places where tools keep copies of them."""

import base64
import re

from wherry.api.values import Json

# A Secret of its type is invalid if one of these is empty.
_STAND_INS = {".dockerconfigjson": b"{}", ".dockercfg": b"{}", "ssh-privatekey": b"hidden"}
# Many tools keep a whole Secret in one of its annotations, some of them compressed, so only these few are trusted.
_HARMLESS_ANNOTATION = re.compile(r"kubernetes\.io/service-account\.(name|uid)|meta\.helm\.sh/release-name(space)?")


def stand_in(key: str) -> bytes:
    return _STAND_INS.get(key, b"")


def remove_values(obj: Json) -> None:
    metadata = obj["metadata"]
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret"):
        keys = [*(obj.get("data") or ()), *(obj.pop("stringData", None) or ())]
        obj["data"] = {key: base64.b64encode(stand_in(key)).decode() for key in keys}
        notes = metadata.get("annotations") or {}
        metadata["annotations"] = {key: notes[key] if _HARMLESS_ANNOTATION.fullmatch(key) else "" for key in notes}
    elif obj["kind"] == "ConfigMap" and _is_helm_release(metadata.get("labels") or {}):
        obj["data"] = dict.fromkeys(obj.get("data") or (), "")


def _is_helm_release(labels: Json) -> bool:
    """Return whether a ConfigMap holds a whole release, with the chart's Secrets."""
    return bool(labels.get("owner") == "helm" or labels.get("OWNER") == "TILLER")
