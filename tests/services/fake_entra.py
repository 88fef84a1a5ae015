"""Microsoft Entra ID's token endpoint. Fakes of Microsoft's services add their routes to it."""

import secrets
from urllib.parse import parse_qsl

from tests.services.fake_http import FakeServer, Reply

TENANT = "7f1c0e52-9a3b-4c6d-8e10-2b4a6c8d0e1f"
CLIENT_ID = "3d9e5a71-6b2c-4f80-a1d3-c5e7092b4d6f"
CLIENT_SECRET = "entra~Secret+&=%value"


class FakeEntra(FakeServer):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.expires_in = 3599
        self.scopes = {}
        """The scope of each token that is still good."""
        self.route("POST", r"/([^/]+)/oauth2/v2\.0/token", self._issue)

    @property
    def login(self):
        """The settings with which a service signs in here."""
        return {
            "tenant": TENANT,
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "authority": self.url,
        }

    def scope_of(self, request):
        """The scope of a request's bearer token; None if it is unknown or has expired."""
        return self.scopes.get(request.headers.get("Authorization", "").removeprefix("Bearer "))

    def expire_tokens(self):
        self.scopes.clear()

    def _issue(self, request, tenant):
        form = dict(parse_qsl(request.body.decode()))
        if tenant != TENANT:
            return _refusal(400, "invalid_request", f"AADSTS90002: Tenant '{tenant}' not found.")
        if form.get("grant_type") != "client_credentials":
            return _refusal(400, "unsupported_grant_type", "AADSTS70003: Unsupported grant type.")
        if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
            return _refusal(401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
        if not form.get("scope", "").endswith("/.default"):
            return _refusal(400, "invalid_scope", "AADSTS1002012: The scope is not valid.")
        token = secrets.token_urlsafe(1200)
        self.scopes[token] = form["scope"]
        return Reply(
            200, {"token_type": "Bearer", "expires_in": self.expires_in, "access_token": token}
        )


def _refusal(status, error, description):
    return Reply(status, {"error": error, "error_description": description})
