"""The form of a service."""

import typing
from collections.abc import Sequence
from typing import Any

from fastapi import HTTPException
from pydantic import BaseModel

from freshline.config.addresses import MAIL_SERVICE_TYPES
from freshline.config.file_services import service_for
from freshline.config.reader import models_in
from freshline.config.services import Service
from freshline.config.storage import RemoteUrl
from freshline.errors import FreshlineError
from freshline.web.editors.edit import Edit, Entry
from freshline.web.fields import Field, fields_of

_NAMES = {
    "smtp": "Mail server",
    "graph": "Microsoft 365 mail",
    "outbox": "Mail to a folder",
    "tableau": "Tableau",
    "powerbi": "Power BI",
    "sharepoint": "SharePoint",
    "sftp": "Files by SFTP",
    "ftp": "Files by FTP",
    "smb": "Files on a Windows share",
    "http": "Files on the web",
    "s3": "Files in Amazon S3",
    "azure": "Files in Azure",
    "gcs": "Files in Google Cloud",
}
_TRIAL = "test of the login"


def service_models() -> dict[str, type[BaseModel]]:
    models = {typing.get_args(m.model_fields["type"].annotation)[0]: m for m in models_in(Service)}
    return {kind: models[kind] for kind in (*_NAMES, *models)}


def service_label(kind: str) -> str:
    return _NAMES.get(kind, kind.title())


class ServiceEdit(Edit):
    section, noun = "services", "service"

    def kind_of(self, entry: Entry, asked: str) -> str:
        if (kind := str(entry.get("type", asked))) not in (kinds := service_models()):
            raise HTTPException(404, f"A service is one of {', '.join(kinds)}.")
        return kind

    def fields(self) -> Sequence[Field]:
        return fields_of(service_models()[self.kind], leave_out=["type"], all_main=True)

    def to_form(self, written: Any) -> Entry:
        return {key: value for key, value in super().to_form(written).items() if key != "type"}

    def from_form(self, entry: Entry) -> Any:
        return {"type": self.kind} | entry

    def first_texts(self) -> dict[str, str]:
        name = "mail" if self.kind in MAIL_SERVICE_TYPES else self.kind
        return {} if name in self.entries else {"name": name}

    def dependents(self) -> str:
        config = self.config
        users = [action for action in config.actions if config.service_name(action) == self.name]
        places: list[tuple[str, object]] = [(n, table.file) for n, table in config.entries.items()]
        for name, action in config.actions.items():
            places += [(name, place) for place in action.work.places()]
        own = config.services.get(self.name)
        for step, place in places:
            if isinstance(place, RemoteUrl) and service_for(place, config.services) is own:
                users.append(step)
        return self.used_by(users)

    def page_values(self) -> dict[str, Any]:
        return {
            "label": service_label(self.kind),
            "purpose": (service_models()[self.kind].__doc__ or "").partition("\n")[0],
            "can_test": self.kind in MAIL_SERVICE_TYPES,
        }

    def test(self) -> str:
        """Sign in to a mail service, by planning a mail that is never saved or sent."""
        from freshline.runs.project import Project

        name = self.typed_name or self.noun
        mail = {"service": name, "email": {"to": "nobody@example.org", "subject": _TRIAL}}
        sections = {"services": {name: self.entry()}, "actions": {_TRIAL: mail}}
        with Project(self.trial(sections)) as project:
            [step] = project.plan(_TRIAL)
        if not step.ok:
            raise FreshlineError("\n".join(step.lines))
        return "The service can be used. No mail was sent."
