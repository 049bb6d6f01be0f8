"""Every failure that iqduel reports is an `Error` whose message names the cause."""


class Error(Exception):
    """Base of all iqduel errors."""


class InvalidInput(Error):
    """A setting, file or request cannot be used as given."""


class BadFrame(InvalidInput):
    """One frame cannot be processed. `index` is its position in the input."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index = index
        self.reason = reason

    def __str__(self) -> str:
        return f"frame {self.index}: {self.reason}"


class WrongSignature(InvalidInput):
    """A Predict request names a signature that the model lacks."""


class NotFound(Error):
    """A model, a version of it or its guard does not exist."""


class TooLarge(Error):
    """A request is past a stated limit. Sending it again will not help."""


class Unavailable(Error):
    """A service is down or cannot start. The same call may succeed later."""


class Overloaded(Unavailable):
    """A service has a full queue, and expects room in `retry_after_s` seconds."""

    def __init__(self, message: str, retry_after_s: float = 0.1) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s

    @classmethod
    def of(cls, service: str) -> "Overloaded":
        return cls(f"the {service} service is overloaded; try again shortly")


class DeadlineExceeded(Error):
    """A call ran out of time, or its caller left."""


class FileWarning(UserWarning):
    """A file has a fault, and was read as far as it could be."""
