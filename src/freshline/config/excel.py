from typing import Literal

from freshline.config.values import Settings
from freshline.config.work import Work


class ExcelAction(Work):
    pass


class SharePointService(Settings):
    type: Literal["sharepoint"]
