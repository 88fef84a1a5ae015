from typing import Literal

from freshline.config.values import Settings
from freshline.config.work import Work


class TableauAction(Work):
    pass


class TableauService(Settings):
    type: Literal["tableau"]
