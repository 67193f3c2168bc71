"""The kinds that ask a question. The server answers them, and stores nothing."""

from typing import Any

from wherry.api.types.authentication import SelfSubjectReview, TokenReview
from wherry.api.types.authorization import (
    LocalSubjectAccessReview,
    SelfSubjectAccessReview,
    SelfSubjectRulesReview,
    SubjectAccessReview,
)
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = tuple(
    Kind[Any](of, verbs=("create",))
    for of in (
        SelfSubjectReview,
        TokenReview,
        LocalSubjectAccessReview,
        SelfSubjectAccessReview,
        SelfSubjectRulesReview,
        SubjectAccessReview,
    )
)
