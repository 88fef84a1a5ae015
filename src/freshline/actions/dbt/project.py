"""The user's dbt program and project, with a profile that leads to the warehouse."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from freshline.actions.dbt.manifest import digest, read_nodes
from freshline.actions.identity import os_user
from freshline.config import Config
from freshline.config.dbt import DbtAction, Graph
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.folders import make_folder
from freshline.processes import OWN_GROUP, as_variables, end_tree, inherited
from freshline.secrets import redactor
from freshline.services.files import write_whole

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
}
# dbt keeps a variable with this prefix out of all that it writes.
_PASSWORD = "DBT_ENV_SECRET_FRESHLINE_PASSWORD"
_TLS_OPTIONS = ("sslmode", "sslcert", "sslkey", "sslrootcert")
_PROJECT_FILES = (".sql", ".yml", ".yaml", ".csv", ".py", ".jinja", ".dbtignore")
_MOST_FILES = 200_000
_LINES_IN_MESSAGE = 12


class DbtProject:
    def __init__(self, config: Config, action: str) -> None:
        settings = config.actions[action].dbt
        assert settings
        self.settings = settings
        self.folder = settings.graph_file.parent
        self._config = config
        self._env = as_variables(config.actions[action].env)
        url = config.warehouse.url
        self._default_schema = url.options.get("schema") or url.default_schemas[0]

    @property
    def selection(self) -> list[str]:
        given = (("--select", self.settings.select), ("--exclude", self.settings.exclude))
        return [f"{option}={' '.join(words)}" for option, words in given if words]

    @property
    def variables(self) -> dict[str, str]:
        zone = {"PGTZ": self._config.timezone} if self._config.timezone else {}
        own = {_PASSWORD: self._config.warehouse.url.password, "PYTHONIOENCODING": "utf-8"}
        return _NO_TELEMETRY | zone | own | self._env

    def command(self, verb: str) -> list[str]:
        """dbt's command line. Each verb writes into a folder of its own, and not the project's."""
        own = str(self.folder / verb)
        return [
            *(self._program(), verb, "--quiet", "--no-use-colors", "--log-level-file", "none"),
            *("--project-dir", str(self.settings.project), "--profiles-dir", str(self.folder)),
            *("--profile", "freshline", "--target", self.settings.target),
            *("--target-path", own, "--log-path", own, "--write-json"),
        ]

    def write_profile(self) -> None:
        profile = {"freshline": {"outputs": {self.settings.target: self._connection()}}}
        text = json.dumps(profile, ensure_ascii=False)
        write_whole(make_folder(self.folder) / "profiles.yml", text.encode())

    def graph(self, deadline: Deadline) -> Graph:
        """Has dbt read the project again, if a file or a setting has changed."""
        project = self.settings.project
        if not (project / "dbt_project.yml").is_file():
            raise FreshlineError(
                f"There is no dbt_project.yml in {project}.", remedy="Correct the action's project."
            )
        stamp = digest([sorted(_file_stamps(project)), self._connection(), self._env])
        if self.settings.graph.stamp != stamp:
            self.write_profile()
            with FileLock(self.folder / "ls.lock"):
                if self.settings.graph.stamp != stamp:
                    self._read(stamp, deadline)
        return self.settings.graph

    def _read(self, stamp: str, deadline: Deadline) -> None:
        listing = ["--output", "json", "--output-keys", "unique_id"]
        lines = self._output([*self.command("ls"), *listing, *self.selection], deadline)
        selected = {json.loads(line)["unique_id"] for line in lines if line.startswith('{"unique')}
        manifest = json.loads((self.folder / "ls" / "manifest.json").read_bytes())
        place = (self._config.warehouse.url.name, self._default_schema)
        nodes = read_nodes(manifest, selected, self.settings.project, place, self._env)
        if not nodes:
            raise FreshlineError(
                "The dbt action selects nothing to build.", remedy="Check its select and exclude."
            )
        graph = dataclasses.asdict(Graph(stamp, nodes))
        write_whole(self.settings.graph_file, json.dumps(graph).encode())

    def _output(self, command: list[str], deadline: Deadline) -> list[str]:
        environment = inherited() | self.variables
        try:
            process = subprocess.Popen(
                command,
                cwd=self.settings.project,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                **OWN_GROUP,
            )
        except OSError as error:
            raise FreshlineError(f"{command[0]} cannot be started: {error.strerror}.") from None
        with process:
            try:
                printed = _wait(process, deadline)
            except BaseException:
                end_tree(process, 0)
                raise
        lines = [line for line in printed.decode(errors="replace").splitlines() if line.strip()]
        if process.returncode:
            ending = map(redactor(environment), lines[-_LINES_IN_MESSAGE:])
            first = "dbt could not read its project, and built nothing."
            raise FreshlineError("\n".join([first, *ending]))
        return lines

    def _program(self) -> str:
        if self.settings.program:
            found = shutil.which(self.settings.program)
        else:
            # A scheduled task has no activated environment, so it looks beside Python too.
            path = self._env.get("PATH") or os.environ.get("PATH", "")
            found = shutil.which("dbt", path=f"{path}{os.pathsep}{Path(sys.executable).parent}")
        if found:
            return str(Path(found).absolute())
        adapter = DbtAction.adapters[self._config.warehouse.url.engine]
        raise FreshlineError(
            f"dbt is not at {self.settings.program}."
            if self.settings.program
            else "dbt is not on the PATH.",
            remedy=f"Name it with the action's program, or run: pip install dbt-core {adapter}",
        )

    def _connection(self) -> dict[str, Any]:
        url, zone = self._config.warehouse.url, self._config.timezone
        schema = self.settings.schema_ or self._default_schema
        common = {"type": url.engine, "schema": schema, "threads": self.settings.threads}
        if url.is_file:
            # A page or a query of another process may have the file open for a moment.
            patience = {"retries": {"connect_attempts": 5}}
            settings = {"settings": {"TimeZone": zone} if zone else {}}
            return common | patience | settings | {"path": str(Path(url.database).resolve())}
        options = {name: url.options[name] for name in _TLS_OPTIONS if name in url.options}
        if "schema" in url.options:
            options["search_path"] = url.options["schema"]
        return {
            **common,
            **options,
            "host": url.host or url.options.get("host", ""),
            "port": url.port or int(url.options.get("port", 5432)),
            "dbname": url.options.get("dbname") or url.database,
            "user": url.user or os_user(),
            "password": f"{{{{ env_var('{_PASSWORD}', '') }}}}",
        }


def _wait(process: subprocess.Popen[bytes], deadline: Deadline) -> bytes:
    while True:
        try:
            return process.communicate(timeout=0.2)[0]
        except subprocess.TimeoutExpired:
            deadline.check()


def _file_stamps(project: Path) -> Iterator[tuple[str, int, int]]:
    seen: set[Path] = set()
    files = 0
    # A local package is a link.
    for top, folders, names in os.walk(project, followlinks=True):
        here = Path(top)
        is_output = here.parent == project and here.name in ("target", "logs")
        if is_output or "pyvenv.cfg" in names or here.resolve() in seen:
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (files := files + len(names)) > _MOST_FILES:
            raise FreshlineError(f"The dbt project {project} has over {_MOST_FILES:,} files.")
        for path in (here / name for name in names if name.lower().endswith(_PROJECT_FILES)):
            if path.is_file():
                status = path.stat()
                yield str(path), status.st_size, status.st_mtime_ns
