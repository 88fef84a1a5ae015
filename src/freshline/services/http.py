"""HTTP requests to outside services, with their faults sorted into retryable and final."""

import gzip
import logging
import re
import shutil
import ssl
import tempfile
import time
import zlib
from collections.abc import Mapping
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import IO, Any, Self

import httpx

from freshline.config.remote import Remote
from freshline.deadline import Deadline, stoppable
from freshline.errors import FreshlineError, RetryableError
from freshline.secrets import redact
from freshline.services.tls import certificate_error, tls_context
from freshline.wording import duration, size

MAX_REPLY_BYTES = 256 * 2**20
MAX_THROTTLED_SECONDS = 3600
MAX_THROTTLED_TIMES = 10

# httpx logs each URL, which would put webhooks' secrets into the log of a program that calls us.
_is_ours = ContextVar("is_ours", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_ours.get())


class Unanswered(RetryableError):
    """The request may have been carried out, but no answer says so."""


class Throttle:
    """Waits out the "too many requests" answers to one request."""

    def __init__(self, service: str, deadline: Deadline) -> None:
        self._service = service
        self._deadline = deadline
        self._times = 0

    def wait(self, asked: float | None, reason: str) -> None:
        self._times += 1
        seconds = min(2.0**self._times, 60) if asked is None else asked
        too_long = seconds > min(MAX_THROTTLED_SECONDS, self._deadline.remaining)
        if too_long or self._times > MAX_THROTTLED_TIMES:
            raise FreshlineError(
                f"{self._service} is limiting requests and asks for a wait of "
                f"{duration(seconds)}: {reason}.",
                remedy="Run again later, or refresh less often.",
            )
        self._deadline.sleep(seconds)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds to wait that a Retry-After header gives, as a number or as a date."""
    value = headers.get("Retry-After", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None


def error_text(response: httpx.Response) -> str:
    """What a refusal says, in one line that is free of secrets."""
    try:
        body = response.json()
    except ValueError:
        body = None
    said = ""
    if isinstance(body, dict):
        error = body.get("error", body)
        if isinstance(error, dict):
            said = ": ".join(str(error[key]) for key in ("code", "message") if error.get(key))
        else:
            said = str(body.get("error_description", error))
    elif re.fullmatch(rb"[a-z_]{1,60}", response.content):
        # Slack's bare code. Other text could echo a secret URL.
        said = response.text
    status = f"HTTP {response.status_code}"
    return " ".join(redact(f"{said} ({status})" if said else status).split())[:1000]


def json_object(response: httpx.Response) -> dict[str, Any]:
    try:
        body = response.json()
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise FreshlineError(
            f"{response.url.host} answered with something other than the expected JSON.",
            remedy="Check the service's address, and any proxy on the way.",
        )
    return body


class Http:
    """A pool of connections to one service, which threads may share.

    Errors name the host but never the URL, since a URL may itself be a secret.
    """

    def __init__(self, service: str, settings: Remote) -> None:
        self.service = service
        seconds = settings.request_timeout.total_seconds()
        self._client = httpx.Client(
            verify=tls_context(settings.ca_file),
            timeout=httpx.Timeout(seconds, connect=min(seconds, 20)),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.close()

    def request(self, method: str, url: str, deadline: Deadline, **options: Any) -> httpx.Response:
        """The answer, which may be a 3xx or 4xx. `options` are those of `httpx.request`.

        Throttling is waited out. A 5xx or a connection fault raises `RetryableError`, or its
        subclass `Unanswered` if the service may have acted. With the option `into`, a body of any
        size that comes with a 200 is written to that path; with `into=None` it is not read.
        """
        throttle = Throttle(self.service, deadline)
        while True:
            response = stoppable(lambda: self._exchange(method, url, options), deadline)
            asked = self.wait_asked(response)
            # GitHub's limits answer 403.
            status = response.status_code
            if status == 429 or (status in (403, 503) and asked is not None):
                throttle.wait(asked, self.describe(response))
            elif response.is_server_error:
                # Only a 503 says that the request was not carried out.
                fault = RetryableError if status == 503 else Unanswered
                raise fault(f"{self.service} reports an internal error: {self.describe(response)}.")
            else:
                return response

    def status(self, response: httpx.Response, content: bytes) -> int:
        return response.status_code

    def wait_asked(self, response: httpx.Response) -> float | None:
        return retry_after(response.headers)

    def describe(self, response: httpx.Response) -> str:
        return error_text(response)

    def _exchange(self, method: str, url: str, options: dict[str, Any]) -> httpx.Response:
        where = f"{self.service} at {httpx.URL(url).host}"
        _is_ours.set(True)  # Each exchange has a thread of its own.
        try:
            sent = {name: value for name, value in options.items() if name != "into"}
            with self._client.stream(method, url, **sent) as response:
                if "into" in options and response.status_code == 200:
                    return _saved(response, options["into"])
                return self._read(response)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise connection_fault(where, error) from None
        except httpx.TimeoutException:
            raise Unanswered(f"{where} did not answer within `request_timeout`.") from None
        except httpx.RequestError as error:
            raise Unanswered(f"{where} broke off its answer ({type(error).__name__}).") from None

    def _read(self, response: httpx.Response) -> httpx.Response:
        content = bytearray()
        for piece in response.iter_bytes():
            content += piece
            if len(content) > MAX_REPLY_BYTES:
                raise FreshlineError(f"{self.service}'s answer is over {size(MAX_REPLY_BYTES)}.")
        headers = response.headers.copy()
        # The content is already unpacked, and the new response would unpack it again.
        headers.pop("Content-Encoding", None)
        body = bytes(content)
        status = self.status(response, body)
        return httpx.Response(status, headers=headers, content=body, request=response.request)


def _saved(response: httpx.Response, path: Path | None) -> httpx.Response:
    if path:
        with path.open("wb") as file:
            if response.headers.get("Content-Encoding", "").lower() == "gzip":
                _unpack(response, file)
            else:
                file.writelines(response.iter_bytes())
    return response


def _unpack(response: httpx.Response, file: IO[bytes]) -> None:
    """httpx takes gzip that is cut short for whole, and drops all after its first member."""
    with tempfile.TemporaryFile() as packed:
        packed.writelines(response.iter_raw())
        packed.seek(0)
        try:
            shutil.copyfileobj(gzip.GzipFile(fileobj=packed, mode="rb"), file)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise httpx.DecodingError(str(error)) from None


def connection_fault(where: str, error: BaseException) -> FreshlineError:
    """The error for a connection that was never made, from the first cause of a library's."""
    while not isinstance(error, ssl.SSLError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        return certificate_error(where, error)
    return RetryableError(
        redact(f"{where} cannot be reached: {error}."),
        remedy="Check the service's address and the network.",
    )
