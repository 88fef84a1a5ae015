"""Telling MySQL's retryable errors from its final ones."""

import contextlib
from collections.abc import Iterator

from asyncmy.errors import Error

from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access, TooManyConnections, lock_not_released
from freshline.databases.session import Overtaken
from freshline.errors import FreshlineError, RetryableError

ROW_TOO_LARGE = 1118
UNKNOWN_ZONE = 1298
NO_SUCH_TABLE = (1049, 1142, 1146)
DENIED = (1044, 1142)
LOCAL_FILES_FORBIDDEN = (1148, 3948, 4166)
_LOCK_WAIT_TIMEOUT = 1205
# Not connected, shutting down, network faults, killed, gone away, lost, and idle for too long.
_LOST = (0, 1053, 1158, 1159, 1160, 1161, 1317, 1927, 2003, 2006, 2013, 3169, 4031)
# Too many connections, a deadlock, and a row that changed under a snapshot.
_RETRYABLE = (1020, 1040, 1203, 1213)
_FULL = (1040, 1203, 1226)
_DEFINITION_CHANGED = 1412
_REMEDIES = {
    ROW_TOO_LARGE: "A row's values of up to 40 bytes must fit in 8 KB together, whatever their "
    "types. Leave some columns out with `exclude`, or load them as two tables with `columns`."
}


class Refused(FreshlineError):
    """The server refused a statement."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, remedy=_REMEDIES.get(code, ""))
        self.code = code


@contextlib.contextmanager
def suppressed(*codes: int) -> Iterator[None]:
    """Go on after the block if the server refuses a statement in it with one of these codes."""
    try:
        yield
    except Refused as refused:
        if refused.code not in codes:
            raise


def _code_and_cause(error: Error) -> tuple[int, str]:
    code, cause = error.args if len(error.args) == 2 else (-1, error)
    return code, " ".join(str(cause).split())[:1000].rstrip(".")


def refusal(error: Error, url: DatabaseUrl, access: Access) -> FreshlineError:
    code, cause = _code_and_cause(error)
    who = f" as user {url.user}" if url.user else ""
    message = f"Could not connect to {access.label} at {url}{who}: {cause}."
    if code in _FULL:
        return TooManyConnections(message)
    if code in (*_LOST, *_RETRYABLE) and not isinstance(error.__cause__, ValueError):
        return RetryableError(message)
    return FreshlineError(message, remedy="Check the database's URL and login.")


def translation(error: Error, product: str, access: Access) -> FreshlineError:
    code, cause = _code_and_cause(error)
    if code == _LOCK_WAIT_TIMEOUT:
        return lock_not_released(access)
    if code in _LOST:
        return RetryableError(f"The connection to {access.label} was lost: {cause}.")
    message = f"{product} ({access.label}) says: {cause}."
    if code == _DEFINITION_CHANGED:
        return Overtaken(message)
    return RetryableError(message) if code in _RETRYABLE else Refused(message, code)
