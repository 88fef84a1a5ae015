"""`freshline serve` and `freshline user` as processes, with a real worker and a real browser."""

import json
import os
import re
import socket
import subprocess
import sys
import time

import httpx
import pytest
from playwright.sync_api import expect

from tests.web.rig import CONFIG, PASSWORD, change_shop, write_shop

WAIT = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
GATED = CONFIG.replace(
    "\njobs:", f"  gate: {{command: {json.dumps([sys.executable, '-c', WAIT])}}}\n\njobs:"
)


def freshline(folder, *words, stdin=""):
    command = [sys.executable, "-m", "freshline", *words]
    text = {"encoding": "utf-8", "errors": "surrogateescape"}
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, **text)


class Server:
    def __init__(self, folder):
        self.folder = folder
        command = [sys.executable, "-m", "freshline", "serve", "--port", "0"]
        self.process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)

    def printed_address(self):
        return re.search(r"http://127\.0\.0\.1:\S+", self.process.stdout.readline())[0]

    def stop(self):
        (self.folder / "go").touch()
        self.process.terminate()
        with self.process:
            return self.process.wait(60)


@pytest.fixture
def server(tmp_path):
    write_shop(tmp_path, GATED)
    server = Server(tmp_path)
    yield server
    server.stop()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_morning_in_the_browser(server, page):
    url, folder, heading = server.printed_address(), server.folder, page.locator("h1")
    page.goto(server.printed_address())
    page.get_by_label("Name").fill("ada")
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.get_by_label("New password again").fill(PASSWORD)
    press(page, "Create and sign in")
    page.get_by_role("link", name="ada").click()
    press(page, "Sign out")

    page.goto(f"{url}/edit/job?name=morning")
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type("ada")
    page.keyboard.press("Tab")
    page.keyboard.type(f"{PASSWORD}\n")
    expect(heading).to_have_text("Edit morning")
    page.get_by_role("checkbox", name="gate").check()
    press(page, "Move branch up")
    page.get_by_role("checkbox", name="gate").press("Alt+ArrowUp")
    page.locator("[data-name=totals]").drag_to(page.locator("[data-name=branch]"))
    page.get_by_label("Starts").select_option("At set times")
    page.get_by_label("Cron").fill("0 6 29 2 *")
    expect(page.locator("#preview")).to_contain_text("At 06:00 on February 29")
    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.get_by_role("link", name="Today").click(no_wait_after=True)
    assert asked.value.type == "beforeunload"
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert (folder / "freshline.yaml").read_text() == GATED.replace(
        "[sales, branch, totals, report]",
        '[totals, branch, sales, gate, report]\n    schedule: {cron: "0 6 29 2 *"}',
    )

    press(page, "Run now")
    expect(page.locator("summary", has_text="gate")).to_contain_text("Running")
    page.locator("summary", has_text="sales").click()
    (folder / "go").touch()
    expect(heading).to_have_text("morning finished.")
    expect(page.get_by_text("Loaded 100 rows.").nth(1)).to_be_visible()
    assert not page.locator("main[data-every]").count()

    change_shop(folder, "delete from sales where id > 5")
    press(page, "Run again")
    expect(heading).to_have_text("morning was held.")
    page.goto(url)
    expect(heading).to_have_text("Today’s data is not all in: sales is held.")
    page.get_by_text("See the numbers").click()
    expect(page.locator("#causes")).to_contain_text("has 5 rows; the last good load had 100")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Accept and load")
    expect(heading).to_have_text("morning finished.")
    assert len(list((folder / "outbox").glob("*.eml"))) == 2
    page.goto(f"{url}/step?name=sales")
    expect(page.locator(".rows tbody tr")).to_have_count(5)
    page.evaluate("htmx.trigger('main', 'refresh')")
    expect(page.locator("main.htmx-request")).to_have_count(0)
    expect(page.locator(".rows tbody tr")).to_have_count(5)
    change_shop(folder, "insert into sales values (6, 'new')")
    freshline(folder, "run", "sales")
    page.evaluate("htmx.trigger('main', 'refresh')")
    expect(page.locator(".rows tbody tr")).to_have_count(6)

    (folder / "go").unlink()
    page.goto(f"{url}/job?name=morning")
    press(page, "Run gate alone")
    expect(heading).to_have_text("gate is running.")
    press(page, "Cancel run")
    expect(page.locator("#causes")).to_contain_text("cancelled by ada")

    page.goto(f"{url}/lineage")
    page.locator(".box", has_text="totals").hover()
    expect(page.locator(".box.lit")).to_have_count(4)
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/management", "/people", "/edit/job?name=morning", "/step?name=sales", "/runs"):
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert server.stop() == 0 or os.name == "nt"
    expect(page.get_by_text("The server does not answer")).to_be_visible()


def test_another_system_starts_a_job_and_follows_it(server):
    url, folder = server.printed_address(), server.folder
    token = freshline(folder, "user", "token", "upstream").stdout.strip()
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as api:
        address = api.post("/api/jobs/morning/run").headers["location"]
        while not (run := api.get(address).json())["finished"]:
            time.sleep(0.1)
        assert (run["outcome"], run["steps"][0]["rows_total"]) == ("updated", 100)
        assert api.get("/healthz").json() == {"ok": True}
        assert "freshline_workers 1" in api.get("/metrics").text


def test_accounts_from_the_command_line(shop):
    def user(*words, stdin=""):
        return freshline(shop.folder, "user", *words, stdin=stdin)

    assert user("add", "ada", "--role", "admin", stdin=f"{PASSWORD}\n").returncode == 0
    assert shop.nobody().sign_in("ada").status_code == 303
    refused = user("remove", "ada")
    assert (refused.returncode, "no admin" in refused.stderr) == (2, True)
    user("password", "ada", stdin="\ufeffanother pässword\r\n")
    assert shop.nobody().sign_in("ada").status_code == 401
    assert "not UTF-8" in user("password", "ada", stdin="another p\udc84ssword\n").stderr
    assert shop.nobody().sign_in("ada", "another pässword").status_code == 303
    [listed] = json.loads(user("list", "--json").stdout)["users"]
    assert listed.keys() == {"name", "role", "created_at", "signed_in_at"}


def test_a_port_in_use_is_bad_usage(tmp_path):
    write_shop(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = freshline(tmp_path, "serve", "--port", str(taken.getsockname()[1]))
    assert (refused.returncode, "Choose another" in refused.stderr) == (2, True)
