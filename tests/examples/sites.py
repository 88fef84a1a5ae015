"""Each example installed in a folder, with its sources, and a model of its steps and jobs."""

import contextlib
import random
import re
import shutil
from datetime import timedelta
from pathlib import Path

import duckdb

from tests.examples import model, outputs
from tests.examples.estate import PASSWORD, connect, host
from tests.examples.model import Job, grouped, total
from tests.examples.sources import DAY, CsvFile, Facts, Table

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TEAM = ["data-team@example.org"]


class Site:
    """A subclass's `build` sets `steps`, `jobs`, `facts`, `lists` and `warehouse`."""

    name = ""
    history_days = 60

    def __init__(self, estate, parent, first_day, seed=1):
        self.estate, self.rng = estate, random.Random(f"{self.name} {seed}")
        self.folder = shutil.copytree(EXAMPLES / self.name, parent / self.name)
        self.path = self.folder / "freshline.yaml"
        estate.smtp.deliveries.clear()
        estate.tableau.contents.clear()
        self._write_env(self.build())
        for back in range(self.history_days, 0, -1):
            self.trade(first_day - back * DAY - DAY)

    def _write_env(self, hosts):
        """Fill in the example's own list of variables, and no other."""
        values = self.estate.variables | {f"{k}_HOST": host(v) for k, v in hosts.items()}
        names = re.findall(r"^(\w+)=", (self.folder / ".env.example").read_text(), re.MULTILINE)
        lines = (f"{name}='{values.get(name, PASSWORD)}'\n" for name in names)
        (self.folder / ".env").write_text("".join(lines))

    def trade(self, day):
        for facts in self.facts.values():
            facts.trade(day)

    def publish(self):
        facts = self.facts.values()
        for source in (*facts, *(each.log for each in facts), *self.lists.values()):
            if source.server not in self.estate.stopped:
                source.publish()

    def connect(self):
        return connect(*self.warehouse)

    def read(self, query):
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(query)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def take_mails(self, recipients):
        deliveries = self.estate.smtp.deliveries
        taken = [each.message for each in deliveries if each.recipients == recipients]
        deliveries[:] = [each for each in deliveries if each.recipients != recipients]
        return taken

    @property
    def tables(self):
        return {name: step for name, step in self.steps.items() if isinstance(step, model.Table)}

    def check(self, day, totals):
        """Compare every table, dashboard, file and report with the model."""
        for name, table in self.tables.items():
            wrong = table.differences(self.read(table.query))
            assert not wrong, f"{name} differs in {len(wrong)} rows: it {'; '.join(wrong[:4])}"
            totals["table comparisons"] += 1
            totals["rows compared"] += len(table.rows)
        for step in self.steps.values():
            if isinstance(step, model.Action):
                step.check(day, totals)


class KpiDashboard(Site):
    name = "kpi-dashboard"
    history_days = 380
    _FIGURES = """
        select name as "Branch", max(sold_at at time zone 'America/Chicago')::date as "Latest",
            sum(amount) as "Amount", count(*) as "Sales"
        from sales join branch on branch.id = branch_id group by 1 order by 1"""

    def build(self):
        shop, warehouse = self.estate.first, self.estate.second
        self.estate.new_database(shop, "shop")
        self.estate.new_database(warehouse, "kpi", "etl")
        self.warehouse = warehouse, "kpi"
        names = [{"name": name} for name in ("Airport", "Harbour", "Old Town")]
        branch = Table(shop, "shop", "branch", "name text", names)
        sales = Facts(shop, "shop", "sale", self.rng, "sold_at", ("branch_id", [1, 2, 3]))
        self.lists, self.facts = {"branch": branch}, {"sales": sales}
        self.steps = {
            "branch": model.Mirror("branch", branch),
            "sales": model.RollingYear("sales", sales),
            "kpi": outputs.Dashboard(
                self, "Finance/Company KPI", self._FIGURES, ["sales", "branch"], self._figures
            ),
            "morning_mail": outputs.Report(
                self, ["leaders@example.org", "branch-managers@example.org"], "kpi"
            ),
        }
        self.jobs = {"morning": Job(list(self.steps), (4, 0), (7, 0), minutes=30)}
        return {"SHOP": shop, "WAREHOUSE": warehouse}

    def _figures(self):
        branches, sales = self.steps["branch"].rows, self.steps["sales"].rows.values()
        day_of = self.facts["sales"].day_of
        return [
            {"Branch": name, "Latest": max(map(day_of, rows))}
            | {"Amount": total(rows), "Sales": len(rows)}
            for name, rows in grouped(sales, lambda row: branches[row["branch_id"]]["name"])
        ]


class LibraryArchive(Site):
    name = "library-archive"
    _RETENTION = timedelta(days=35)

    def build(self):
        estate = self.estate
        servers = {"east": estate.first, "west": estate.second}
        estate.new_database(estate.mariadb, "library", "etl")
        self.warehouse = estate.mariadb, "library"
        self.lists, self.facts, self.steps = {}, {}, {}
        for name, server in servers.items():
            estate.new_database(server, "ils")
            columns = "happened_at", ("branch_id", [1, 2, 3]), ["patron_id"]
            facts = Facts(server, "ils", "circ_trans", self.rng, *columns)
            self.facts[f"circ_{name}"] = facts
            self.steps[f"circ_{name}"] = model.Archive(name, facts)
        self.steps["circulation_by_month"] = model.Derived(
            "circulation_by_month", list(self.facts), self._by_month
        )
        self.jobs = {"nightly": Job(list(self.steps), (1, 0), (5, 0))}
        return {"EAST": estate.first, "WEST": estate.second, "ARCHIVE": estate.mariadb}

    def connect(self):
        return self.estate.mariadb.connect("library")

    def trade(self, day):
        super().trade(day)
        for facts in self.facts.values():
            oldest = day - self._RETENTION
            facts.rows = {key: row for key, row in facts.rows.items() if facts.day_of(row) > oldest}

    def _by_month(self):
        rows = (row for name in self.facts for row in self.steps[name].rows.values())
        months = grouped(rows, lambda row: (row["server"], row["happened_at"].isoformat()[:7]))
        return [{"server": s, "month": m, "transactions": len(rows)} for (s, m), rows in months]


class Warehouse(Site):
    name = "warehouse"
    _REGIONS = 'select region as "Region", amount as "Amount" from sales_by_region order by 1'
    _ACCOUNTS = """
        select account_id as "Account", sum(amount) as "Amount"
        from ledger_entries group by 1 order by 1"""

    def build(self):
        source, warehouse = self.estate.first, self.estate.second
        for name in ("crm", "erp"):
            self.estate.new_database(source, name)
        for name in ("warehouse", "freshline"):
            self.estate.new_database(warehouse, name, "etl")
        self.warehouse = warehouse, "warehouse"
        regions = [{"region": region} for region in ("East", "North", "West") * 10]
        customers = Table(source, "crm", "customer", "region text", regions)
        buyers, accounts = ("customer_id", list(customers.rows)), ("account_id", [40, 50, 60])
        orders = Facts(source, "crm", "sales_order", self.rng, "updated_at", buyers)
        entries = Facts(source, "erp", "ledger_entry", self.rng, "posted_on", accounts)
        self.lists = {"customers": customers}
        self.facts = {"orders": orders, "ledger_entries": entries}
        self.steps = {
            "customers": model.Mirror("customers", customers),
            "orders": model.Keeper("orders", orders),
            "sales_by_region": model.Derived(
                "sales_by_region", ["customers", "orders"], self._by_region
            ),
            "ledger_entries": model.Keeper("ledger_entries", entries),
            "sales_dashboard": outputs.Dashboard(
                self, "Sales/Regions", self._REGIONS, ["sales_by_region"], self._regions
            ),
            "ledger_dashboard": outputs.Dashboard(
                self, "Finance/Ledger", self._ACCOUNTS, ["ledger_entries"], self._accounts
            ),
            "tell_planning": outputs.Signal(self.folder / "outgoing", ["ledger_entries"]),
        }
        self.jobs = {
            "sales": Job(["customers", "orders", "sales_by_region"], (1, 30)),
            "ledger": Job(["ledger_entries"], (2, 0), (5, 0)),
            "dashboards": Job(["sales_dashboard", "ledger_dashboard", "tell_planning"], (6, 0)),
            "weekend": Job(list(self.tables), (12, 0), weekday=5, full=True),
        }
        return {"CRM": source, "ERP": source, "WAREHOUSE": warehouse}

    def trade(self, day):
        super().trade(day)
        orders = self.facts["orders"]
        for row in (orders.any_row(), orders.any_row()):
            later = max(row["updated_at"], orders.moment(day))
            orders.put(row, amount=orders.amount(), updated_at=later)

    def _by_region(self):
        customers, orders = self.steps["customers"].rows, self.steps["orders"].rows.values()
        regions = grouped(orders, lambda row: customers[row["customer_id"]]["region"])
        return [{"region": r, "orders": len(rows), "amount": total(rows)} for r, rows in regions]

    def _regions(self):
        rows = self.steps["sales_by_region"].rows.values()
        return [{"Region": row["region"], "Amount": row["amount"]} for row in rows]

    def _accounts(self):
        accounts = grouped(self.steps["ledger_entries"].rows.values(), lambda r: r["account_id"])
        return [{"Account": account, "Amount": total(rows)} for account, rows in accounts]


class FinanceWorkbook(Site):
    name = "finance-workbook"

    def build(self):
        books = self.estate.first
        self.estate.new_database(books, "books")
        self.warehouse = None, self.folder / "warehouse.duckdb"
        budget = CsvFile(self.folder / "budget.csv")
        departments = "department", [row["department"] for row in budget.rows.values()]
        actuals = Facts(
            books, "books", "gl_entry", self.rng, "posted_on", departments, reader="finance_batch"
        )
        self.lists, self.facts = {"budget": budget}, {"actuals": actuals}
        self.steps = {
            "budget": model.Mirror("budget", budget),
            "actuals": model.Mirror("actuals", actuals),
            "budget_and_actuals": model.Derived(
                "budget_and_actuals", ["budget", "actuals"], self._compared
            ),
            "book": outputs.Workbook(
                self.folder / "budget.xlsx", ["budget_and_actuals"], self._cells
            ),
            "finance_mail": outputs.Report(self, ["finance@example.org"], "book"),
        }
        self.jobs = {"overnight": Job(list(self.steps), (0, 30), (4, 30))}
        return {"BOOKS": books}

    def connect(self):
        return duckdb.connect(self.warehouse[1], read_only=True)

    def _compared(self):
        spent = dict(grouped(self.steps["actuals"].rows.values(), lambda row: row["department"]))
        budget = self.steps["budget"].rows.values()
        return [row | {"actual": total(spent[row["department"]])} for row in budget]

    def _cells(self):
        rows = self.steps["budget_and_actuals"].rows.values()
        return sorted([row["department"], row["budget"], float(row["actual"])] for row in rows)


SITES = {site.name: site for site in (KpiDashboard, LibraryArchive, Warehouse, FinanceWorkbook)}
