"""Alerts and heartbeats on their way out. Each channel's copy is retried by itself."""

from __future__ import annotations

import hashlib
import html
import json
import logging
import uuid
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from freshline.config import Config
from freshline.config.alerts import Webhook, alert_service
from freshline.config.mail import GraphMailService, OutboxService, SmtpService
from freshline.config.remote import Remote
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.runs.database import Row, scrubbed, update
from freshline.runs.project import Project
from freshline.secrets import redact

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


def _webhooks(config: Config, jobs: list[str]) -> dict[str, Webhook]:
    own = (hook for job in jobs if job in config.jobs for hook in config.jobs[job].webhook)
    return {
        f"webhook {hashlib.sha256(hook.url.get_secret_value().encode()).hexdigest()[:8]}": hook
        for hook in (*config.alerts.webhook, *own)
    }


def _addresses(config: Config, jobs: list[str]) -> list[str]:
    own = (address for job in jobs if job in config.jobs for address in config.jobs[job].alert)
    return list(dict.fromkeys((*config.alerts.to, *own)))


def post(project: Project, notice: Notice) -> None:
    """Record a notice for delivery, in the caller's transaction."""
    log.log(logging.INFO if notice.level == "recovery" else logging.WARNING, "%s", notice.title)
    mail = [_MAIL] * bool(_addresses(project.config, notice.jobs))
    for channel in (*mail, *_webhooks(project.config, notice.jobs)):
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
    now = project.now()
    # The jobs' names are left unmasked, since they find the recipients.
    value = json.dumps(scrubbed(asdict(notice)) | {"jobs": notice.jobs})
    sql = "insert into freshline_notices (id, channel, value, raised_at, due_at) values (?,?,?,?,?)"
    project.store.database.write((sql, [uuid.uuid4().hex, channel, value, now, now]))


def undelivered(project: Project) -> list[str]:
    """A sentence about each alert that could not be delivered and is still being tried."""
    rows = project.store.database.rows(
        "select * from freshline_notices where error is not null order by raised_at"
    )
    return [f"The alert '{row['value']['title']}' has not gone out. {row['error']}" for row in rows]


def deliver(project: Project) -> None:
    """Send what is due. Several processes may call this at once; each notice goes to one."""
    database = project.store.database
    sql = "select * from freshline_notices where due_at <= ? order by raised_at, id"
    for row in database.rows(sql, project.now()):
        if _would_overtake(project, row):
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
            _send(project.config, row)
        except Exception as error:
            cause = redact(" ".join(str(error).split()))
            log.error("'%s' could not be delivered. %s", row["value"]["title"], cause)
            # A late heartbeat would tell the monitor something that may no longer be true.
            if row["channel"] != _HEARTBEAT and project.now() - row["raised_at"] < _GIVE_UP_AFTER:
                database.write(update("freshline_notices", {"error": cause}, "id = ?", row["id"]))
                continue
        database.write(("delete from freshline_notices where id = ?", [row["id"]]))


def _would_overtake(project: Project, row: Row) -> bool:
    """Whether this is a recovery, and the alert that it ends has yet to go out on its channel."""
    if row["value"]["level"] != "recovery" or row["channel"] == _HEARTBEAT:
        return False
    sql = "select value from freshline_notices where channel = ? and raised_at < ?"
    earlier = project.store.database.rows(sql, row["channel"], row["raised_at"])
    return any(other["value"]["jobs"] == row["value"]["jobs"] for other in earlier)


def _send(config: Config, row: Row) -> None:
    notice = Notice(**row["value"])
    if notice.run and config.alerts.pages:
        link = f"{config.alerts.pages}/runs/{quote(notice.run)}"
        notice = replace(notice, parts=[*notice.parts, link])
    if row["channel"] == _MAIL:
        _mail(config, notice, row)
    elif row["channel"] == _HEARTBEAT:
        if url := _heartbeat(config, notice):
            _call(config, "The heartbeat monitor", "GET", url)
    elif hook := _webhooks(config, notice.jobs).get(row["channel"]):
        url = hook.url.get_secret_value()
        _call(config, "The webhook", "POST", url, json=payload(hook.style, notice))
    else:
        raise FreshlineError("Its webhook is not in this machine's configuration.")


def _mail(config: Config, notice: Notice, row: Row) -> None:
    from freshline.services.mail import Mail, send_mail

    service = config.services.get(alert_service(config) or "")
    addresses = _addresses(config, notice.jobs)
    if addresses and isinstance(service, SmtpService | GraphMailService | OutboxService):
        mail = Mail(
            to=addresses,
            subject=f"[freshline] {notice.title}",
            text="\n\n".join(notice.parts),
            id=row["id"],
            date=row["raised_at"].astimezone(config.zone),
        )
        for refusal in send_mail(service, mail, Deadline(_SEND_SECONDS)):
            log.error("The mail server refused an alert for %s.", refusal)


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
