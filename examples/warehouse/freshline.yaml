# Sales and the ledger load on their own schedules. The dashboards follow in a job of their own.
timezone: America/Chicago
warehouse: postgresql://etl:${WAREHOUSE_PASSWORD}@${WAREHOUSE_HOST}/warehouse
state: postgresql://etl:${WAREHOUSE_PASSWORD}@${WAREHOUSE_HOST}/freshline

sources:
  crm: postgresql://reader:${CRM_PASSWORD}@${CRM_HOST}/crm
  erp: postgresql://reader:${ERP_PASSWORD}@${ERP_HOST}/erp

services:
  tableau:
    type: tableau
    url: ${TABLEAU_URL}
    site: ${TABLEAU_SITE}
    token_name: ${TABLEAU_TOKEN_NAME}
    token: ${TABLEAU_TOKEN}
    cache_wait: ${TABLEAU_CACHE_WAIT}
  mail:
    type: smtp
    host: ${SMTP_HOST}
    port: ${SMTP_PORT}
    user: ${SMTP_USER}
    password: ${SMTP_PASSWORD}
    from: bi@example.org

alerts: {to: [data-team@example.org]}

tables:
  customers: {from: crm.public.customer}

  orders:
    from: crm.public.sales_order
    mode: upsert
    key: id
    cursor: updated_at
    ready: {newest_within: 1d, sql: select bool_and(finished) from import_log}
    checks:
      - not_null: [customer_id]

  sales_by_region:
    sql: |
      select region, count(*) as orders, sum(amount) as amount
      from orders join customers on customers.id = orders.customer_id
      group by region

  ledger_entries:
    from: erp.public.ledger_entry
    mode: append
    key: id
    cursor: posted_on
    ready: {newest_within: 1d, sql: select bool_and(finished) from import_log}
    checks:
      - not_null: [account_id]

actions:
  sales_dashboard:
    tableau:
      workbook: Sales/Regions
      verify:
        - {view: Figures, column: Amount, take: sum, sql: select sum(amount) from sales_by_region}

  ledger_dashboard:
    tableau:
      workbook: Finance/Ledger
      verify:
        - {view: Figures, column: Amount, take: sum, sql: select sum(amount) from ledger_entries}

  tell_planning:
    needs: [ledger_entries]
    command: [python, tell_planning.py, outgoing]

jobs:
  sales:
    run: [customers, orders, sales_by_region]
    schedule: {cron: "30 1 * * *"}

  ledger:
    run: [ledger_entries]
    schedule: {every: 1h, between: "02:00-05:00"}     # the books close at no fixed time

  dashboards:                                         # each only if its own tables are good
    run: [sales_dashboard, ledger_dashboard, tell_planning]
    schedule: {cron: "0 6 * * *"}

  weekend:                                            # drops the rows that the sources deleted
    run: [all-tables]
    full: true
    schedule: {cron: "0 12 * * sat"}
