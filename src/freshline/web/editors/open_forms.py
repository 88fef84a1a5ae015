"""What the server remembers of the forms that are open. Nothing here outlasts a restart."""

import threading
from dataclasses import dataclass, field

_MOST_FORMS = 200


@dataclass
class OpenForm:
    secrets: dict[str, str] = field(default_factory=dict)
    """Those that were typed into it, by the names that they will have in .env."""
    address: str = ""
    texts: dict[str, str] = field(default_factory=dict)
    """What it held when it was left for another form."""


class OpenForms:
    def __init__(self) -> None:
        self.saving = threading.Lock()
        self.last_save = ("", "")
        """A digest of the request and of the file that it left, and the page that followed."""
        self._forms: dict[str, OpenForm] = {}
        self._lock = threading.Lock()

    def get(self, form_id: str) -> OpenForm:
        """What is remembered of a form. The one that was used longest ago makes room."""
        with self._lock:
            form = self._forms[form_id] = self._forms.pop(form_id, OpenForm())
            if len(self._forms) > _MOST_FORMS:
                del self._forms[next(iter(self._forms))]
            return form

    def close(self, form_id: str) -> None:
        with self._lock:
            self._forms.pop(form_id, None)
