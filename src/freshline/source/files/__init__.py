"""CSV, Excel and Parquet files as typed rows."""

from freshline.source.files.finding import digest, find_files
from freshline.source.files.rows import FileRows, open_files

__all__ = ["FileRows", "digest", "find_files", "open_files"]
