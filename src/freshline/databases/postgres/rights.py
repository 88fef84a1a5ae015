"""What PostgreSQL must allow before a table can be loaded."""

from freshline.databases.postgres.connection import Connection
from freshline.databases.postgres.dialect import PostgresDialect
from freshline.databases.session import RightLacking
from freshline.errors import FreshlineError
from freshline.names import TableName

_LACKING = """
    select action, format('grant %%s to %%I', privilege, current_user)
    from (select %s::text, %s::text, current_database()) wanted(schema, name, database)
    left join pg_namespace n on nspname = schema
    left join pg_class c on relnamespace = n.oid and relname = name,
    lateral (values
        ('create temporary tables', format('temporary on database %%I', database),
         has_database_privilege(database, 'temporary')),
        ('create the schema ' || schema, format('create on database %%I', database),
         n.oid is not null or has_database_privilege(database, 'create')),
        ('use the schema ' || schema, format('usage on schema %%I', schema),
         has_schema_privilege(n.oid, 'usage')),
        ('create tables in ' || schema, format('create on schema %%I', schema),
         c.oid is not null or has_schema_privilege(n.oid, 'create')),
        ('read and write ' || name,
         format('select, insert, update, delete on %%I.%%I', schema, name),
         has_table_privilege(c.oid, 'select') and has_table_privilege(c.oid, 'insert')
           and has_table_privilege(c.oid, 'update, delete'))
    ) rights(action, privilege, granted)
    where not granted
"""
# A published table refuses UPDATE and DELETE unless it has a way to tell subscribers which row.
_UNIDENTIFIED = """
    with recursive part(root, oid) as (
        select oid, oid from pg_class
        where oid in (select to_regclass(unnest(%s::text[]))) or starts_with(relname, %s)
        union
        select root, inhrelid from part join pg_inherits on inhparent = part.oid)
    select distinct oid::regclass::text from part own join pg_class c using (oid)
    where relkind = 'r' and relreplident = 'd' and pg_has_role(relowner, 'usage')
      and not exists (select from pg_index where indrelid = c.oid and indisprimary)
      and exists (
          select from pg_publication join pg_publication_tables using (pubname)
          join pg_namespace n on nspname = schemaname
          join pg_class p on p.relnamespace = n.oid and p.relname = tablename
          where (pubupdate or pubdelete)
            and p.oid in (select oid from part where root = own.root))
"""


def require(connection: Connection, name: TableName) -> None:
    label = connection.access.label
    if connection.run("show transaction_read_only").fetchall() == [("on",)]:
        raise FreshlineError(
            f"PostgreSQL ({label}) is read-only for this login, so no table can be loaded.",
            remedy="Use the primary server, and a login without default_transaction_read_only.",
        )
    if lacking := connection.run(_LACKING, *name).fetchone():
        raise RightLacking(label, *lacking)


def allow_deletes(connection: Connection, *names: TableName, prefix: str | None = None) -> None:
    """Have each that is published, and has no key, identify its rows by all their values."""
    tables = list(map(PostgresDialect().table, names))
    for (part,) in connection.run(_UNIDENTIFIED, tables, prefix).fetchall():
        connection.run(f"alter table {part} replica identity full")
