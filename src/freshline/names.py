"""Names of tables."""

import re
from typing import NamedTuple

ALL_TABLES = "all-tables"
BOOKKEEPING_PREFIX = "_freshline"


class TableName(NamedTuple):
    schema: str | None
    name: str

    @classmethod
    def parse(cls, text: str) -> "TableName":
        """`name` or `schema.name`; a part that holds a dot goes in double quotes."""
        part = r'"(?:[^"]|"")+"|[^."][^.]*'
        match = re.fullmatch(rf"(?:({part})\.)?({part})", text)
        if not match:
            raise ValueError(
                f"'{text}' is not a table's name. Write name or schema.name, "
                "with double quotes around a part that holds a dot."
            )
        return cls(_unquoted(match[1]) if match[1] else None, _unquoted(match[2]))

    @property
    def spelled(self) -> str:
        """As the configuration writes it, in quotes where a sign would have another meaning."""
        parts = filter(None, self)
        return ".".join(
            '"' + p.replace('"', '""') + '"' if re.search('[."*]', p) else p for p in parts
        )

    @property
    def rejected(self) -> "TableName":
        """The table for those of this one's rows that are in quarantine."""
        return TableName(self.schema, f"{self.name}_rejected")

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part
