"""Webhooks, any of which may be a Teams connector."""

import re

import httpx

from freshline.services.http import Http

_FAULT = re.compile(
    rb"(?:Webhook message delivery failed with error: )?"
    rb"Microsoft Teams endpoint returned HTTP error ([45]\d\d)"
)


class WebhookHttp(Http):
    def status(self, response: httpx.Response, content: bytes) -> int:
        """A connector answers 200 even when it did not post, with the real status in the text."""
        fault = _FAULT.match(content)
        return int(fault[1]) if fault else response.status_code
