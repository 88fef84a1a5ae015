"""Delta tables. One commit replaces the files whose rows changed, and adds the new rows.

deltalake reaches only disks and cloud stores, and its merge needs a key. So it works on a local
copy of the log: it reads the table's state, checks each commit, and writes the checkpoints.
"""

import json
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
from deltalake import DeltaTable, Schema

from freshline.actions.context import ActionContext
from freshline.actions.publish import formats
from freshline.actions.publish.destination import Destination
from freshline.actions.publish.formats import DIALECT
from freshline.columns import TEXT, ColumnType, Kind
from freshline.errors import FreshlineError
from freshline.faultpoints import fault_point
from freshline.warehouse.whole import TableRows
from freshline.wording import count

FILE_ROWS = 500_000
MOST_SMALL_FILES = 50
COMMITS_PER_CHECKPOINT = 10
_KEPT_MILLISECONDS = 7 * 86_400_000
_LOG = "_delta_log"
_OURS = "freshline-"
_MASKED = "freshline.masked"
_NAIVE = "timestampNtz"


def stage(table: str, rows: TableRows, path: Path) -> int:
    """Write the rows as Parquet, in the types that Delta has."""
    return formats.write_parquet(table, rows, path, _stored, "Delta")


def _stored(own: ColumnType) -> ColumnType:
    return TEXT if own.kind is Kind.TIME else formats.in_microseconds(own)


def publish(
    staged: Path, destination: Destination, name: str, masked: list[str], context: ActionContext
) -> str:
    """Make the Delta table hold the staged rows. Gives the path of its last commit."""
    work = staged.with_suffix(".delta")
    log = _Log(destination, name, work)
    schema = json.loads(Schema.from_arrow(pyarrow.parquet.read_schema(staged)).to_json())
    settings = {**log.settings, _MASKED: json.dumps(masked)}
    is_alike = (schema, settings) == (log.schema, log.settings)
    for file in log.files if is_alike else ():
        destination.download(f"{name}/{file}", work / file)
    with formats.scratch_database(work) as sql, context.deadline.interrupting(sql.interrupt):
        # It holds only digests, which spill well.
        sql.execute("set memory_limit = '256MB'")
        kept = _unchanged(sql, staged, [work / file for file in log.files if is_alike])
        added = list(_new_files(sql, staged, work))
    removed = [file for file in log.files if work / file not in kept]
    if added or removed or not is_alike:
        # What was excluded or masked must not live on in the table's history.
        names = {field["name"] for field in schema["fields"]}
        lost = any(field["name"] not in names for field in log.schema.get("fields", ()))
        removed_at = 0 if lost or settings != log.settings else _now()
        actions = [] if is_alike else log.definition(schema, settings)
        actions += [_removal(file, removed_at) for file in removed]
        actions += map(_addition, added)
        for path in added:
            destination.upload(path, f"{name}/{path.name}")
        fault_point("delta.before_commit")
        log.commit(actions)
        context.reporter.log(
            f"{name}: version {log.version} adds {count(len(added), 'file')} "
            f"and removes {len(removed):,}."
        )
    log.remove_unused_files()
    return f"{name}/{_LOG}/{log.version:020}.json"


def _unchanged(sql: Any, staged: Path, files: Sequence[Path]) -> list[Path]:
    """The files that have lost no row. The table `kept` counts their rows by digest."""
    sql.execute("create table old (file integer, digest uhugeint)")
    for number, file in enumerate(files):
        sql.execute(f"insert into old select {number}, digest from ({_digests(file)})")
    sql.execute(
        f"create table new as {_digests(staged)};"
        "delete from old where file in (select file from old where digest in"
        " (select digest from old except all select digest from new))"
    )
    sizes = dict(sql.execute("select file, count(*) from old group by file").fetchall())
    small = {number for number, rows in sizes.items() if rows < FILE_ROWS // 4}
    # Daily appends would leave readers ever more files to open.
    merged = small if len(small) >= MOST_SMALL_FILES else set()
    sql.execute(
        "create table kept as select digest, count(*) as copies from old"
        f" where file not in ({', '.join(map(str, [-1, *merged]))}) group by digest"
    )
    return [files[number] for number in sizes.keys() - merged]


def _digests(file: Path) -> str:
    """By position, since a column may have any name."""
    names = ", ".join(f"c{n}" for n in range(len(pyarrow.parquet.read_schema(file))))
    rows = f"read_parquet({DIALECT.text(str(file))}, hive_partitioning = false) q({names})"
    digest = f"md5_number(row({names})::varchar)"
    return f"select row_number() over () - 1 as place, {digest} as digest from {rows}"


def _new_files(sql: Any, staged: Path, folder: Path) -> Iterator[Path]:
    """The staged rows that no kept file has, in their own order."""
    sql.execute(
        "create table wanted as select place from new left join kept using (digest)"
        " qualify row_number() over (partition by digest order by place) > coalesce(copies, 0)"
        " order by place"
    )
    start, rows, writer = 0, 0, None
    with pyarrow.parquet.ParquetFile(staged) as source:
        for group in range(source.num_row_groups):
            end = start + source.metadata.row_group(group).num_rows
            chosen = f"select place - {start} from wanted where place >= {start} and place < {end}"
            places, start = sql.sql(f"{chosen} order by place").to_arrow_table().column(0), end
            part = source.read_row_group(group).take(places) if len(places) else pa.table({})
            while part.num_rows:
                if not writer:
                    path = folder / f"{_OURS}{uuid.uuid4().hex}.parquet"
                    writer, rows = pyarrow.parquet.ParquetWriter(path, source.schema_arrow), 0
                head, part = part.slice(0, FILE_ROWS - rows), part.slice(FILE_ROWS - rows)
                writer.write_table(head)
                if (rows := rows + head.num_rows) == FILE_ROWS:
                    writer.close()
                    writer = None
                    yield path
    if writer:
        writer.close()
        yield path


def _now() -> int:
    return int(time.time() * 1000)


def _addition(path: Path) -> dict[str, Any]:
    stats = json.dumps({"numRecords": pyarrow.parquet.read_metadata(path).num_rows})
    about = {"size": path.stat().st_size, "modificationTime": _now(), "stats": stats}
    return {"add": {"path": path.name, "partitionValues": {}, "dataChange": True, **about}}


def _removal(file: str, when: int) -> dict[str, Any]:
    return {"remove": {"path": file, "deletionTimestamp": when, "dataChange": True}}


class _Log:
    """A local copy of a table's log, from its last checkpoint on."""

    def __init__(self, destination: Destination, name: str, folder: Path) -> None:
        self._destination, self._name, self._folder = destination, name, folder / _LOG
        self._folder.mkdir(parents=True)
        listed = (entry.name for entry in destination.entries(f"{name}/{_LOG}"))
        names = sorted(n for n in listed if re.fullmatch(r"\d{20}\.(json|checkpoint\.parquet)", n))
        checkpoint = max((n for n in names if n.endswith(".parquet")), default="")
        for file in (n for n in names if n >= checkpoint):
            destination.download(f"{name}/{_LOG}/{file}", self._folder / file)
        self.version, self._is_naive = -1, False
        self._id: object = str(uuid.uuid4())
        self.files: list[str] = []
        self.schema: dict[str, Any] = {}
        self.settings: dict[str, str] = {}
        if names:
            self._read()

    def _read(self) -> DeltaTable:
        try:
            table = DeltaTable(self._folder.parent)
            about, protocol = table.metadata(), table.protocol()
            self.files = table.get_add_actions().column("path").to_pylist()
        except Exception as error:
            raise FreshlineError(
                f"The log of the Delta table {self._name} cannot be read: {error}.",
                remedy="Delete its folder, and it is published anew.",
            ) from error
        features = set(protocol.writer_features or ()) - {"appendOnly", "invariants"}
        is_plain = protocol.min_writer_version in (1, 2, 7) and features <= {_NAIVE}
        is_flat = all(re.fullmatch(r"\w[\w.-]*", file) for file in self.files)
        if not (_MASKED in about.configuration and is_plain and is_flat):
            raise FreshlineError(
                f"The Delta table {self._name} was made or altered by another program.",
                remedy="Publish to another folder, or delete this table's.",
            )
        self.version, self._id, self._is_naive = table.version(), about.id, bool(features)
        self.schema, self.settings = json.loads(table.schema().to_json()), about.configuration
        return table

    def definition(self, schema: dict[str, Any], settings: dict[str, str]) -> list[dict[str, Any]]:
        protocol: dict[str, Any] = {"minReaderVersion": 1, "minWriterVersion": 2}
        if self._is_naive or any(field["type"] == "timestamp_ntz" for field in schema["fields"]):
            protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
            protocol |= {"readerFeatures": [_NAIVE], "writerFeatures": [_NAIVE]}
        about = {
            "id": self._id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(schema),
            "partitionColumns": [],
            "configuration": settings,
            "createdTime": _now(),
        }
        return [{"protocol": protocol}, {"metaData": about}]

    def commit(self, actions: list[dict[str, Any]]) -> None:
        about = {"timestamp": _now(), "operation": "MERGE", "engineInfo": "freshline"}
        lines = (json.dumps(action) + "\n" for action in [{"commitInfo": about}, *actions])
        name = f"{self.version + 1:020}"
        (self._folder / f"{name}.json").write_bytes("".join(lines).encode())
        table = self._read()
        self._send(f"{name}.json", replace=False)
        if self.version and not self.version % COMMITS_PER_CHECKPOINT:
            table.create_checkpoint()
            self._send(f"{name}.checkpoint.parquet")
            self._send("_last_checkpoint")

    def _send(self, file: str, *, replace: bool = True) -> None:
        path = f"{self._name}/{_LOG}/{file}"
        self._destination.upload(self._folder / file, path, replace=replace)

    def remove_unused_files(self) -> None:
        """A file that left the table stays for a week, for readers of the earlier versions."""
        removals = []
        for path in sorted(self._folder.glob("0*")):
            if path.suffix == ".json":
                removals += [json.loads(line) for line in path.read_bytes().splitlines() if line]
            else:
                removals += pyarrow.parquet.read_table(path, columns=["remove"]).to_pylist()
        used: set[str] = set()
        for removal in filter(None, (action.get("remove") for action in removals)):
            if removal.get("deletionTimestamp") == 0:
                used.clear()
            elif (removal.get("deletionTimestamp") or 0) > _now() - _KEPT_MILLISECONDS:
                used.add(removal["path"])
        for entry in self._destination.entries(self._name):
            if entry.name.startswith(_OURS) and entry.name not in {*used, *self.files}:
                self._destination.remove(f"{self._name}/{entry.name}")
