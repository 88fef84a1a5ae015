"""Parquet files, which bring their own types."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from freshline import columns as types
from freshline.columns import Column, ColumnType, Kind, common_type, decimal
from freshline.databases.arrow import arrow_type, exactly
from freshline.errors import FreshlineError
from freshline.source.arrow_values import cast_to, column_type_of
from freshline.source.files.file_set import FileSet
from freshline.source.files.finding import reading
from freshline.source.files.formats import Format
from freshline.source.files.types import MAX_DIGITS

_BATCH_BYTES = 8 << 20
_MAX_BATCH_ROWS = 32_768


@dataclass(frozen=True)
class _File:
    path: Path
    label: str
    fields: dict[str, pa.Field]
    batch_rows: int
    int96_unit: str
    is_used: Callable[[str], bool]
    description = "Parquet"
    has_rows = True

    @property
    def names(self) -> list[str]:
        return list(self.fields)

    def batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]:
        used = [c.name for c in columns if c.name in self.fields and self.is_used(c.name)]
        for rows, arrays in self.read(used):
            yield [
                _converted(arrays[column.name], column, self.label)
                if column.name in arrays
                else pa.nulls(rows, arrow_type(column.type))
                for column in columns
            ]

    def read(self, names: list[str]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        stored = [field.name for field in self.fields.values()]
        # Arrow cannot pick out a name that repeats, or that looks like a path into a struct.
        can_pick = len(set(stored)) == len(stored) and not any("." in name for name in stored)
        picked = [self.fields[name].name for name in names] if can_pick else None
        with _opened(self.path, self.label, self.int96_unit) as parquet:
            for batch in parquet.iter_batches(self.batch_rows, columns=picked, use_threads=False):
                arrays = dict(zip(names if can_pick else self.fields, batch.columns, strict=True))
                yield batch.num_rows, {name: arrays[name] for name in names}


class ParquetFiles(FileSet[_File]):
    def open(self, path: Path, kind: Format, label: str) -> _File:
        unit = _int96_unit(path, label)
        with _opened(path, label, unit) as parquet:
            schema = parquet.schema_arrow
            rows = _batch_rows(parquet)
        fields = dict(zip(self.names.of(schema.names), schema, strict=True))
        self._files.append(_File(path, label, fields, rows, unit, self.names.is_used))
        return self._files[-1]

    def finish(self, hints: dict[str, str]) -> list[Column]:
        names = dict.fromkeys(name for file in self._files for name in file.fields)
        return [Column(name, self._decide(name)) for name in names]

    def _decide(self, name: str) -> ColumnType:
        if not self.names.is_used(name):
            return types.TEXT
        common, first = None, ""
        for file in self._files:
            field = file.fields.get(name)
            if field is None or pa.types.is_null(field.type):
                continue
            own = column_type_of(field.type)
            if own is None:
                raise FreshlineError(
                    f"{file.label}: column {name} has the type {field.type}, which is not loaded.",
                    remedy=f"Leave it out with exclude: [{name}]",
                )
            own = self._narrowed(file, name, own)
            wider = common_type(common, own) if common else own
            if wider is None:
                raise FreshlineError(
                    f"Column {name} is {common} in {first} but {own} in {file.label}.",
                    remedy="Export the files with the same types, or load them as two tables.",
                )
            common, first = wider, first or file.label
        known = self._known_types.get(name)
        if common is None:
            return known or types.UNDECIDED
        wider = common_type(known, common) if known else None
        if wider is None or (wider.kind is Kind.DECIMAL and (wider.size or 99) > MAX_DIGITS):
            return common
        # A date that was a timestamp before has lost something, which the loader must see.
        return common if common.kind is Kind.DATE else wider

    def _narrowed(self, file: _File, name: str, own: ColumnType) -> ColumnType:
        """Nanoseconds and over 38 digits are often declared and seldom used."""
        if own.kind is Kind.DECIMAL and (own.size or 0) > MAX_DIGITS >= (own.scale or 0):
            usual = decimal(MAX_DIGITS, own.scale)
        elif own.kind is not Kind.DECIMAL and own.scale == 9:
            usual = ColumnType(own.kind, scale=6)
        else:
            return own
        for _, arrays in file.read([name]):
            self._deadline.check()
            try:
                arrays[name].cast(arrow_type(usual))
            except pa.ArrowInvalid:
                return own
        return usual


@contextlib.contextmanager
def _opened(path: Path, label: str, int96_unit: str) -> Iterator[pyarrow.parquet.ParquetFile]:
    with reading(path), pa.OSFile(str(path)) as file:
        try:
            yield pyarrow.parquet.ParquetFile(
                file,
                buffer_size=1 << 16,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError) as error:
            raise FreshlineError(
                f"{label} cannot be read as Parquet: {str(error).rstrip('.')}.",
                remedy="Export or copy it again.",
            ) from error


def _int96_unit(path: Path, label: str) -> str:
    """Spark's older timestamps lose digits as microseconds, and wrap around as nanoseconds."""
    with _opened(path, label, "us") as coarse, _opened(path, label, "ns") as fine:
        leaves = (coarse.schema.column(index) for index in range(len(coarse.schema)))
        old = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
        names = [name for name in coarse.schema_arrow.names if name in old]
        if not names:
            return "us"
        has_nanoseconds = is_distant = False
        readings = (parquet.iter_batches(columns=names) for parquet in (coarse, fine))
        for micro_batch, nano_batch in zip(*readings, strict=True):
            for pair in zip(micro_batch.columns, nano_batch.columns, strict=True):
                micro, nano = (values.cast(pa.int64()) for values in pair)
                is_distant |= bool(pc.greater(pc.abs(micro), 2**63 // 1000 - 1).true_count)
                # The product wraps around exactly as the nanoseconds do.
                has_nanoseconds |= bool(pc.not_equal(pc.multiply(micro, 1000), nano).true_count)
    if has_nanoseconds and is_distant:
        raise FreshlineError(
            f"{label} has timestamps with nanoseconds, and some before 1677 or after 2262.",
            remedy="Export it with timestamps in microseconds.",
        )
    return "ns" if has_nanoseconds else "us"


def _batch_rows(parquet: pyarrow.parquet.ParquetFile) -> int:
    """The sizes in the footer are of encoded values, so some rows are measured as well."""
    about = parquet.metadata
    groups = (about.row_group(number) for number in range(about.num_row_groups))
    widths = [group.total_byte_size // group.num_rows for group in groups if group.num_rows]
    for batch in parquet.iter_batches(64, use_threads=False):
        widths.append(batch.nbytes // batch.num_rows)
        break
    return int(max(1, min(_MAX_BATCH_ROWS, _BATCH_BYTES // max([1, *widths]))))


def _converted(values: pa.Array, column: Column, label: str) -> pa.Array:
    why = f"which is in {label} and is not exactly a value of type {column.type}"
    return exactly(lambda part: cast_to(part, column.type), values, column.name, why)
