name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      matrix:
        python: ["3.11", "3.14"]
    # .ci/run takes its programs from Debian, and lets no test skip for want of one.
    container:
      image: python:${{ matrix.python }}-bookworm
      # Tests kill processes, which something must reap, and PostgreSQL and Chromium share memory.
      options: --init --shm-size 1g
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests run the released commit.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  sql-server:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    services:
      mssql:
        image: mcr.microsoft.com/mssql/server:2022-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_PID: Express
          # The container lasts only as long as this job.
          MSSQL_SA_PASSWORD: Throwaway-1433
        ports:
          - 1433:1433
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -U sa -P Throwaway-1433 -Q 'select 1'"
          --health-interval 5s
          --health-retries 30
    env:
      FRESHLINE_TEST_MSSQL_URL: mssql://sa:Throwaway-1433@127.0.0.1:1433/master?trust_server_certificate=yes
      FRESHLINE_TEST_REQUIRE_PROGRAMS: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the servers that the tests start, and what the driver needs
        run: |
          sudo apt-get update
          sudo apt-get purge -y 'mysql-*'
          sudo apt-get install -y postgresql mariadb-server libltdl7 libgssapi-krb5-2
      - run: pip install -c constraints.txt -e ".[dev]"
      - run: pytest -n 2 tests/load -k mssql

  windows:
    runs-on: windows-2025
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Put PostgreSQL and MariaDB on the path
        run: |
          choco install mariadb --no-progress -y
          Add-Content $env:GITHUB_PATH $env:PGBIN
          Add-Content $env:GITHUB_PATH (Resolve-Path "$env:ProgramFiles\MariaDB*\bin").Path
      - run: pip install -c constraints.txt -e ".[dev]"
      - run: pytest -n auto
