"""Settings of a table that is read from files."""

import codecs
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from freshline.config.storage import Place
from freshline.config.values import Misplaced, OneOrMore, Settings


def _known_encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        raise ValueError(
            f"'{name}' is not an encoding. Write it like utf-8, windows-1250 or shift_jis."
        ) from None
    return name


def _one_character(text: str) -> str:
    character = "\t" if text.lower() in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ValueError(f"'{text}' is not a separator. Write one character, like ';', or tab.")
    return character


class FileSettings(Settings):
    file: Place | None = Field(
        None, description="The path or URL of a CSV, Excel, JSON, Parquet or zip file, or a glob."
    )
    file_column: str | None = Field(
        None, min_length=1, description="A column to add, which names each row's file."
    )
    member: str | None = Field(None, description="The file to read in a zip archive, or a glob.")
    sheet: str | None = Field(None, description="The workbook's sheet, where several hold data.")
    table: str | None = Field(None, description="A named Excel table, in place of `sheet`.")
    rows: str | None = Field(
        None, description="Where a JSON file has its list of records, like `data.items`."
    )
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = Field(
        None, description="For text that is neither Unicode nor Western Windows-1252."
    )
    separator: Annotated[str, AfterValidator(_one_character)] | None = Field(
        None, description="The character between fields, or `tab`. Default: found in the file."
    )
    quote: Literal['"', "'", "none"] | None = Field(
        None, description="What encloses a field: a double or a single quote, or `none`."
    )
    escape: Literal["\\"] | None = Field(
        None, description="A backslash, if one marks a quote inside quotes."
    )
    header_row: int | None = Field(
        None,
        ge=0,
        le=1000,
        description="The line or row of the column names; 0 for none. Default: found in the file.",
    )
    skip_rows: int | None = Field(
        None, ge=0, le=100, description="How many rows below the header, such as units, to skip."
    )
    footer_rows: int | None = Field(
        None, ge=0, le=1000, description="How many rows at the end, such as totals, are not data."
    )
    decimal_mark: Literal["point", "comma"] | None = Field(
        None, description="Decides whether `1,234` and `1.234` are thousands or fractions."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="Decides which part of `01/02/2026` is the day."
    )
    earliest_year: int | None = Field(
        None, ge=1000, le=9900, description="The first year that a two-digit year can mean."
    )
    null_values: OneOrMore[str] = Field(
        (), description="Texts that mean no value, such as `n/a` or `#N/A`."
    )

    @model_validator(mode="after")
    def _needs_file(self) -> Self:
        for setting in FileSettings.model_fields:
            if not self.file and getattr(self, setting) not in (None, ()):
                raise Misplaced(f"{setting} needs a table with file.", setting)
        if self.table and self.sheet:
            raise Misplaced("Name a sheet or a table, not both.", "table")
        if self.table and self.header_row is not None:
            raise Misplaced("A named table has its own header, so remove header_row.", "header_row")
        return self
