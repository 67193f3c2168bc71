"""The API's errors, each with the code, reason and opening words that Kubernetes clients expect."""

from collections.abc import Iterable

from wherry.api.causes import Cause
from wherry.api.types.meta import ListMeta, Status, StatusDetails
from wherry.api.types.objects import Object, Resource

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    406: "NotAcceptable",
    409: "Conflict",
    410: "Expired",
    413: "RequestEntityTooLarge",
    415: "UnsupportedMediaType",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


class ApiError(Exception):
    """The API server refused a request. `code` is the HTTP status, and `reason` a word such as `NotFound`."""

    def __init__(
        self, code: int, message: str, reason: str | None = None, details: StatusDetails | None = None
    ) -> None:
        super().__init__(code, message, reason, details)
        self.code = code
        self.message = message
        self.reason = _REASONS.get(code, "") if reason is None else reason
        self.details = details
        self.continue_token = ""  # With which a list whose snapshot has expired can go on regardless.

    def __str__(self) -> str:
        return self.message

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self.details.causes if self.details else ()

    def status(self) -> Status:
        return Status(
            kind="Status",
            api_version="v1",
            metadata=ListMeta(continue_=self.continue_token),
            status="Failure",
            message=self.message,
            reason=self.reason,
            details=self.details,
            code=self.code,
        )


def from_status(status: Status) -> ApiError:
    return ApiError(status.code, status.message, status.reason, status.details)


def _about(resource: Resource[Object], name: str, causes: tuple[Cause, ...] = ()) -> StatusDetails:
    return StatusDetails(name=name, group=resource.group, kind=resource.plural, causes=causes)


def bad_request(message: str) -> ApiError:
    return ApiError(400, message)


def not_found(resource: Resource[Object], name: str) -> ApiError:
    return ApiError(404, f'{resource.name} "{name}" not found', details=_about(resource, name))


def no_such_path() -> ApiError:
    return ApiError(404, "the server could not find the requested resource", details=StatusDetails())


def already_exists(resource: Resource[Object], name: str, opening: str = "") -> ApiError:
    return ApiError(409, f'{opening}{resource.name} "{name}" already exists', "AlreadyExists", _about(resource, name))


def conflict(resource: Resource[Object], name: str, why: str) -> ApiError:
    message = f'Operation cannot be fulfilled on {resource.name} "{name}": {why}'
    return ApiError(409, message, details=_about(resource, name))


def modified(resource: Resource[Object], name: str) -> ApiError:
    why = "the object has been modified; please apply your changes to the latest version and try again"
    return conflict(resource, name, why)


def forbidden(resource: Resource[Object], name: str, why: str, *causes: Cause) -> ApiError:
    subject = f'{resource.name} "{name}"' if name else resource.name
    return ApiError(403, f"{subject} is forbidden: {why}", details=_about(resource, name, causes))


def not_allowed(resource: Resource[Object], verb: str) -> ApiError:
    return ApiError(
        405, f'{verb} is not supported on resources of kind "{resource.name}"', details=_about(resource, "")
    )


def invalid(group: str, kind: str, name: str, causes: Iterable[Cause]) -> ApiError:
    causes = tuple(dict.fromkeys(causes))
    problems = ", ".join(f"{cause.field}: {cause.message}" for cause in causes)
    if len(causes) != 1:
        problems = f"[{problems}]"
    group_kind = f"{kind}.{group}" if group else kind
    message = f'{group_kind} "{name}" is invalid: {problems}'
    return ApiError(422, message, details=StatusDetails(name=name, group=group, kind=kind, causes=causes))


def internal(why: str) -> ApiError:
    return ApiError(500, f"Internal error occurred: {why}", details=StatusDetails(causes=(Cause(message=why),)))


def expired(wanted: int, oldest: int) -> ApiError:
    return ApiError(410, f"too old resource version: {wanted} ({oldest})")
