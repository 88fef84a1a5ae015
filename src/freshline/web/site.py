"""What the pages of one server share."""

import contextlib
import hmac
import secrets
import threading
from concurrent.futures import Future
from dataclasses import replace

from freshline.runs.changes import Undo
from freshline.runs.database import Database, StateError
from freshline.runs.figures import FigureReader
from freshline.runs.messages import command_line, some_of
from freshline.runs.request import RunRequest
from freshline.runs.results import RunResult
from freshline.schedule import LiveConfig, Worker, cancel_run, queue_run, workers
from freshline.web.accounts import Accounts, Visitor
from freshline.web.editors.open_forms import OpenForms
from freshline.web.repeats import Repeats
from freshline.web.throttle import Throttle


class Site:
    def __init__(self, live: LiveConfig, worker: Worker | None = None, url: str = "") -> None:
        """`url` is the address that people use, if it was given."""
        self.live, self.url, self.path = live, url, live.path
        self._worker = worker
        project = live.project
        self.accounts = Accounts(project.store.database, project.utc_now)
        self.throttle = Throttle(project.utc_now)
        self.repeats = Repeats(project.utc_now)
        # Totals take a while, so they do not share the worker's connection.
        self._for_figures = Database(project.config.state)
        self.figures = FigureReader(self._for_figures)
        self.setup_token = "" if self.accounts.has_admin() else secrets.token_urlsafe(24)
        self.open_forms = OpenForms()
        self.setting_up = threading.Lock()
        self._health: Future[bool] | None = None

    def close(self) -> None:
        self._for_figures.close()

    def is_setup_token(self, token: str) -> bool:
        matches = hmac.compare_digest(token.encode(), self.setup_token.encode())
        return bool(token) and matches and not self.accounts.has_admin()

    def wake_worker(self) -> None:
        if self._worker:
            self._worker.wake()

    def start(self, request: RunRequest, who: Visitor, by: str = "web") -> str:
        """Queue a run, and return its id."""
        run = queue_run(self.live.project, replace(request, triggered_by=by, user_name=who.name))
        self.wake_worker()
        if request.accept_only:
            what = f"Accepted the held load of {', '.join(request.accept_only)}."
        elif request.without:
            what = f"Reran what failed of {some_of(list(request.names)) or 'every step'}."
        else:
            what = f"Asked for: {command_line('run', *request.names, *request.options)}"
        self.accounts.record(who, what, run)
        return run

    def undo(self, table: str, version: str | None, who: Visitor, by: str = "web") -> Undo:
        done = self.live.project.undo(table, version=version, triggered_by=by, user_name=who.name)
        self.accounts.record(who, f"Undid the last load of {table}.", done.run)
        return done

    def cancel(self, run: RunResult, who: Visitor) -> None:
        if cancel_run(self.live.project, run.id, who.name):
            self.accounts.record(who, f"Cancelled the run {run.id}.", run.id)

    def health(self) -> Future[bool]:
        """Whether our worker would run a job. Callers share a check that is under way."""
        if not self._health or self._health.done():
            self._health = Future()
            # Unlike a pool's thread, this one does not keep the process from ending.
            threading.Thread(target=self._check_health, args=[self._health], daemon=True).start()
        return self._health

    def _check_health(self, answer: Future[bool]) -> None:
        alive = set()
        try:
            with contextlib.suppress(StateError):
                alive = {worker.id for worker in workers(self.live.project) if worker.is_alive}
        finally:
            ours = self._worker
            answer.set_result(ours.id in alive and ours.is_well if ours else bool(alive))
