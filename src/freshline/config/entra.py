"""Settings of an application registered in Microsoft Entra ID."""

from pydantic import Field

from freshline.config.remote import Remote, ServiceUrl
from freshline.config.values import Secret


class EntraApp(Remote):
    """A service principal that signs in with a client secret."""

    tenant: str = Field(description="The directory (tenant) ID, or its domain name.")
    client_id: str = Field(description="The application (client) ID.")
    client_secret: Secret = Field(description="The value of one of its client secrets.")
    authority: ServiceUrl = Field(
        "https://login.microsoftonline.com", description="Where to sign in, in a national cloud."
    )
