"""Remote places that hold files: one small contract, and a client for each kind of server."""

from collections.abc import Mapping
from typing import Any

from freshline.config.file_services import service_for
from freshline.config.storage import RemoteUrl
from freshline.deadline import Deadline
from freshline.errors import import_extra
from freshline.services.storage.contract import Entry, Store

__all__ = ["Entry", "Store", "open_store"]

# For each type of service: the module and class of its client, and the extra that it needs.
_CLIENTS = {
    "http": ("web", "WebStore", ""),
    "sharepoint": ("sharepoint", "SharePointStore", "microsoft"),
    "ftp": ("ftp", "FtpStore", "ftp"),
    "sftp": ("sftp", "SftpStore", "sftp"),
    "smb": ("smb", "SmbStore", "smb"),
    **dict.fromkeys(("s3", "azure", "gcs"), ("cloud", "CloudStore", "cloud")),
}


def open_store(url: RemoteUrl, services: Mapping[str, Any], deadline: Deadline) -> Store:
    """A client for the URL's server. It connects on first use, and has to be closed."""
    module, name, extra = _CLIENTS[url.service_type]
    kind: type[Store] = getattr(import_extra(f"{__name__}.{module}", extra), name)
    return kind(url, service_for(url, services), deadline)
