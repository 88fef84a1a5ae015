"""Work that follows the tables. Each kind of action is the module or package of its name."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from freshline.errors import FreshlineError

if TYPE_CHECKING:
    from freshline.actions.context import ActionContext, Export
    from freshline.config.mail import ExportRequest


class Performer(ABC):
    """Carries out one action. A kind's module names its subclass `PERFORMER`.

    Methods end a step by raising `PassingError`, `Waiting` or `FreshlineError`.
    """

    def __init__(self, context: ActionContext) -> None:
        self.context = context

    @abstractmethod
    def run(self) -> str:
        """Do the work, which may have been begun before a crash, and say what was done."""

    @abstractmethod
    def plan(self) -> str:
        """Test logins, find what is named and say what would be done. Write nothing."""

    def is_stale(self) -> bool:
        """Whether there is work to do even though nothing that the action needs has changed."""
        return False

    def check_export(self, request: ExportRequest) -> None:  # noqa: B027
        """For `plan`: raise if `export` would not find or could not make what is asked."""

    def export(self, request: ExportRequest) -> Export:
        """A picture or document of what the action refreshed, for a mail."""
        raise FreshlineError(f"'{self.context.name}' has nothing to show in a mail.")


def performer(context: ActionContext) -> Performer:
    module = importlib.import_module(f"{__name__}.{context.action.kind}")
    chosen: type[Performer] = module.PERFORMER
    return chosen(context)
