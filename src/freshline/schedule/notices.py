"""Alerts and heartbeats on their way out. Each channel's copy is retried by itself."""

from __future__ import annotations

import hashlib
import html
import json
import logging
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from freshline.config import Config
from freshline.config.alerts import Webhook
from freshline.config.mail import MailService
from freshline.config.references import alert_service
from freshline.config.remote import Remote
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.runs.database import Row, scrubbed, update
from freshline.runs.project import Project
from freshline.secrets import redact
from freshline.wording import listing

if TYPE_CHECKING:
    from freshline.services.mail import Refusal

log = logging.getLogger("freshline.worker")

_SEND_SECONDS = 30
_GIVE_UP_AFTER = timedelta(days=2)
_LONGEST_PAUSE_MINUTES = 60
# Teams documents a limit of 28 KB, but has been seen to refuse half as much.
_MOST_BYTES, _MOST_CHARACTERS = 13_000, 1000
_MAIL, _HEARTBEAT = "mail", "heartbeat"
_TEAMS_COLOURS = {"trouble": "Attention", "warning": "Warning", "recovery": "Good"}


@dataclass(frozen=True)
class Notice:
    level: str
    """`trouble`, `warning` or `recovery`."""
    title: str
    parts: list[str]
    jobs: list[str]
    """Whose recipients get it, besides those under `alerts`."""
    run: str | None = None
    mailed: list[int] = field(default_factory=list)
    """The `_hash` of each address that has had it."""


def _webhooks(config: Config, jobs: list[str]) -> dict[str, Webhook]:
    own = (hook for job in jobs if job in config.jobs for hook in config.jobs[job].webhook)
    # A channel's name is stored, and a URL is a secret, so the name has only its digest.
    return {
        f"webhook {hashlib.sha256(hook.url.get_secret_value().encode()).hexdigest()[:8]}": hook
        for hook in (*config.alerts.webhook, *own)
    }


def _addresses(config: Config, jobs: list[str]) -> list[str]:
    own = (address for job in jobs if job in config.jobs for address in config.jobs[job].alert)
    return list(dict.fromkeys((*config.alerts.to, *own)))


def channels(config: Config, notice: Notice) -> list[str]:
    return [_MAIL] * bool(_addresses(config, notice.jobs)) + list(_webhooks(config, notice.jobs))


def post(project: Project, notice: Notice) -> None:
    """Record a notice for delivery, in the caller's transaction."""
    log.log(logging.INFO if notice.level == "recovery" else logging.WARNING, "%s", notice.title)
    for channel in channels(project.config, notice):
        _store(project, channel, notice)


def ping(project: Project, job: str | None = None) -> None:
    """Record a call of a job's heartbeat URL or, with no job, of the project's."""
    notice = Notice("recovery", "heartbeat", [], [] if job is None else [job])
    if _heartbeat(project.config, notice):
        _store(project, _HEARTBEAT, notice)


def _heartbeat(config: Config, notice: Notice) -> str | None:
    settings = config.jobs.get(notice.jobs[0]) if notice.jobs else config.alerts
    return settings.heartbeat.get_secret_value() if settings and settings.heartbeat else None


def _store(project: Project, channel: str, notice: Notice) -> None:
    now, value = project.now(), _stored(notice)
    sql = "insert into freshline_notices (id, channel, value, raised_at, due_at) values (?,?,?,?,?)"
    project.store.database.write((sql, [uuid.uuid4().hex, channel, value, now, now]))


def _stored(notice: Notice) -> str:
    # The jobs' names are left unmasked, since they find the recipients.
    return json.dumps(scrubbed(asdict(notice)) | {"jobs": notice.jobs})


def undelivered(project: Project) -> list[str]:
    """A sentence about each alert that could not be delivered and is still being tried."""
    rows = project.store.database.rows(
        "select * from freshline_notices where error is not null order by raised_at"
    )
    return [f"The alert '{row['value']['title']}' has not gone out. {row['error']}" for row in rows]


def are_stuck(project: Project, since: datetime) -> bool:
    """Whether an alert that was raised before `since` has reached nobody on its channel."""
    sql = "select value from freshline_notices where error is not null and raised_at < ?"
    return any(not row["value"]["mailed"] for row in project.store.database.rows(sql, since))


def deliver(project: Project) -> None:
    """Send what is due. Several processes may call this at once; each notice goes to one."""
    database = project.store.database
    sql = "select * from freshline_notices where due_at <= ? order by raised_at, id"
    for row in database.rows(sql, project.now()):
        # A recovery must not arrive before the alert that it ends.
        if any(not earlier.mailed for earlier in _earlier_alerts(project, row)):
            continue
        # Moving the time claims the notice, and is its retry should this process die.
        pause = timedelta(minutes=min(2 ** row["attempts"], _LONGEST_PAUSE_MINUTES))
        claim = {"attempts": row["attempts"] + 1, "due_at": project.utc_now() + pause}
        where = "id = ? and attempts = ?"
        if not database.write(
            update("freshline_notices", claim, where, row["id"], row["attempts"])
        ):
            continue
        try:
            _send(project, row)
        except Exception as error:
            cause = redact(" ".join(str(error).split()))
            log.error("'%s' could not be delivered. %s", row["value"]["title"], cause)
            # A late heartbeat would tell the monitor something that may no longer be true.
            if row["channel"] != _HEARTBEAT and project.now() - row["raised_at"] < _GIVE_UP_AFTER:
                database.write(update("freshline_notices", {"error": cause}, "id = ?", row["id"]))
                continue
        database.write(("delete from freshline_notices where id = ?", [row["id"]]))


def _earlier_alerts(project: Project, row: Row) -> list[Notice]:
    """For a recovery, the alerts that it ends and that are still on their way on its channel."""
    if row["value"]["level"] != "recovery" or row["channel"] == _HEARTBEAT:
        return []
    sql = "select value from freshline_notices where channel = ? and raised_at < ?"
    earlier = project.store.database.rows(sql, row["channel"], row["raised_at"])
    notices = (Notice(**other["value"]) for other in earlier)
    return [notice for notice in notices if notice.jobs == row["value"]["jobs"]]


def _send(project: Project, row: Row) -> None:
    config, notice = project.config, Notice(**row["value"])
    if notice.run and config.alerts.pages:
        link = f"{config.alerts.pages}/runs/{quote(notice.run)}"
        notice = replace(notice, parts=[*notice.parts, link])
    if row["channel"] == _MAIL:
        _mail(project, notice, row)
    else:
        send_now(config, row["channel"], notice, row["raised_at"])


def send_now(config: Config, channel: str, notice: Notice, now: datetime) -> None:
    """Try once, without the state database. Raises unless somebody has the notice."""
    if channel == _MAIL:
        accepted: list[str] = []
        refusals = _send_mail(config, notice, uuid.uuid4().hex, now, None, accepted.extend)
        if not accepted:
            raise FreshlineError(f"The mail server refused {listing(map(str, refusals))}.")
    elif channel == _HEARTBEAT:
        if url := _heartbeat(config, notice):
            _call(config, "The heartbeat monitor", "GET", url)
    elif hook := _webhooks(config, notice.jobs).get(channel):
        url = hook.url.get_secret_value()
        _call(config, "The webhook", "POST", url, json=payload(hook.style, notice))
    else:
        raise FreshlineError("Its webhook is not in this machine's configuration.")


def _hash(address: str) -> int:
    """A number, since stored text is masked, and a password may spell a part of an address."""
    return uuid.uuid5(uuid.NAMESPACE_URL, address.lower()).int


def _mail(project: Project, notice: Notice, row: Row) -> None:
    """Mail those who have not had the notice. Raises while another try could reach more of them."""
    from freshline.services.mail.message import bare_addresses

    if not (addresses := bare_addresses(_addresses(project.config, notice.jobs))):
        return
    stored, earlier = Notice(**row["value"]), _earlier_alerts(project, row)
    pending = [address for address in addresses if _hash(address) not in stored.mailed]
    due = [address for address in pending if all(_hash(address) in each.mailed for each in earlier)]

    def record(accepted: list[str]) -> None:
        stored.mailed.extend(map(_hash, accepted))
        sql = "update freshline_notices set value = ? where id = ?"
        project.store.database.write((sql, [_stored(stored), row["id"]]))

    refusals = _send_mail(project.config, notice, row["id"], row["raised_at"], due, record)
    if refusals and (not stored.mailed or any(refusal.temporary for refusal in refusals)):
        raise FreshlineError(f"The mail server refused {listing(map(str, refusals))}.")
    for refusal in refusals:
        log.error("The mail server refused an alert for %s.", refusal)
    if behind := [address for address in pending if address not in due]:
        raise FreshlineError(f"The alert before it has not yet reached {listing(behind)}.")


def _send_mail(
    config: Config,
    notice: Notice,
    message_id: str,
    raised_at: datetime,
    only: list[str] | None,
    record: Callable[[list[str]], None],
) -> list[Refusal]:
    from freshline.services.mail import Mail, connect, send_mail

    service = config.services[alert_service(config) or ""]
    assert isinstance(service, MailService)
    mail = Mail(
        to=_addresses(config, notice.jobs),
        subject=f"[freshline] {notice.title}",
        text="\n\n".join(notice.parts),
        id=message_id,
        date=raised_at.astimezone(config.zone),
    )
    deadline = Deadline(_SEND_SECONDS)
    recipients = mail.recipients if only is None else only
    with connect(service, deadline) as transport:
        return send_mail(transport, mail, recipients, record, deadline)


def _call(config: Config, service: str, method: str, url: str, **options: Any) -> None:
    from freshline.services.http import error_text
    from freshline.services.teams import WebhookHttp

    with WebhookHttp(service, Remote.model_construct(ca_file=config.alerts.ca_file)) as http:
        response = http.request(method, url, Deadline(_SEND_SECONDS), **options)
    if not response.is_success:
        raise FreshlineError(f"{service} refused it: {error_text(response)}.")


def payload(style: str, notice: Notice) -> dict[str, Any]:
    """A webhook's body. One that is too long keeps its first parts, and its last."""
    body, kept = _body(style, notice), len(notice.parts) - 1
    while kept > 0 and len(json.dumps(body)) > _MOST_BYTES:
        kept //= 2
        parts = [*notice.parts[:kept], "[cut]", notice.parts[-1]]
        body = _body(style, replace(notice, parts=parts))
    return body


def _body(style: str, notice: Notice) -> dict[str, Any]:
    """Names and values from the data stay text, not mentions or links."""
    title, *parts = (
        text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]} [cut]"
        for text in (notice.title, *notice.parts)
    )
    text = "\n\n".join((title, *parts))
    if style == "slack":
        return {"text": html.escape(text, quote=False), "mrkdwn": False}
    if style == "json":
        facts = {"level": notice.level, "title": title, "run": notice.run}
        return facts | {"text": text, "jobs": list(filter(None, notice.jobs))}
    heading = {"text": title, "weight": "Bolder", "color": _TEAMS_COLOURS[notice.level]}
    lines = [heading, *({"text": line} for part in parts for line in part.splitlines() if line)]
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        # Unlike a TextBlock, a TextRun is not read as Markdown.
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", **x}]} for x in lines],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}
