# A rolling year of sales behind a Tableau dashboard, whose summary is mailed each morning.
timezone: America/Chicago
warehouse: postgresql://etl:${WAREHOUSE_PASSWORD}@${WAREHOUSE_HOST}/kpi

sources:
  shop: postgresql://reader:${SHOP_PASSWORD}@${SHOP_HOST}/shop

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

tables:
  branch: {from: shop.public.branch}

  sales:
    from: shop.public.sale
    mode: window
    key: id
    cursor: sold_at
    keep: 365d
    full: monthly on 1
    ready:
      newest_within: 1d                               # the night's import has begun
      sql: select bool_and(finished) from import_log  # and has ended
    checks:
      - not_null: [branch_id, amount]
      - unique: [id]

actions:
  kpi:
    needs: [sales, branch]
    tableau:
      workbook: Finance/Company KPI
      verify:                                         # read back before any mail goes out
        - {view: Figures, column: Latest, take: max, sql: select max(sold_at) from sales}
        - {view: Figures, column: Amount, take: sum, sql: select sum(amount) from sales}

  morning_mail:
    email:
      to: [leaders@example.org, branch-managers@example.org]
      subject: KPIs for {date}
      text: Good morning. Yesterday's sales are in.
      images: [{of: kpi, view: Summary}]

jobs:
  morning:
    run: [all-tables, kpi, morning_mail]
    schedule: {every: 30m, between: "04:00-07:00"}    # until the day's data is in
    alert: [data-team@example.org]
