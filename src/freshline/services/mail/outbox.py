"""A folder that takes the place of a mail server."""

import re
from collections.abc import Sequence

from freshline.config.mail import OutboxService
from freshline.services.files import write_whole
from freshline.services.mail.message import Mail, Refusal, encode


class Outbox:
    def __init__(self, service: OutboxService) -> None:
        self._service = service

    def send(self, mail: Mail, recipients: Sequence[str]) -> list[Refusal]:
        folder = self._service.path
        words = "-".join(re.findall(r"\w+", mail.subject.lower()))[:40].strip("-")
        ending = "-" + re.sub(r"\W", "", mail.id)[-32:] + ".eml"
        fresh = folder / f"{mail.date:%Y%m%d-%H%M%S}-{words}{ending}"
        # A repeat replaces its first copy, as it would in a mailbox.
        path = next(folder.glob(f"*{ending}"), fresh)
        write_whole(path, encode(mail, self._service.sender, with_bcc=True))
        return []
