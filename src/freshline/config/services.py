"""Every kind of outside service."""

from typing import Annotated

from pydantic import Field

from freshline.config.excel import SharePointService
from freshline.config.file_services import FileService
from freshline.config.mail import GraphMailService, OutboxService, SmtpService
from freshline.config.powerbi import PowerBiService
from freshline.config.tableau import TableauService

Service = Annotated[
    TableauService
    | PowerBiService
    | SmtpService
    | GraphMailService
    | OutboxService
    | SharePointService
    | FileService,
    Field(discriminator="type"),
]
