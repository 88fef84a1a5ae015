"""Settings of the `dbt` action, and what is known of its project from dbt's last reading of it."""

import functools
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from freshline.config.values import OneOrMore, ProjectPath, project_folder
from freshline.config.work import Work
from freshline.folders import OWN_FOLDER
from freshline.names import TableName

"""The adapter that dbt needs for each warehouse."""


@dataclass(frozen=True)
class Node:
    """A model, seed, snapshot or test."""

    id: str
    name: str
    kind: str
    selector: str
    """What selects it alone. Blank for an ephemeral model, which is never built by itself."""
    digest: str
    """Of its code, its settings and the macros that it uses."""
    table: TableName | None
    parents: list[str]
    inputs: list[TableName]
    """The sources, and the models outside the selection, that it reads."""
    mentions: list[TableName]
    """Names that its SQL seems to read without `ref` or `source`."""


@dataclass(frozen=True)
class Graph:
    stamp: str = ""
    """Names the state of the project's files. Blank if dbt has never read them."""
    nodes: list[Node] = field(default_factory=list)
    """Those that the action selects, parents first."""


class DbtAction(Work):
    """A dbt project to build in the warehouse. Its folder alone may stand for this part."""

    adapters: ClassVar = {"duckdb": "dbt-duckdb", "postgres": "dbt-postgres"}
    project: ProjectPath = Field(description="The folder that holds dbt_project.yml.")
    select: OneOrMore[str] = Field((), description="As dbt's `--select`. By default, everything.")
    exclude: OneOrMore[str] = Field((), description="As dbt's `--exclude`.")
    schema_: str | None = Field(
        None, alias="schema", description="Where models go. By default, beside the loaded tables."
    )
    target: str = Field("prod", description="What the project sees as `target.name`.")
    threads: int = Field(4, ge=1, le=64, description="How many models dbt builds at once.")
    program: ProjectPath | None = Field(None, description="Where dbt is, if not on the PATH.")

    _folder: Path = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _from_folder(cls, value: Any) -> Any:
        return {"project": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _place(self, info: ValidationInfo) -> Self:
        settings = self.model_dump_json(exclude={"threads", "program"})
        name = hashlib.sha256(settings.encode()).hexdigest()[:8]
        self._folder = project_folder(info) / OWN_FOLDER / f"dbt-{name}"
        return self

    @property
    def graph_file(self) -> Path:
        """In a folder that also holds the profile and all that dbt writes."""
        return self._folder / "graph.json"

    @property
    def graph(self) -> Graph:
        """Reading the configuration never starts dbt. A run or a plan brings this up to date."""
        try:
            return _parsed(self.graph_file.read_bytes())
        except (OSError, ValueError, TypeError, KeyError):
            return Graph()

    def tables_built(self) -> list[TableName]:
        return [node.table for node in self.graph.nodes if node.table]


@functools.lru_cache(maxsize=16)
def _parsed(content: bytes) -> Graph:
    stored = json.loads(content)
    for node in stored["nodes"]:
        node["table"] = node["table"] and TableName(*node["table"])
        for key in ("inputs", "mentions"):
            node[key] = [TableName(*name) for name in node[key]]
    return Graph(stored["stamp"], [Node(**node) for node in stored["nodes"]])
