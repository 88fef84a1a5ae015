"""Refreshing a large Excel table, against XlsxWriter writing the same rows to a new file.

    python bench/workbook.py [--rows 500000] [--repeat 3]

Each measurement is a process of its own, and makes its rows in batches as a warehouse would.
freshline's time includes the read-back check. Peak memory is not measured on Windows.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from freshline.deadline import Deadline
from freshline.workbook.book import Book
from freshline.workbook.package import Package
from freshline.workbook.patch import refresh

BATCH = 16_384


def batch(start, stop):
    ids = pa.arange(start, stop)

    def scattered(limit):
        return pc.floor(pc.multiply(pc.random(len(ids), initializer=start + limit), limit))

    def label(word, limit):
        return pc.binary_join_element_wise(word, scattered(limit).cast("string"), " ")

    return pa.record_batch(
        {
            "id": ids,
            "branch": scattered(40).cast("int32"),
            "day": pc.add(scattered(900), 20_000).cast("int32").cast("date32"),
            "sold_at": pc.add(scattered(10**8), 1.7e9).cast("int64").cast("timestamp[s]"),
            "customer": label("Customer", 90_000),
            "product": label("Nuts & bolts, size", 500),
            "quantity": scattered(12).cast("int32"),
            "price": pc.divide(scattered(100_000), 100).cast(pa.decimal128(12, 2)),
            "weight": pc.divide(scattered(10**6), 1000),
            "paid": pc.less(scattered(10), 8),
        }
    )


def reader(rows):
    batches = (batch(start, min(start + BATCH, rows)) for start in range(0, rows, BATCH))
    return pa.RecordBatchReader.from_batches(batch(0, 1).schema, batches)


class Quiet:
    def log(self, text):
        pass

    warn = log


def with_freshline(source, result, rows):
    with Package(source, Deadline()) as package:
        done = refresh(Book(package), {"Sales": lambda: reader(rows)}, result, UTC, Quiet())
    assert done.rows == {"Sales": rows}


def with_xlsxwriter(result, rows):
    """In its flat-memory mode, with each column's own write method, which is its fastest way."""
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(result, options) as book:
        sheet = book.add_worksheet()
        number, text, moment = sheet.write_number, sheet.write_string, sheet.write_datetime
        writers = [number, number, moment, moment, text, text, *[number] * 3, sheet.write_boolean]
        sheet.write_row(0, 0, batch(0, 1).schema.names)
        row = 0
        for rows_read in reader(rows):
            for values in zip(*rows_read.to_pydict().values(), strict=True):
                row += 1
                for column, value in enumerate(values):
                    writers[column](row, column, value)


CASES = {
    "freshline, into a small table": lambda at, n: with_freshline(at / "small", at / "full", n),
    "freshline, over as many old rows": lambda at, n: with_freshline(at / "full", at / "again", n),
    "XlsxWriter, to a new file": lambda at, n: with_xlsxwriter(at / "new", n),
}


def peak_megabytes():
    if sys.platform == "win32":
        return float("nan")
    import resource

    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def measure(case, folder, rows):
    command = [sys.executable, __file__, "--rows", str(rows), "--case", case, "--folder", folder]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def report(rows, repeat):
    with tempfile.TemporaryDirectory() as folder:
        with xlsxwriter.Workbook(Path(folder, "small")) as book:
            columns = [{"header": name} for name in batch(0, 1).schema.names]
            book.add_worksheet().add_table("A1:J2", {"name": "Sales", "columns": columns})
        tenth = {case: measure(case, folder, rows // 10)[2] for case in CASES}
        runs = [{case: measure(case, folder, rows) for case in CASES} for _ in range(repeat)]
    medians = {
        case: [statistics.median(run[case][index] for run in runs) for index in range(3)]
        for case in CASES
    }
    theirs = medians["XlsxWriter, to a new file"]
    print(f"{rows:,} rows by 10 columns; medians of {repeat}")
    print(f"{'':34}seconds  ratio  CPU s  ratio  peak MB  with a tenth of the rows")
    for case, (seconds, cpu, peak) in medians.items():
        print(
            f"{case:34}{seconds:7.1f}{theirs[0] / seconds:6.1f}x{cpu:7.1f}{theirs[1] / cpu:6.1f}x"
            f"{peak:9.0f}{tenth[case]:6.0f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--case", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.case:
        report(given.rows, given.repeat)
        return
    started, cpu = time.perf_counter(), time.process_time()
    CASES[given.case](given.folder, given.rows)
    print(json.dumps([time.perf_counter() - started, time.process_time() - cpu, peak_megabytes()]))


if __name__ == "__main__":
    main()
