"""Settings of a table that is read from files."""

from pydantic import Field

from freshline.config.values import ProjectPath, Settings


class FileSettings(Settings):
    file: ProjectPath | None = Field(
        None, description="A CSV, TSV, Excel or Parquet file, or a glob of them."
    )
