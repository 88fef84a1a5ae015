"""How the parts of a configuration refer to each other: names, services and tables."""

from collections.abc import Collection, Iterable

from freshline.config.addresses import MAIL_SERVICE_TYPES
from freshline.config.queries import Scan, scan
from freshline.config.sections import Sections
from freshline.config.storage import RemoteUrl
from freshline.config.urls import DatabaseUrl
from freshline.config.values import Misplaced
from freshline.errors import FreshlineError, suggest
from freshline.names import ALL_TABLES, BOOKKEEPING_PREFIX, TableName
from freshline.registry import SOURCES, WAREHOUSES, Group


def check_schemes(config: Sections) -> None:
    """Import the plug-ins that URLs name. A built-in database's driver waits for its first use."""
    if not config.warehouse.url.is_built_in:
        _plugin_at(config.warehouse.url, WAREHOUSES, "warehouse")
    for name, source in config.sources.items():
        if source.url.is_built_in:
            continue
        kind, scheme = _plugin_at(source.url, SOURCES, "sources", name), source.url.engine
        if hasattr(kind, "Settings"):
            message = f"{scheme} takes no URL. Name it in a table, as in {scheme}: {{...}}"
            raise Misplaced(message, "sources", name)
        for step, table in config.tables.items():
            if table.source == name and table.sql and not getattr(kind, "runs_sql", True):
                raise Misplaced(f"A {scheme}:// source runs no SQL.", "tables", step, "sql")


def _plugin_at(url: DatabaseUrl, group: Group, *keys: str) -> object:
    if url.engine not in group.names():
        raise Misplaced(f"'{url.engine}://' cannot be a {group.noun}.", *keys)
    try:
        return group.load(url.engine)
    except FreshlineError as error:
        raise Misplaced(str(error), *keys) from error


def check_names(config: Sections) -> None:
    sections: dict[str, Collection[str]] = {
        "tables": config.tables,
        "actions": config.actions,
        "jobs": config.jobs,
    }
    taken: dict[str, str] = {}
    for section, names in sections.items():
        for name in names:
            if name == ALL_TABLES or not name.strip() or not name.isprintable():
                raise Misplaced(f"{name!r} cannot be used as a name.", section, name)
            if taken.setdefault(name, section) != section:
                raise Misplaced(f"'{name}' is already a name under {taken[name]}.", section, name)
    _check_tables(config)
    _check_checks(config)
    patterns = (table.pattern for table in config.tables.values() if table.pattern)
    steps = {*config.tables, *config.actions, *patterns, ALL_TABLES}
    for name, table in config.tables.items():
        _require(table.needs, steps, "table or action", "tables", name, "needs")
    for name, action in config.actions.items():
        service_of(config, name)
        for place in action.work.places():
            _check_place(config, place, "actions", name, action.kind)
        if action.dbt and config.warehouse.url.engine not in action.dbt.adapters:
            problem = "The dbt action needs a DuckDB or PostgreSQL warehouse. Use a command."
            raise Misplaced(problem, "actions", name, "dbt")
        _require(action.needs, steps, "table or action", "actions", name, "needs")
        _require(action.work.named_steps(), steps, "table or action", "actions", name, action.kind)
    for name, job in config.jobs.items():
        _require(job.run, steps, "table or action", "jobs", name, "run")
        _require(job.credentials, config.sources, "source", "jobs", name, "credentials")


def _require(names: Iterable[str], known: Collection[str], what: str, *keys: str) -> None:
    for name in names:
        if name not in known:
            raise Misplaced(f"There is no {what} '{name}'.{suggest(name, known)}", *keys)


def _check_tables(config: Sections) -> None:
    filling: dict[str, list[str]] = {}
    for name, table in config.tables.items():
        try:
            target = config.target(name)
            if table.from_ and not table.sql:
                TableName.parse(table.source_table)
        except ValueError as error:
            raise Misplaced(str(error), "tables", name) from None
        _check_place(config, table.file, "tables", name, "file")
        if table.source:
            _require([table.source], config.sources, "source", "tables", name, "from")
        if target.name.lower().startswith(BOOKKEEPING_PREFIX):
            raise Misplaced(f"Names that begin {BOOKKEEPING_PREFIX} are reserved.", "tables", name)
        others = filling.setdefault(str(target).casefold(), [])
        for other in others:
            tag = config.tables[other].tag
            if tag == table.tag or tag.keys() != table.tag.keys():
                raise Misplaced(
                    f"'{other}' already fills {target}. To feed one table from several sources, "
                    "give each its own value of one column, as in tag: {server: east}.",
                    "tables",
                    name,
                )
        others.append(name)


def _check_place(config: Sections, place: object, *keys: str) -> None:
    if isinstance(place, RemoteUrl):
        from freshline.config.file_services import service_for

        try:
            service_for(place, config.services)
        except ValueError as error:
            raise Misplaced(str(error), *keys) from None


def _check_checks(config: Sections) -> None:
    filling = {folded(config, config.target(step)): step for step in config.tables}
    for name, table in config.tables.items():
        keys, rejected = ("tables", name, "checks"), config.target(name).rejected
        if table.quarantines and (other := filling.get(folded(config, rejected))):
            raise Misplaced(f"Rejected rows go to {rejected}, which '{other}' fills.", *keys)
        try:
            referenced = config.referenced(name)
        except ValueError as error:
            raise Misplaced(str(error), *keys) from None
        for to, target in referenced.items():
            if not target.schema and folded(config, target) not in filling:
                raise Misplaced(
                    f"There is no table '{to}'.{suggest(to, config.tables)} "
                    "Name one that freshline does not load as schema.name.",
                    *keys,
                )


def service_of(config: Sections, name: str) -> str | None:
    action = config.actions[name]
    types = action.work.service_types()
    fitting = [key for key, service in config.services.items() if service.type in types]
    wanted = f"service of type {' or '.join(types)}"
    if action.service:
        if not types:
            raise Misplaced("This action uses no service.", "actions", name, "service")
        _require([action.service], fitting, wanted, "actions", name, "service")
        return action.service
    if types and not fitting:
        raise Misplaced(f"This action needs a {wanted} under services.", "actions", name)
    if len(fitting) > 1:
        raise Misplaced(f"Add service: with one of {', '.join(fitting)}.", "actions", name)
    return fitting[0] if fitting else None


def alert_service(config: Sections) -> str | None:
    """The mail service that sends alerts, if any are to be mailed."""
    places = [("jobs", name, "alert") for name, job in config.jobs.items() if job.alert]
    fitting = [name for name, s in config.services.items() if s.type in MAIL_SERVICE_TYPES]
    if chosen := config.alerts.service:
        if chosen not in fitting:
            raise Misplaced(f"There is no mail service '{chosen}'.", "alerts", "service")
        return chosen
    if not (places or config.alerts.to):
        return None
    place = places[0] if places else ("alerts", "to")
    if not fitting:
        raise Misplaced("Alerts by mail need a mail service under services.", *place)
    if len(fitting) > 1:
        choice = f"alerts: {{service: NAME}} with one of {', '.join(fitting)}"
        raise Misplaced(f"Several services could mail the alerts. Add {choice}.", *place)
    return fitting[0]


def folded(config: Sections, table: TableName) -> TableName:
    """One spelling for all the names of a warehouse table."""
    schema = (table.schema or "").casefold()
    is_default = not schema or schema in config.warehouse.url.default_schemas
    return TableName(None if is_default else schema, table.name.casefold())


def steps_by_target(config: Sections) -> dict[TableName, list[str]]:
    """The table steps that fill each warehouse table, by its `folded` name."""
    filling: dict[TableName, list[str]] = {}
    for step, table in config.tables.items():
        target = config.target(step)
        for name in (target, target.rejected) if table.quarantines else (target,):
            filling.setdefault(folded(config, name), []).append(step)
    return filling


def builders_by_model(config: Sections) -> dict[TableName, list[str]]:
    """The dbt actions that build each model, by its `folded` name."""
    building: dict[TableName, list[str]] = {}
    for name, action in config.actions.items():
        for model in action.dbt.tables_built() if action.dbt else ():
            building.setdefault(folded(config, model), []).append(name)
    return building


def scan_in_warehouse(config: Sections, sql: str) -> Scan:
    url = config.warehouse.url
    return scan(sql, url.sql_dialect, url.name.casefold())


def tables_read(config: Sections, sql: str) -> list[str | None]:
    """The table steps that a warehouse query names, with None if it depends on anything else."""
    filling, found = steps_by_target(config), scan_in_warehouse(config, sql)
    steps: list[str | None] = [None] if found.is_moving else []
    for name in found.tables:
        steps += filling.get(folded(config, name)) or [None]
    return steps
