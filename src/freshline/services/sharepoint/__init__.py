"""Files in SharePoint and OneDrive, through Microsoft Graph."""

from freshline.services.sharepoint.drive import Conflict, Drive, Item

__all__ = ["Conflict", "Drive", "Item"]
