timezone: America/Chicago          # default: the machine's
warehouse: ${WAREHOUSE_URL}        # default: duckdb:///warehouse.duckdb
state: ${STATE_URL}                # default: SQLite in .freshline/; PostgreSQL for several machines

sources:                           # postgresql:// mysql:// mariadb:// mssql:// sqlite:/// duckdb:///
  ils: postgresql://reader:${ILS_PASSWORD}@db.example.org/ils
  shop: sqlite:///shop.db          # three slashes: relative; four: absolute

services:
  tableau: {type: tableau, url: "https://bi.example.org", site: finance, token_name: etl, token: "${TABLEAU_TOKEN}"}
  mail: {type: smtp, host: smtp.example.org, port: 587, user: etl, password: "${SMTP_PASSWORD}", from: bi@example.org}
  # mail: {type: outbox, path: outbox}      writes .eml files instead of sending

tables:                            # the name is the warehouse table; `to: schema.name` overrides it
  branch: {from: ils.public.branch}          # source.table or source.schema.table; views too
  circulation:
    from: ils.public.circ_trans
    mode: archive
    key: id                        # or a list
    cursor: happened_at
    source_keeps: 380d
  sales:
    from: shop.sales
    mode: window
    cursor: sold_at
    keep: 365d
    full: monthly on 1             # also: daily, weekly on sun
    ready: {newest_within: 1d}     # or {sql: ...}: true on the source when the data is in
    checks:
      - not_null: [branch_id]
      - sql: select * from sales where amount < 0     # any row returned is a failure
        level: warn
  overdue: {from: ils, sql: "select * from loan where due < current_date"}
  budget: {file: files/budget.csv}           # csv, tsv, xlsx, parquet; globs
  sales_by_branch:                           # no `from`: runs in the warehouse; its needs are inferred
    sql: select branch_id, sum(amount) as amount from sales group by 1

actions:                           # `service: NAME` picks one where several of a type exist
  kpi:
    needs: [sales, branch]
    tableau: {workbook: Finance/Company KPI}          # project path, then name; or datasource:, flow:
  book:
    excel: {path: reports/budget.xlsx, tables: {tblBudget: budget}}     # needs are inferred
  morning_mail:
    needs: [kpi, book]
    email:
      to: [leaders@example.org]
      subject: KPIs for {date}
      images: [{of: kpi, view: Summary}]
      attach: [book]
  tidy: {needs: [sales], command: [./tidy.sh, --quick], cwd: scripts}

jobs:
  morning:
    run: [all-tables, kpi, book, morning_mail]        # all-tables includes those added later
    schedule: {every: 30m, between: "04:00-07:00"}    # or {cron: "0 6 * * 1-5"}, or {every: 15m}
    alert: [data-team@example.org]
  weekend:
    run: [sales]
    full: true                                        # force a full load
    schedule: {cron: "0 2 * * sun"}
    credentials: {ils: {user: batch, password: "${BATCH_PASSWORD}"}}   # for this job only
