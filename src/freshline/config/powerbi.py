from typing import Literal

from freshline.config.values import Settings
from freshline.config.work import Work


class PowerBiAction(Work):
    pass


class PowerBiService(Settings):
    type: Literal["powerbi"]
