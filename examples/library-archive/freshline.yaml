# Two library systems keep five weeks of circulation each. One MariaDB table keeps all of it.
timezone: America/Chicago
warehouse: mariadb://etl:${ARCHIVE_PASSWORD}@${ARCHIVE_HOST}/library

sources:
  east: postgresql://reader:${EAST_PASSWORD}@${EAST_HOST}/ils
  west: postgresql://reader:${WEST_PASSWORD}@${WEST_HOST}/ils

services:
  mail:
    type: smtp
    host: ${SMTP_HOST}
    port: ${SMTP_PORT}
    user: ${SMTP_USER}
    password: ${SMTP_PASSWORD}
    from: bi@example.org

tables:
  circ_east: &circulation
    from: east.public.circ_trans
    to: circulation
    tag: {server: east}                   # the two servers use the same ids
    mode: archive
    key: id
    cursor: happened_at
    source_keeps: 35d
    exclude: [patron_id]                  # who borrowed what is not kept
    ready: {newest_within: 3d}            # a server that is silent for longer is in trouble
    checks:
      - not_null: [branch_id]

  circ_west:
    <<: *circulation
    from: west.public.circ_trans
    tag: {server: west}

  circulation_by_month:                   # MariaDB holds these times in UTC
    sql: |
      select server, date_format(happened_at, '%Y-%m') as month, count(*) as transactions
      from circulation
      group by 1, 2

jobs:
  nightly:
    run: [all-tables]
    schedule: {every: 1h, between: "01:00-05:00"}
    alert: [data-team@example.org]
