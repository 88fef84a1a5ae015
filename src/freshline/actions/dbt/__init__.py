"""The `dbt` action: the user's own `dbt build`, of what follows from the changes."""

import functools
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from freshline.actions.command import BATCH_SUFFIXES, Command
from freshline.actions.context import Skipped
from freshline.actions.dbt.manifest import digest
from freshline.actions.dbt.project import DbtProject
from freshline.actions.identity import Identity
from freshline.config.dbt import Node
from freshline.config.needs import select_all
from freshline.config.references import folded, steps_by_target
from freshline.errors import FreshlineError, Stopped
from freshline.names import TableName
from freshline.wording import count, duration, listing

_BUILT = "built"
_BEGUN = "begun"
_GOOD = ("success", "pass", "warn", "no-op")
# Windows takes a command line of 32,767 characters, or 8,191 for a batch file such as pyenv's dbt.
_LONGEST_SELECTION, _LONGEST_FOR_BATCH_FILE = 24_000, 4_000
_MOST_FAILURES = 5


class Dbt(Command):
    """A node is due unless it last succeeded with the same code, parents and table versions."""

    _arguments: Sequence[str] = ()

    @functools.cached_property
    def _project(self) -> DbtProject:
        return DbtProject(self.context.config, self.context.name)

    @property
    def _words(self) -> Sequence[str]:
        return self._arguments

    @property
    def _folder(self) -> Path:
        return self._project.settings.project

    @property
    def _variables(self) -> Mapping[str, str]:
        return self._project.variables

    @functools.cached_property
    def _nodes(self) -> list[Node]:
        return self._project.graph(self.context.deadline).nodes

    @functools.cached_property
    def _filling(self) -> dict[TableName, list[str]]:
        return steps_by_target(self.context.config)

    def _steps_behind(self, tables: Sequence[TableName]) -> list[str]:
        config = self.context.config
        return [step for table in tables for step in self._filling.get(folded(config, table), ())]

    @functools.cached_property
    def _states(self) -> dict[str, int]:
        """Numbers, since stored text is masked."""
        records, states = self.context.tables, dict[str, int]()
        for node in self._nodes:
            steps = self._steps_behind([*node.inputs, *node.mentions])
            versions = [records[step].version for step in steps if step in records]
            parents = [states[parent] for parent in node.parents]
            states[node.id] = int(digest([node.id, node.digest, parents, versions]), 16)
        return states

    def is_stale(self) -> bool:
        built = set(self.context.memory.get(_BUILT) or ())
        is_behind = any(
            node.selector and self._states[node.id] not in built for node in self._nodes
        )
        return is_behind or self._is_unfinished()

    def _is_unfinished(self) -> bool:
        """Whether a build began after the last success, so that readers have yet to see it."""
        return bool(self.context.memory.get(_BEGUN) == {"after": self.context.last_change})

    def plan(self) -> str:
        self._check()
        kinds = _tally([node for node in self._nodes if node.selector])
        return f"dbt selects {kinds}. Would build those that follow from what changed."

    def run(self) -> str:
        self._check()
        memory, due = self.context.memory, self._due()
        if not due:
            if self._is_unfinished():
                return "The dbt models were already built."
            raise Skipped("nothing that its models are made from has changed")
        # Forgotten first, since a build that is cut off leaves these in no known state.
        others = {node.id for node in self._nodes} - {node.id for node in due}
        memory.put(_BEGUN, {"after": self.context.last_change})
        memory.put(_BUILT, [self._states[key] for key in others])
        results, error = self._build(due)
        ran = [node for node in self._nodes if node.id in results]
        for node in ran:
            self._report(node, results[node.id])
        good = [node for node in ran if results[node.id]["status"] in _GOOD]
        if bad := [n for n in ran if results[n.id]["status"] not in (*_GOOD, "skipped")]:
            sound = {*(others - results.keys()), *(node.id for node in good)}
            memory.put(_BUILT, [self._states[key] for key in sound])
            raise _failure(bad, good, results)
        # Such as a hook of the project's, or a lost connection.
        if error:
            raise error
        if left := [node.name for node in due if node not in good]:
            raise FreshlineError(f"dbt reported success, but did not run {listing(left)}.")
        memory.put(_BUILT, list(self._states.values()))
        unchanged = sum(bool(node.selector) for node in self._nodes) - len(ran)
        return f"dbt ran {_tally(ran)}." + (f" {unchanged:,} more had no change." * bool(unchanged))

    def _check(self) -> None:
        context = self.context
        if context.job and Identity.of(context.job.run_as).switch:
            raise FreshlineError(
                f"dbt cannot be started as {context.job.run_as}, who may not read its profile.",
                remedy="Start a worker as that user, and send the job there with `worker`.",
            )
        for node in self._nodes:
            if node.table and (steps := self._steps_behind([node.table])):
                raise FreshlineError(
                    f"The dbt {node.kind} {node.name} would replace the table that the step "
                    f"{steps[0]} loads. Nothing was built.",
                    remedy="Rename one of them, or give the action a schema of its own.",
                )
            for step in self._steps_behind(node.inputs):
                if step not in context.config.needs[context.name]:
                    raise FreshlineError(
                        f"The dbt {node.kind} {node.name} reads {step}, which does not come "
                        "before this action. Nothing was built.",
                        remedy=f"If {step} is made from other models, build those in a dbt action "
                        "of their own. If the project was edited just now, run again.",
                    )

    def _due(self) -> list[Node]:
        """What has changed, is gone, or reads rows whose changes are unknown; and what follows."""
        built = set(() if self.context.forced else self.context.memory.get(_BUILT) or ())
        existing = self._existing() if built else set()
        due: dict[str, Node] = {}
        for node in self._nodes:
            if (
                (node.selector and self._states[node.id] not in built)
                or (node.table and folded(self.context.config, node.table) not in existing)
                or not all(self._steps_behind([table]) for table in node.inputs)
                or not due.keys().isdisjoint(node.parents)
            ):
                due[node.id] = node
        return [node for node in due.values() if node.selector]

    def _existing(self) -> set[TableName]:
        context = self.context
        queries = [select_all(node.table) for node in self._nodes if node.table]
        found = context.warehouse.catalogue(queries, context.deadline).definitions
        return {folded(context.config, each.name) for same in found.values() for each in same}

    def _build(self, due: list[Node]) -> tuple[dict[str, Any], FreshlineError | None]:
        """Each node's result, and the error if dbt ended with one."""
        project, selectors = self._project, [node.selector for node in due]
        selection = ["--indirect-selection", "empty", "--select", *selectors]
        # Where they cannot be named one by one, all of the action's selection is built.
        are_plain = all(re.fullmatch(r"[\w.:-]+,[\w.:-]+", selector) for selector in selectors)
        command = project.command("build")
        is_batch_file = command[0].lower().endswith(BATCH_SUFFIXES)
        longest = _LONGEST_FOR_BATCH_FILE if is_batch_file else _LONGEST_SELECTION
        if not are_plain or len(" ".join(selectors)) > longest:
            selection = project.selection
        self._arguments = [*command, *selection]
        project.write_profile()
        file = project.folder / "build" / "run_results.json"
        file.unlink(missing_ok=True)
        failure = None
        try:
            super().run()
        except Stopped:
            raise
        except FreshlineError as error:
            failure = error
        results = json.loads(file.read_bytes())["results"] if file.exists() else []
        return {result["unique_id"]: result for result in results}, failure

    def _report(self, node: Node, result: Mapping[str, Any]) -> None:
        status, reporter = result["status"], self.context.reporter
        said = " ".join((result["message"] or "").split())
        took = "" if status == "skipped" else f" in {duration(result['execution_time'])}"
        line = f"{node.kind} {node.name}: {status}{took}" + (
            f" ({said})" * (said not in ("", "OK"))
        )
        (reporter.warn if status == "warn" else reporter.log)(line)


def _tally(nodes: Sequence[Node]) -> str:
    kinds = Counter(node.kind for node in nodes)
    return listing(count(number, kind) for kind, number in sorted(kinds.items()))


def _failure(bad: list[Node], good: list[Node], results: Mapping[str, Any]) -> FreshlineError:
    names = [f"{node.kind} {node.name}" for node in bad[:_MOST_FAILURES]]
    more = [f"{len(bad) - len(names):,} more"] if len(bad) > len(names) else []
    details = (
        f"  {node.name}: {' '.join((results[node.id]['message'] or '').split())[:500]}"
        for node in bad[:_MOST_FAILURES]
    )
    changed = [node for node in good if node.table]
    effect = f"dbt had already built {_tally(changed)}." if changed else "No model was built."
    return FreshlineError(
        "\n".join([f"The dbt {listing(names + more)} failed. {effect}", *details])
    )
