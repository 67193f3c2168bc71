"""Chooses the media type of a reply by the `Accept` header."""

from functools import lru_cache

from wherry.api.errors import ApiError
from wherry.api.types.meta import StatusDetails
from wherry.frozen import Frozen

JSON = "application/json"
YAML = "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"
TABLE = "Table"
METADATA = "PartialObjectMetadata"
METADATA_LIST = "PartialObjectMetadataList"
DISCOVERY = "APIGroupDiscoveryList"

_VIEWS = {
    (view, "meta.k8s.io", version) for view in (TABLE, METADATA, METADATA_LIST) for version in ("v1", "v1beta1")
} | {(DISCOVERY, "apidiscovery.k8s.io", "v2"), ("", "", "")}


class MediaType(Frozen):
    media: str = JSON
    view: str = ""  # The kind to show the objects as, if not their own.
    version: str = ""
    replaces_protobuf: bool = False


def _acceptable(accept: str) -> tuple[MediaType, ...]:
    ranked = []
    for clause in accept.split(",") if accept.strip() else ["*/*"]:
        media, *rest = (part.strip() for part in clause.split(";"))
        parameters = {key: value for key, _, value in (part.partition("=") for part in rest)}
        view, group, version = (parameters.get(key, "") for key in ("as", "g", "v"))
        quality = parameters.get("q", "1")
        if (view, group, version) in _VIEWS and media in (JSON, YAML, PROTOBUF, "*/*", "application/*"):
            rank = -float(quality) if quality.replace(".", "", 1).isdecimal() else 0, "*" in media
            ranked.append((rank, MediaType(JSON if "*" in media else media, view, version)))
    return tuple(accepted for _, accepted in sorted(ranked, key=lambda pair: pair[0]))


@lru_cache(maxsize=256)
def negotiate(accept: str, views: tuple[str, ...] = (), media: tuple[str, ...] = (JSON, YAML, PROTOBUF)) -> MediaType:
    """Choose a media type. A client that accepts both protobuf and JSON gets JSON, which is already encoded."""
    acceptable = _acceptable(accept)
    candidates = [
        accepted
        for accepted in acceptable
        if accepted.media in media
        and (not accepted.view or accepted.view in views)
        and not (accepted.media == PROTOBUF and accepted.view == TABLE)
    ]
    if not candidates:
        raise not_acceptable(f"only the following media types are accepted: {', '.join(media)}")
    view, version = candidates[0].view, candidates[0].version
    preferred = next(accepted for accepted in acceptable if (accepted.view, accepted.version) == (view, version))
    if preferred.media == PROTOBUF and candidates[0].media != YAML and MediaType(JSON, view, version) in candidates:
        return MediaType(JSON, view, version, replaces_protobuf=True)
    return candidates[0]


def not_acceptable(why: str) -> ApiError:
    return ApiError(406, why, details=StatusDetails())
