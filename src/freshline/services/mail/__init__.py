"""Sending mail through any mail service."""

from collections.abc import Iterator
from contextlib import contextmanager

from freshline.config.mail import GraphMailService, MailService, OutboxService, SmtpService
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, PassingError
from freshline.services.mail.message import Attachment, Mail, Refusal, Transport

__all__ = ["Attachment", "Mail", "Refusal", "Transport", "connect", "send_mail"]


@contextmanager
def connect(service: MailService, deadline: Deadline) -> Iterator[Transport]:
    """Reach the service and sign in."""
    match service:
        case OutboxService():
            from freshline.services.mail.outbox import Outbox

            yield Outbox(service)
        case SmtpService():
            from freshline.services.mail.smtp import open_smtp

            with open_smtp(service, deadline) as smtp:
                yield smtp
        case GraphMailService():
            from freshline.services.mail.graph import open_graph

            with open_graph(service, deadline) as graph:
                yield graph


def send_mail(service: MailService, mail: Mail, deadline: Deadline | None = None) -> list[Refusal]:
    """Send one mail and return the recipients that were refused. Raises if all of them were."""
    with connect(service, deadline or Deadline(120)) as transport:
        refusals = transport.send(mail, mail.recipients)
    if len(refusals) == len(mail.recipients):
        fault = PassingError if any(refusal.passing for refusal in refusals) else FreshlineError
        raise fault(f"The mail server refused {', '.join(map(str, refusals))}.")
    return refusals
