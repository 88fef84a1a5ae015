"""The `powerbi` action."""

from typing import Any

from freshline.actions.context import ActionContext
from freshline.actions.dashboard import Dashboard
from freshline.actions.dashboard.verify import DashboardRows, Mismatch
from freshline.config.exports import ExportChoice
from freshline.config.powerbi import PowerBiAction, PowerBiService, PowerBiVerify
from freshline.errors import FreshlineError
from freshline.services.powerbi.client import Api, Model, is_dax_query, open_client
from freshline.services.powerbi.refreshes import SHARED_QUOTA, PowerBiRefreshes
from freshline.services.powerbi.reports import Report
from freshline.wording import listing

_QUOTA_WARNING = SHARED_QUOTA - 2
# In the action's memory: the model that had all the data at the last success, and its `tables`.
_UP_TO_DATE = "up_to_date"


class PowerBi(Dashboard):
    def __init__(self, context: ActionContext) -> None:
        super().__init__(context)
        assert context.action.powerbi
        self._settings: PowerBiAction = context.action.powerbi
        self._found: Model | None = None

    @property
    def _api(self) -> Api:
        service = self.context.service(PowerBiService)
        key = f"powerbi:{self.context.config.service_name(self.context.name)}"
        client = self.context.host.shared(key, lambda: open_client(service))
        return Api(client, service, self.context.deadline)

    @property
    def _model(self) -> Model:
        self._found = self._found or self._api.find_model(self._settings.model)
        return self._found

    @property
    def _model_and_tables(self) -> list[Any]:
        return [self._model.id, {name: list(of) for name, of in self._settings.tables.items()}]

    def run(self) -> str:
        memory = self.context.memory
        try:
            said = super().run()
        except Mismatch:
            memory.put(_UP_TO_DATE, None)
            raise
        memory.put(_UP_TO_DATE, self._model_and_tables if self._settings.refresh else None)
        return said

    def subject(self) -> str:
        return str(self._model)

    def extent(self) -> str:
        tables = self._tables_to_refresh()
        return f", only {listing(tables)}" if tables else ""

    def refresher(self) -> PowerBiRefreshes | None:
        if not self._settings.refresh:
            return None
        refreshes = PowerBiRefreshes(self._api, self._model, self._tables_to_refresh())
        if self._model.dedicated is False and (used := refreshes.used_quota()) >= _QUOTA_WARNING:
            self.context.reporter.warn(
                f"The {self._model} had already used {used} of its {SHARED_QUOTA} daily refreshes."
            )
        return refreshes

    def read_back(self, check: PowerBiVerify) -> DashboardRows:
        return DashboardRows(self._api.query(self._model, check.dax))

    def warm(self, view: str) -> None:
        if is_dax_query(view):
            self._api.query(self._model, view)
        else:
            self.fetch_export(ExportChoice(view=view, format="pdf"))

    def find_views(self) -> None:
        for check in self._settings.verify:
            self.read_back(check)
        for view in self._settings.warm:
            if not is_dax_query(view):
                self.find_export(ExportChoice(view=view, format="pdf"))

    def find_export(self, choice: ExportChoice) -> None:
        self._exported(choice)

    def fetch_export(self, choice: ExportChoice) -> tuple[str, bytes]:
        report, page, condition = self._exported(choice)
        name = page["displayName"] if page else report.name
        return name, report.export(str(choice.format), page, condition)

    def _exported(self, choice: ExportChoice) -> tuple[Report, Any, str]:
        if choice.format == "csv":
            raise FreshlineError(
                "Power BI exports a report as png or pdf, not csv.",
                remedy="For the rows, attach the warehouse table to the mail.",
            )
        if self._model.dedicated is False:
            raise FreshlineError(
                f"Power BI exports only from a dedicated capacity, and the {self._model} is on "
                "a shared one.",
                remedy="Show warehouse tables in the mail instead.",
            )
        report = Report.find(self._api, self._model, self._settings.report)
        # Several pages as PNG would arrive as a zip file.
        page = report.page(choice.view) if choice.view or choice.format == "png" else None
        return report, page, report.condition(choice.filters)

    def _tables_to_refresh(self) -> list[str]:
        """The model's tables with new data; none where the whole model must be refreshed."""
        context, sources = self.context, self._settings.tables
        if context.memory.get(_UP_TO_DATE) != self._model_and_tables:
            return []
        mapped = {step for steps in sources.values() for step in steps}
        for step in context.config.needs[context.name]:
            if step in context.config.actions:
                return []
            if step in context.changed_tables and step not in mapped:
                return []
        if not self._model.dedicated or context.changed_tables >= mapped:
            return []
        return [table for table, steps in sources.items() if context.changed_tables & set(steps)]
