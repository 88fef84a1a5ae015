"""Microsoft Graph's sendMail."""

import base64
import email
from email import policy

from tests.services.fake_entra import FakeEntra
from tests.services.fake_http import Reply

MAILBOX = "bi@example.org"


class FakeGraphMail(FakeEntra):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.mails = []
        self.max_bytes = 4 * 2**20
        self.route("POST", r"/v1\.0/users/([^/]+)/sendMail", self._send)

    @property
    def service(self):
        """The settings of a service that sends from here."""
        return {"type": "graph", "url": self.url, "from": MAILBOX, **self.login}

    def _send(self, request, mailbox):
        if self.scope_of(request) != f"{self.url}/.default":
            return _error(401, "InvalidAuthenticationToken")
        if mailbox != MAILBOX:
            return _error(404, "ErrorInvalidUser")
        if request.headers["Content-Type"] != "text/plain":
            return _error(400, "BadRequest")
        if len(request.body) > self.max_bytes:
            return _error(413, "RequestEntityTooLarge")
        mime = base64.b64decode(request.body, validate=True)
        self.mails.append(email.message_from_bytes(mime, policy=policy.default))
        return Reply(202)


def _error(status, code):
    return Reply(status, {"error": {"code": code}})
