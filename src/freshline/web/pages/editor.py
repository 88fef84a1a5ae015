"""The routes of the editors, and the page that leads through setting up."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import Response

from freshline.config.tables import Table
from freshline.errors import FreshlineError
from freshline.web.access import Admin, Page
from freshline.web.editors.actions import ActionEdit, action_kinds
from freshline.web.editors.edit import submitted
from freshline.web.editors.file import EditedFile
from freshline.web.editors.jobs import JobEdit
from freshline.web.editors.project import ProjectEdit
from freshline.web.editors.services import ServiceEdit, service_label, service_models
from freshline.web.editors.sources import SourceEdit
from freshline.web.editors.tables import TableEdit
from freshline.web.overview import jobs_of_steps

router = APIRouter()


@router.get("/edit")
def set_up(page: Admin, without: Annotated[list[str] | None, Query()] = None) -> Response:
    config = page.config
    is_done = {
        "source": bool(config.sources or config.tables),
        "table": bool(config.tables),
        "service": bool(config.services),
        "action": bool(config.actions),
        "job": bool(config.jobs),
    }
    # Whoever has a job has found the way, and may want neither mail nor dashboards.
    coming = "" if config.jobs else next(step for step, done in is_done.items() if not done)
    return page.render(
        "set_up.html",
        is_done=is_done,
        coming=coming,
        tables=EditedFile(page).section("tables"),
        used=jobs_of_steps(config),
        service_label=service_label,
        shortened_jobs=[job for job in without or () if job in config.jobs],
    )


@router.get("/edit/project")
def project_form(page: Admin) -> Response:
    return ProjectEdit(page).show()


@router.post("/edit/project")
def save_project(page: Admin) -> Response:
    return submitted(page, lambda: ProjectEdit(page))


@router.get("/edit/source")
def source_form(page: Admin, name: str = "") -> Response:
    return SourceEdit(page, name).show()


@router.post("/edit/source")
def save_source(page: Admin, name: str = "") -> Response:
    return submitted(page, lambda: SourceEdit(page, name))


@router.post("/edit/source/test")
def test_source(page: Admin, name: str = "") -> Response:
    return _tested(page, SourceEdit(page, name))


@router.get("/edit/service")
def service_form(page: Admin, name: str = "", kind: str = "") -> Response:
    if not (name or kind):
        return page.render("new_service.html", models=service_models(), label=service_label)
    return ServiceEdit(page, name, kind).show()


@router.post("/edit/service")
def save_service(page: Admin, name: str = "", kind: str = "") -> Response:
    return submitted(page, lambda: ServiceEdit(page, name, kind))


@router.post("/edit/service/test")
def test_service(page: Admin, name: str = "", kind: str = "") -> Response:
    return _tested(page, ServiceEdit(page, name, kind))


def _tested(page: Page, edit: SourceEdit | ServiceEdit) -> Response:
    try:
        return page.render("tested.html", tone="good", text=edit.test())
    except FreshlineError as error:
        return page.render(
            "tested.html", tone="bad", text=edit.explain(error, edit.typed_name or edit.noun)
        )


@router.get("/edit/table")
def table_form(page: Admin, name: str = "", kind: str = "", source: str = "") -> Response:
    from freshline.web.editors.catalogue import Catalogue

    if source:
        return Catalogue(page, source).show()
    if not (name or kind):
        return page.render("new_table.html", plugins=Table.plugin_names())
    return TableEdit(page, name, kind).show()


@router.post("/edit/table")
def save_table(page: Admin, name: str = "", kind: str = "", source: str = "") -> Response:
    from freshline.web.editors.catalogue import Catalogue

    return submitted(
        page, lambda: Catalogue(page, source) if source else TableEdit(page, name, kind)
    )


@router.post("/edit/table/try")
def try_table(page: Admin, name: str = "", kind: str = "", plan: bool = False) -> Response:
    from freshline.web.editors.trying import tried

    edit = TableEdit(page, name, kind)
    return page.render("tried.html", tried=tried(edit, with_plan=plan), edit=edit)


@router.get("/edit/action")
def action_form(
    page: Admin, name: str = "", kind: str = "", job: str = "", form: str = ""
) -> Response:
    if not (name or kind):
        back = page.site.open_forms.get(form).address if form else ""
        return page.render("new_action.html", kinds=action_kinds(), job=job, form=form, back=back)
    return ActionEdit(page, name, kind).show()


@router.post("/edit/action")
def save_action(page: Admin, name: str = "", kind: str = "") -> Response:
    return submitted(page, lambda: ActionEdit(page, name, kind))


@router.get("/edit/job")
def job_form(page: Admin, name: str = "", form: str = "", added: str = "") -> Response:
    edit = JobEdit(page, name)
    if form:
        edit.resume(form, added)
    return edit.show()


@router.post("/edit/job")
def save_job(page: Admin, name: str = "") -> Response:
    return submitted(page, lambda: JobEdit(page, name))


@router.post("/edit/schedule")
def preview_schedule(page: Admin, name: str = "") -> Response:
    return page.render("schedule.html", preview=JobEdit(page, name).preview())
