"""Mail through Microsoft Graph."""

import base64
import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import quote

from freshline.config.addresses import split_address
from freshline.config.mail import GraphMailService
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.services.entra import EntraClient
from freshline.services.http import Http, Unanswered, error_text
from freshline.services.mail.message import Mail, MaybeSent, Refusal, encode

_REMEDIES = {
    403: "The application needs the Mail.Send permission for this mailbox.",
    404: "The service's `from` must be a mailbox of the tenant.",
    413: "Graph takes about 2 MB of pictures and files in one mail. Send less, or use SMTP.",
}


@contextmanager
def open_graph(service: GraphMailService, deadline: Deadline) -> Iterator["Graph"]:
    with Http("Microsoft Graph", service) as http:
        client = EntraClient(http, service, f"{service.url}/.default")
        client.tokens.token(deadline)
        yield Graph(service, client, deadline)


@dataclasses.dataclass(frozen=True)
class Graph:
    service: GraphMailService
    client: EntraClient
    deadline: Deadline

    def send(self, mail: Mail, recipients: Sequence[str]) -> list[Refusal]:
        def wanted(addresses: Sequence[str]) -> list[str]:
            chosen = {address.lower() for address in recipients}
            return [each for each in addresses if split_address(each)[1].lower() in chosen]

        # Graph has no envelope: it delivers to whoever the headers name.
        mail = dataclasses.replace(
            mail, to=wanted(mail.to), cc=wanted(mail.cc), bcc=wanted(mail.bcc)
        )
        mailbox = quote(split_address(self.service.sender)[1], safe="@")
        try:
            response = self.client.request(
                "POST",
                f"{self.service.url}/v1.0/users/{mailbox}/sendMail",
                self.deadline,
                content=base64.b64encode(encode(mail, self.service.sender, with_bcc=True)),
                headers={"Content-Type": "text/plain"},
            )
        except Unanswered as error:
            raise MaybeSent(error.message) from None
        if not response.is_success:
            raise FreshlineError(
                f"Microsoft Graph refused the mail: {error_text(response)}.",
                remedy=_REMEDIES.get(response.status_code, ""),
            )
        return []
