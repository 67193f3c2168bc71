"""Finds the fields of a snapshot that wherry does not know, and so drops from a copy."""

import re
from collections import defaultdict

from wherry.api.codecs import json
from wherry.kinds.builtin import STORED
from wherry.snapshots.contents import Contents

Name = tuple[str, str, str]  # A kind, a namespace and a name.
_WITHOUT_EFFECT = ("configmaps", "secrets", "controllerrevisions", "customresourcedefinitions", "endpointslices")


def newer_fields(contents: Contents) -> dict[str, set[Name]]:
    """Return the objects that have each unknown field, by its path."""
    found: dict[str, set[Name]] = defaultdict(set)
    for resource in STORED:
        for content in () if resource.plural in _WITHOUT_EFFECT else contents.objects.get(resource.name, ()):
            notices: list[str] = []
            obj = json.decode(content, resource.type, notices.append)
            for notice in notices:
                found[re.sub(r"\[\d+\]", "[]", notice.split('"')[1])].add(
                    (resource.kind, obj.metadata.namespace, obj.metadata.name)
                )
    return found
