"""The source in docs/plugins.md, installed by pip as a package of its own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/plugins.md").read_text("utf-8")
FILES = dict(re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.S))
MAIL = "From ann\nDate: 1 Mar 2026 09:00 +0100\nSubject: =?utf-8?q?Caf=C3=A9?=\n\nHi\n"


def test_it_installs_runs_and_passes_the_contract_tests(tmp_path):
    assert (FILES["pyproject.toml"] + FILES["freshline_mbox.py"]).count("\n") < 60
    package, installed, work = (tmp_path / name for name in ("package", "installed", "work"))
    package.mkdir(), work.mkdir()
    for name in ("pyproject.toml", "freshline_mbox.py"):
        (package / name).write_text(FILES[name])
    (work / "test_mbox.py").write_text(FILES["test_mbox.py"])
    (work / "freshline.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    path = os.pathsep.join(filter(None, [str(installed), os.environ.get("PYTHONPATH")]))

    def python(*words, status=0):
        done = subprocess.run(
            [sys.executable, "-m", *words],
            cwd=work,
            env=os.environ | {"PYTHONPATH": path, "PYTHONIOENCODING": "utf-8"},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    python("pip", "--isolated", "install", *offline, "--target", installed, package)
    assert "support.mbox has not arrived." in python("freshline", "run", status=4)
    (work / "support.mbox").write_text(MAIL)
    assert "From mbox into mails" in python("freshline", "plan")
    steps = json.loads(python("freshline", "run", "--json"))["steps"]
    assert [step["outcome"] for step in steps] == ["updated"] * 2
    python("freshline", "verify", "mails")
    assert "Café Hi" in python("freshline", "query", "select subject || ' ' || text from mails")
    assert re.search(r"\b12 passed in", python("pytest", "-q", "--basetemp", tmp_path / "tests"))
