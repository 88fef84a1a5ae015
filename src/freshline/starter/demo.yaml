# A made-up library: its loans are loaded and checked, and then the report is mailed.
warehouse: duckdb:///warehouse.duckdb

sources:
  library: sqlite:///library.db

services:
  mail: {type: outbox, path: outbox}    # writes .eml files; `type: smtp` sends them

tables:
  branches: {from: library.branch}

  loans:
    from: library.loan
    key: id
    cursor: loaned_at
    checks:
      - not_null: [branch_id]
      - unique: [id]

  loans_by_branch:                      # no `from`: it runs in the warehouse
    sql: |
      select branches.name as branch, count(*) as loans, count(distinct patron_id) as patrons
      from loans join branches on branches.id = loans.branch_id
      group by branches.name

actions:
  morning_mail:                         # goes out only when its table has changed
    email:
      to: [director@example.org]
      subject: Loans for {date}
      text: Good morning. These are the loans of each branch so far.
      tables: [{of: loans_by_branch, title: Loans by branch}]

jobs:
  morning:
    run: [all-tables, morning_mail]
    schedule: {every: 30m, between: "04:00-07:00"}
