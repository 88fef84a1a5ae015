import json
import os
import sys
from pathlib import Path

import pytest

from freshline import FreshlineError
from freshline.actions.command import launch
from tests.runs.site import eventually, python

posix_only = pytest.mark.skipif(os.name == "nt", reason="this needs POSIX processes")


def run(site, settings):
    project = site.configure(actions=[f"act: {{{settings}}}"])
    step = project.run().step("act")
    return step, [line.message for line in project.log()[1] if line.step == "act"]


def test_arguments_folder_and_variables_arrive_as_written(site):
    (site.folder / "scripts").mkdir()
    code = (
        "import json, os, sys; e = os.environ; print(json.dumps([sys.argv[1:], "
        "os.path.basename(os.getcwd()), e['MODE'], e['FRESHLINE_CHANGED_TABLES']]))"
    )
    words = ["a b", "$HOME; *", '"', ""]
    _, lines = run(site, f"{python(code, *words)}, needs: sales, cwd: scripts, env: {{MODE: 007}}")
    assert json.loads(lines[0]) == [words, "scripts", "007", '["sales"]']


def test_a_failure_shows_the_status_and_the_last_lines(site):
    step, _ = run(site, python("import sys; sys.exit('no such branch')"))
    assert step.outcome == "failed"
    assert step.message.endswith("exited with status 1.\nno such branch")


def test_a_missing_program_is_named(site):
    step, _ = run(site, "command: [./absent.sh]")
    assert "'./absent.sh' is not in" in step.message


def test_output_is_bounded_and_keeps_both_ends(site):
    _, lines = run(site, python("print('x' * 10**6); [print(n) for n in range(1, 10**5)]"))
    assert len(lines) == 401
    assert lines[:2] == ["[a line of over 64 KB left out]", "1"]
    assert (lines[200], lines[-1]) == ("[99,600 lines left out]", "99999")


def test_a_secret_of_several_lines_is_masked(site):
    (site.folder / "key.pem").write_text("first-half\nsecond-half\n")
    code = "import os; print(os.environ['PEM'])"
    assert run(site, f"{python(code)}, env: {{PEM: '${{file:key.pem}}'}}")[1] == ["***", "***"]


def test_a_command_can_open_the_duckdb_file(site):
    code = "import duckdb; print(len(duckdb.connect('warehouse.duckdb').sql('from sales')))"
    command = json.dumps([sys.executable, "-c", code])
    assert run(site, f"needs: sales, command: {command}")[1] == ["100"]


@posix_only
def test_a_time_limit_ends_the_whole_tree(site):
    import fcntl

    child = (
        "import fcntl, signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); "
        "f = open('alive', 'w'); fcntl.flock(f, fcntl.LOCK_EX); time.sleep(120)"
    )
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-S', '-c', sys.argv[1]])"
    step, _ = run(site, f"{python(parent, child)}, timeout: 2s")
    assert "time limit of 2 s" in step.message

    def is_free():
        with (site.folder / "alive").open() as file:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    eventually(is_free)


@posix_only
def test_run_as_changes_the_user_or_refuses(site):
    project = site.configure(
        [], ["who: {command: [id, -un], cwd: /}"], ["j: {run: who, run_as: nobody}"]
    )
    step = project.run("j").step("who")
    if os.geteuid() == 0:
        assert [line.message for line in project.log()[1]] == ["nobody"]
    else:
        assert "may not run a command as that user" in step.message


def test_a_batch_files_arguments_go_through_variables():
    line, variables = launch(Path("my job.bat"), ["/q", "a & del %x%", ""], on_windows=True)
    assert line.endswith('/d /v:off /s /c ""%FRESHLINE_WORD_0%" /q "%FRESHLINE_WORD_2%" """')
    assert variables["FRESHLINE_WORD_2"] == "a & del %x%"
    with pytest.raises(FreshlineError, match="double quote"):
        launch(Path("job.cmd"), ['" & calc'], on_windows=True)


def test_a_powershell_script_is_run_as_a_file():
    words, _ = launch(Path("job.ps1"), ["$(x); y"], on_windows=True)
    assert words[-3:] == ["-File", "job.ps1", "$(x); y"]


def test_secrets_that_only_the_command_uses_are_masked(site, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "inherited-word")
    monkeypatch.setenv("OLDPWD", str(site.folder))
    monkeypatch.setenv("OTHER_URL", "mysql://etl:other-word@db/x")
    (site.folder / ".env").write_text("REPORTS=postgresql://etl:in%2Fa-url@db/x")
    names = ["PGPASSWORD", "OLDPWD", "OTHER_URL", "DB", "ODBC"]
    code = f"import os; [print(os.environ[name]) for name in {names}]"
    env = "{DB: '${REPORTS}', ODBC: 'Server=db;Pwd=spelled-out;Uid=etl'}"
    assert run(site, f"{python(code)}, env: {env}")[1] == [
        "***",
        str(site.folder),
        "mysql://etl:***@db/x",
        "postgresql://etl:***@db/x",
        "Server=db;Pwd=***;Uid=etl",
    ]


def test_a_url_with_a_password_is_no_argument(site):
    (site.folder / ".env").write_text("REPORTS=postgresql://etl:in-a-url@db/x")
    with pytest.raises(FreshlineError, match="This argument holds a secret"):
        run(site, "command: [psql, '${REPORTS}']")
