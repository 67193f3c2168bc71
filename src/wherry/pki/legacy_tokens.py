"""The claims of a legacy service account token, which is kept in a Secret and never expires."""

from wherry.api.types.core import Secret, ServiceAccount

ISSUER = "kubernetes/serviceaccount"
CLAIMS = tuple(
    f"kubernetes.io/serviceaccount/{name}"
    for name in ("namespace", "secret.name", "service-account.name", "service-account.uid")
)


def claims_of(secret: Secret, account: ServiceAccount) -> dict[str, str]:
    namespace, name = account.key
    values = namespace, secret.metadata.name, name, account.metadata.uid
    return {"iss": ISSUER, "sub": f"system:serviceaccount:{namespace}:{name}", **dict(zip(CLAIMS, values, strict=True))}
