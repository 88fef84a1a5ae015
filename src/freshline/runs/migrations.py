"""The state database's tables. Append a migration to change them; never edit one.

A migration's number is its position, and the number of the last one is the format version.
`{timestamp}` and `{bytes}` stand for each database's own types, and `{keys_by_warehouse}` for one
of the two scripts below. Names that end in `_at` or `_until` are timestamps, and
`database.JSON_COLUMNS` lists those that hold JSON.
"""

_OLD_KEYS = {
    "latest": "step",
    "memory": "step, key",
    "sizes": "measured_at",
    "alerts": "job, subject",
}
_SQLITE_COLUMNS = {
    "latest": """
        step text not null, kind text not null, run text not null, outcome text not null,
        started_at timestamp, ended_at timestamp, message text not null, remedy text not null,
        warnings text not null, succeeded_at timestamp, changed_at timestamp, version text,
        acted_on text not null default '{}', rows_total bigint, newest text, safe_until timestamp,
        gaps text not null default '[]'
    """,
    "memory": "step text not null, key text not null, value text not null",
    "sizes": "measured_at timestamp not null, bytes bigint not null",
    "alerts": """
        job text not null, subject text not null, state text not null, raised_at timestamp not null
    """,
}

# PostgreSQL alters the tables in place, which keeps the grants and views that a BI tool uses.
KEYS_ALTERED = ";".join(
    f"""
    alter table freshline_{table} add column warehouse bigint not null default 0,
        drop constraint freshline_{table}_pkey, add primary key (warehouse, {key})
    """
    for table, key in _OLD_KEYS.items()
)
# SQLite cannot change a key. It would point views at a renamed table, so the rows go out and back.
KEYS_REBUILT = ";".join(
    f"""
    create temporary table old_{table} as select * from freshline_{table};
    drop table freshline_{table};
    create table freshline_{table} (
        {_SQLITE_COLUMNS[table]},
        warehouse bigint not null default 0, primary key (warehouse, {key})
    );
    insert into freshline_{table} select *, 0 from old_{table};
    drop table old_{table}
    """
    for table, key in _OLD_KEYS.items()
)

MIGRATIONS = (
    """
    create table freshline_runs (
        id text primary key,
        job text,
        names text not null,
        options text not null,
        triggered_by text not null,
        user_name text not null,
        worker text not null,
        outcome text not null,
        started_at {timestamp} not null,
        ended_at {timestamp},
        seconds double precision not null,
        message text not null,
        claim integer not null default 0,
        cancel_reason text
    );
    create index freshline_runs_by_start on freshline_runs (started_at);
    create index freshline_runs_by_job on freshline_runs (job, started_at);
    create index freshline_runs_by_outcome on freshline_runs (outcome, started_at);

    create table freshline_steps (
        run text not null,
        step text not null,
        position integer not null,
        kind text not null,
        outcome text not null,
        cause text,
        started_at {timestamp},
        ended_at {timestamp},
        seconds double precision not null,
        attempts integer not null,
        rows_read bigint,
        rows_added bigint,
        rows_changed bigint,
        rows_removed bigint,
        rows_total bigint,
        newest text,
        message text not null,
        remedy text not null,
        warnings text not null,
        schema_changes text not null,
        worker text not null,
        primary key (run, step)
    );
    create index freshline_steps_by_step on freshline_steps (step, started_at);
    create index freshline_steps_by_start on freshline_steps (started_at);

    create table freshline_latest (
        step text primary key,
        kind text not null,
        run text not null,
        outcome text not null,
        started_at {timestamp},
        ended_at {timestamp},
        message text not null,
        remedy text not null,
        warnings text not null,
        succeeded_at {timestamp},
        changed_at {timestamp},
        version text,
        acted_on text not null default '{{}}',
        rows_total bigint,
        newest text,
        safe_until {timestamp},
        gaps text not null default '[]'
    );

    create table freshline_checks (
        run text not null,
        step text not null,
        position integer not null,
        name text not null,
        level text not null,
        failures bigint not null,
        message text not null,
        sample_columns text not null,
        sample_rows text not null,
        primary key (run, step, position)
    );

    create table freshline_lines (
        run text not null,
        line integer not null,
        step text not null,
        logged_at {timestamp} not null,
        level text not null,
        message text not null,
        primary key (run, line)
    );

    create table freshline_exports (
        run text not null,
        step text not null,
        file_name text not null,
        media_type text not null,
        kept_at {timestamp} not null,
        bytes bigint not null,
        content {bytes} not null,
        primary key (run, step, file_name)
    );
    create index freshline_exports_by_step on freshline_exports (step, kept_at);

    create table freshline_users (
        name text primary key,
        role text not null,
        password_hash text not null,
        created_at {timestamp} not null,
        signed_in_at {timestamp}
    );

    create table freshline_sessions (
        digest text primary key,
        user_name text not null,
        valid_until {timestamp} not null
    );

    create table freshline_tokens (
        name text primary key,
        role text not null,
        digest text not null unique,
        created_by text not null,
        created_at {timestamp} not null,
        used_at {timestamp}
    );

    create table freshline_audit (
        id text primary key,
        done_at {timestamp} not null,
        user_name text not null,
        address text not null,
        message text not null,
        run text
    );
    create index freshline_audit_by_time on freshline_audit (done_at);

    create table freshline_jobs (
        job text primary key,
        schedule text not null default '',
        decided_until {timestamp},
        window_at {timestamp},
        paused_at {timestamp},
        paused_by text not null default '',
        resumed_at {timestamp}
    );

    create table freshline_slots (
        job text not null,
        slot_at {timestamp} not null,
        status text not null,
        reason text not null,
        run text,
        primary key (job, slot_at)
    );
    create index freshline_slots_by_time on freshline_slots (slot_at);

    create table freshline_requests (
        run text primary key,
        job text,
        value text not null,
        label text,
        queued_at {timestamp} not null,
        delayed_until {timestamp},
        note text not null default '',
        leg integer not null default 1,
        config text,
        plan text,
        worker text,
        process integer,
        turn integer not null default 0,
        deaths integer not null default 0
    );

    create table freshline_workers (
        id text primary key,
        host text not null,
        process integer not null,
        labels text not null,
        concurrency integer not null,
        state text not null,
        started_at {timestamp} not null,
        seen_at {timestamp} not null,
        silent_until {timestamp} not null,
        config text not null,
        config_saved_at {timestamp} not null,
        config_error text
    );

    create table freshline_alerts (
        job text not null,
        subject text not null,
        state text not null,
        raised_at {timestamp} not null,
        primary key (job, subject)
    );

    create table freshline_notices (
        id text primary key,
        channel text not null,
        value text not null,
        raised_at {timestamp} not null,
        due_at {timestamp} not null,
        attempts integer not null default 0,
        error text
    );

    create table freshline_sizes (
        measured_at {timestamp} primary key,
        bytes bigint not null
    );

    create table freshline_memory (
        step text not null,
        key text not null,
        value text not null,
        primary key (step, key)
    )
    """,
    # State is kept for each warehouse. Earlier rows get warehouse 0 until `StateStore` claims them.
    # Requests lose what the queue and the run log record. Old SQLite cannot drop a column.
    """
    create table freshline_warehouses (
        id bigint primary key,
        name text not null
    );

    alter table freshline_runs add column warehouse bigint not null default 0;

    alter table freshline_workers add column only_labelled boolean not null default false;

    alter table freshline_workers add column warehouse bigint not null default 0;

    {keys_by_warehouse};

    alter table freshline_runs add column cancelled boolean not null default false;
    alter table freshline_steps add column cancelled boolean not null default false;
    alter table freshline_latest add column cancelled boolean not null default false;
    update freshline_runs set cancelled = true
        where outcome = 'failed' and cancel_reason is not null;

    create temporary table old_requests as select * from freshline_requests;
    drop table freshline_requests;
    create table freshline_requests (
        run text primary key,
        value text not null,
        label text,
        queued_at {timestamp} not null,
        note text not null default '',
        config text,
        plan text,
        process integer
    );
    insert into freshline_requests
        select run, value, label, queued_at, note, config, plan, process from old_requests
        where run in (select id from freshline_runs);
    drop table old_requests;

    create table freshline_identities (
        subject text primary key,
        user_name text not null unique
    );

    create table freshline_resets (
        user_name text primary key,
        digest text not null,
        valid_until {timestamp} not null
    );

    create table freshline_targets (
        warehouse bigint not null,
        table_name text not null,
        step text not null,
        primary key (warehouse, table_name, step)
    );

    create table freshline_reads (
        run text not null,
        step text not null,
        names text not null,
        primary key (run, step)
    );

    create table freshline_waits (
        run text not null,
        step text not null,
        other_run text not null,
        primary key (run, step, other_run)
    )
    """,
)
