# Budget against actuals in a workbook, refreshed overnight under Finance's own database login.
timezone: America/Chicago
warehouse: duckdb:///warehouse.duckdb

sources:                                  # `reader` may not see the general ledger
  books: postgresql://reader:${BOOKS_PASSWORD}@${BOOKS_HOST}/books

services:
  mail:
    type: smtp
    host: ${SMTP_HOST}
    port: ${SMTP_PORT}
    user: ${SMTP_USER}
    password: ${SMTP_PASSWORD}
    from: bi@example.org

tables:
  budget:
    file: budget.csv
    checks:
      - unique: [department]

  actuals:
    from: books.public.gl_entry
    key: id
    cursor: posted_on
    ready: {newest_within: 1d, sql: select bool_and(finished) from import_log}
    checks:
      - not_null: [department]

  budget_and_actuals:
    sql: |
      select department, coalesce(budget, 0) as budget, coalesce(actual, 0) as actual
      from budget
      full join (select department, sum(amount) as actual from actuals group by 1) as spent
        using (department)

actions:
  book:
    excel:
      path: budget.xlsx
      tables:
        tblBudget: {sql: select * from budget_and_actuals order by department}

  finance_mail:
    email:
      to: [finance@example.org]
      subject: Budget and actuals, {date}
      text: The workbook has yesterday's postings.
      attach: [book]

jobs:
  overnight:
    run: [all-tables, book, finance_mail]
    schedule: {every: 1h, between: "00:30-04:30"}     # tries again if the workbook is open
    credentials:
      books: {user: finance_batch, password: "${FINANCE_PASSWORD}"}
    alert: [data-team@example.org]
