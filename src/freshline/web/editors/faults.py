"""What is valid in the file, and would still fail when it runs."""

from collections.abc import Collection, Iterator, Mapping

from freshline.config import Config
from freshline.config.needs import checks_of, queries_of, reached, script_of
from freshline.config.references import tables_read
from freshline.errors import UsageError
from freshline.names import ALL_TABLES
from freshline.runs.messages import some_of
from freshline.runs.project import Project

_WITHOUT_EXPORTS = ("command", "sql", "http", "email")


def refuse_new_faults(project: Project, changed: Config, renamed: Mapping[str, str]) -> None:
    """A fault that was there before does not stand in the way of another change.

    `renamed` gives a job's old name by its new one.
    """
    if found := dict(_faults(project, changed, renamed)):
        known = dict(_faults(project, project.config, {}))
        if new := [message for key, message in found.items() if key not in known]:
            raise UsageError("\n".join(list(dict.fromkeys(new))[:10]))


def _faults(
    project: Project, config: Config, renamed: Mapping[str, str]
) -> Iterator[tuple[object, str]]:
    """Each fault's message, with a key by which it is known again after a change."""
    for message in _in_mails(config):
        yield message, message
    active = [name for name, job in config.jobs.items() if job.schedule and job.enabled]
    scheduled = {step for job in active for step in config.job_steps(job)}
    for job in config.jobs:
        outside = [step for step in needs_outside(config, job) if step not in scheduled]
        latest = project.store.latest(outside) if outside else {}
        never = [step for step in outside if not (step in latest and latest[step].succeeded_at)]
        message = (
            f"The job {job} could not finish: its steps need {some_of(never)}, which no run has "
            "made yet. Tick them in that job, or run them first."
        )
        yield from (((renamed.get(job, job), step), message) for step in never)


def _in_mails(config: Config) -> Iterator[str]:
    for name, action in config.actions.items():
        if not (mail := action.email):
            continue
        for part in mail.images:
            if part.of in config.tables:
                yield f"{part.of} is a table, so {name} can show it only under Tables in the mail."
        for part in (*mail.images, *mail.attach):
            if part.of in config.actions and config.actions[part.of].kind in _WITHOUT_EXPORTS:
                yield f"{part.of} makes no picture or file for {name}. Tick it under Needs instead."
        for table in mail.tables:
            if table.of in config.actions:
                yield f"{table.of} is an action, so {name} can only attach it or show its picture."


def needs_outside(config: Config, job: str) -> list[str]:
    """What a job's steps need that is not one of them."""
    steps = dict.fromkeys(config.job_steps(job))
    return [need for need in reached(config.needs, steps) if need not in steps]


def steps_that_name(config: Config, steps: Collection[str]) -> list[str]:
    """The others that need any of these by name, and not merely as one of all tables."""

    def names(other: str) -> list[str | None]:
        action = config.actions.get(other)
        needs = action.needs if action else config.tables[other].needs
        queries = (*queries_of(config, other), *checks_of(config, other), *script_of(config, other))
        if ALL_TABLES in needs:
            needed = config.steps_of(*set(needs) - {ALL_TABLES})
        else:
            needed = list(config.needs[other])
        return [
            *needed,
            *(action.work.named_steps() if action else ()),
            *(read for sql in queries for read in tables_read(config, sql)),
        ]

    return [
        other
        for other in config.needs
        if other not in steps and not set(steps).isdisjoint(names(other))
    ]
