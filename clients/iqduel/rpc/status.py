"""The one mapping between iqduel's errors and gRPC's status codes."""

from collections.abc import Iterable
from typing import Any

import grpc
from grpc import StatusCode

from iqduel import errors

_RETRY_AFTER = "retry-after-ms"
_REAL_SERVERS_OVERLOAD = ("batch scheduling queue", "Server Threadpool Exhausted")
"""TensorFlow Serving tells its overload from an outage, or from too large a call, only in words."""
_CODES: dict[type, StatusCode] = {
    errors.InvalidInput: StatusCode.INVALID_ARGUMENT,
    errors.WrongSignature: StatusCode.FAILED_PRECONDITION,
    errors.NotFound: StatusCode.NOT_FOUND,
    errors.TooLarge: StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable: StatusCode.UNAVAILABLE,
    errors.DeadlineExceeded: StatusCode.DEADLINE_EXCEEDED,
    errors.Error: StatusCode.INTERNAL,
}
_ERRORS = {code: kind for kind, code in _CODES.items()}


def code_of(error: errors.Error) -> StatusCode:
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def metadata_of(error: errors.Error) -> tuple[tuple[str, str], ...]:
    if isinstance(error, errors.Overloaded):
        return ((_RETRY_AFTER, str(round(1000 * error.retry_after_s))),)
    if isinstance(error, errors.Unavailable):
        return ((_RETRY_AFTER, "0"),)
    return ()


def retry_after_s(trailers: Iterable[tuple[str, str]]) -> float | None:
    """More than 0 for one of our servers' overload, 0 for its other outages, and otherwise None."""
    return next((int(value) / 1000 for key, value in trailers if key == _RETRY_AFTER), None)


def out_of_time(service: str, address: str) -> errors.DeadlineExceeded:
    return errors.DeadlineExceeded(f"the {service} service at {address} ran out of time")


def error_of(failure: grpc.RpcError, service: str, address: str) -> errors.Error:
    code, details = failure.code(), failure.details() or ""
    trailers: Any = failure.trailing_metadata() or ()
    if wait_s := retry_after_s(trailers):
        return errors.Overloaded(details, wait_s)
    is_refusal = code in (StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED)
    if is_refusal and any(words in details for words in _REAL_SERVERS_OVERLOAD):
        return errors.Overloaded.of(service)
    # Without the trailer, UNAVAILABLE comes from gRPC itself. CANCELLED is a server that stopped.
    if code in (StatusCode.UNAVAILABLE, StatusCode.CANCELLED) and wait_s is None:
        cause = details.rpartition("last error: ")[2]
        cause = "connection refused" if "refused" in cause else cause
        return errors.Unavailable(f"the {service} service at {address} is unavailable: {cause}")
    if code == StatusCode.DEADLINE_EXCEEDED:
        return out_of_time(service, address)
    if code == StatusCode.UNIMPLEMENTED:
        return errors.Error(f"{address} answers, but it is not the {service} service")
    error: errors.Error = _ERRORS.get(code, errors.Error)(details)
    return error
