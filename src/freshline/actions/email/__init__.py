"""The `email` action: one mail per recipient group, once per change.

Most runs have no mail to send, so what composes one is imported on first use.
"""

from __future__ import annotations

import dataclasses
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from freshline.actions import ActionRunner
from freshline.actions.context import Skipped
from freshline.actions.email.deliveries import DeliveryLog
from freshline.config.mail import EmailAction, MailService
from freshline.errors import FreshlineError, RetryableError
from freshline.faultpoints import fault_point
from freshline.services.mail import Mail, Refusal, Transport, connect, send_mail
from freshline.services.mail.message import bare_addresses
from freshline.wording import count, listing

if TYPE_CHECKING:
    from freshline.actions.email.groups import Audience

_MOST_FAULTS = 10


class Email(ActionRunner):
    @property
    def _settings(self) -> EmailAction:
        assert self.context.action.email
        return self.context.action.email

    @property
    def _service(self) -> MailService:
        config = self.context.config
        service = config.services[config.service_name(self.context.name) or ""]
        assert isinstance(service, MailService)
        return service

    def check_when(self) -> None:
        """`run` asks for each group."""

    def plan(self) -> str:
        from freshline.actions.email.compose import Composer
        from freshline.actions.email.groups import audiences
        from freshline.actions.email.rows import Rows

        context = self.context
        with connect(self._service, context.deadline):
            pass
        everyone = audiences(context, self._settings)
        for fault in _faults(everyone.values()):
            context.reporter.warn(fault)
        due = [audience for audience in everyone.values() if audience.group.everyone]
        with Rows(context, len(due)) as rows:
            composer = Composer(context, self._settings, rows)
            composer.check(due)
            left_out = [a for a in due if context.tables_exist and not composer.is_due(a)]
        verb = self._verb("send", "write")
        if self._settings.groups_from and not context.tables_exist:
            return f"Would {verb} a mail for each row of groups_from."
        people = bare_addresses([to for audience in due for to in audience.group.everyone])
        said = f"Would {verb} {self._summary(len(due), people)}."
        if left_out:
            said += f"\nAs the data stands, `when` would stop {count(len(left_out), 'mail')}."
        return said

    def run(self) -> str:
        from freshline.actions.email.groups import audiences, hold_a_jump

        everyone = audiences(self.context, self._settings)
        if not everyone:
            raise Skipped("groups_from returned no rows")
        if self._settings.groups_from:
            hold_a_jump(self.context, everyone)
        deliveries = DeliveryLog(self.context)
        pending = {key: a for key, a in everyone.items() if deliveries.pending(key, a.group)}
        refusals: list[Refusal] = []
        # On disk, since each group's mail may have large attachments.
        with tempfile.TemporaryFile() as spool:
            # All are made first, so that one bad filter stops them all. That can also take longer
            # than a server keeps an idle connection.
            due = []
            for key, mail in self._composed(pending):
                pickle.dump(mail, spool)
                due.append(key)
            spool.seek(0)
            if due:
                with connect(self._service, self.context.deadline) as transport:
                    for key in due:
                        mail = pickle.load(spool)
                        refusals += self._deliver(transport, deliveries, key, everyone[key], mail)
        left_out = pending.keys() - due
        wanted = {key: audience for key, audience in everyone.items() if key not in left_out}
        if not wanted:
            raise Skipped("its `when` query returned no rows")
        said = self._outcome(deliveries, wanted, refusals)
        deliveries.finish()
        if left_out:
            names = listing(f"'{everyone[key].name}'" for key in sorted(left_out))
            self.context.reporter.log(f"`when` returned no rows for {names}.")
            said += f" `when` returned no rows for {count(len(left_out), 'other group')}."
        return said

    def _composed(self, pending: dict[str, Audience]) -> Iterator[tuple[str, Mail]]:
        from freshline.actions.email.compose import Composer
        from freshline.actions.email.rows import Rows

        with Rows(self.context, len(pending)) as rows:
            composer = Composer(self.context, self._settings, rows)
            for key, audience in pending.items():
                if composer.is_due(audience):
                    yield key, composer.mail(audience)

    def _deliver(
        self, transport: Transport, deliveries: DeliveryLog, key: str, to: Audience, mail: Mail
    ) -> list[Refusal]:
        mail = dataclasses.replace(mail, id=deliveries.message_id(key))

        def record(accepted: list[str]) -> None:
            fault_point("mail-accepted")
            deliveries.record(key, accepted)
            fault_point("mail-recorded")
            self.context.reporter.log(f"'{mail.subject}' was accepted for {listing(accepted)}.")

        recipients = deliveries.pending(key, to.group)
        return send_mail(transport, mail, recipients, record, self.context.deadline)

    def _outcome(
        self, deliveries: DeliveryLog, wanted: dict[str, Audience], refusals: list[Refusal]
    ) -> str:
        accepted = (deliveries.accepted(key, each.group) for key, each in wanted.items())
        served = [addresses for addresses in accepted if addresses]
        people = bare_addresses([address for addresses in served for address in addresses])
        done = f"{self._verb('Sent', 'Wrote')} {self._summary(len(served), people)}."
        refused = [f"The mail server refused {listing(map(str, refusals))}."] if refusals else []
        problem = " ".join([*refused, *_faults(wanted.values())])
        so_far = f"{done} They will not get it again." if served else "No mail was sent."
        if any(refusal.temporary for refusal in refusals):
            raise RetryableError(f"{problem} {so_far}", remedy="Run again later.")
        if len(served) < len(wanted):
            wrong = "the address" if refusals else "the rows of groups_from"
            raise FreshlineError(f"{problem} {so_far}", remedy=f"Correct {wrong} and run again.")
        if problem:
            self.context.reporter.warn(f"{problem} Correct or remove the address.")
        return done

    def _verb(self, sending: str, writing: str) -> str:
        return writing if self._service.type == "outbox" else sending

    def _summary(self, mails: int, people: list[str]) -> str:
        whom = listing(people) if 0 < len(people) <= 3 else count(len(people), "recipient")
        service = self._service
        if service.type == "outbox":
            return f"{count(mails, 'mail')} for {whom} to the folder {service.path.name}"
        return f"{count(mails, 'mail')} to {whom}"


def _faults(everyone: Iterable[Audience]) -> list[str]:
    faults = [fault for audience in everyone for fault in audience.faults]
    more = len(faults) - _MOST_FAULTS
    return [*faults[:_MOST_FAULTS], f"There are {more:,} more like it."] if more > 1 else faults
