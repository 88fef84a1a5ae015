# A made-up library: its loans are loaded and checked, and then a workbook is refreshed and mailed.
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
  workbook:                             # refills the table; the chart and formulas follow it
    excel:
      path: loans.xlsx
      tables:
        tblLoans: {sql: select * from loans_by_branch order by loans desc}
      # image: true                     # needs LibreOffice

  morning_mail:                         # goes out only when its data has changed
    email:
      to: [director@example.org]
      subject: Loans for {date}
      text: Good morning. The workbook with each branch's loans so far is attached.
      tables:
        - title: Loans by format
          sql: select format, count(*) as loans from loans group by format order by loans desc
      attach: [workbook]
      # images: [{of: workbook}]        # needs LibreOffice

jobs:
  morning:
    run: [all-tables, workbook, morning_mail]
    schedule: {every: 30m, between: "04:00-07:00"}
