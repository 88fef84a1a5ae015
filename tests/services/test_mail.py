import csv
import io
import json
import random
from datetime import UTC, datetime

import pytest

from freshline import Project
from freshline.config.mail import GraphMailService
from freshline.deadline import Deadline
from freshline.errors import RetryableError
from freshline.services.mail import Attachment, Mail, connect
from tests.servers import free_port
from tests.services.fake_entra import FakeEntra
from tests.services.fake_graph_mail import FakeGraphMail
from tests.services.fake_http import HANG_UP, Reply
from tests.services.shop import MAIL, OAK, body_of, files_in
from tests.services.smtp_server import PASSWORD, SmtpServer

ANN, BOB, CAT = (f"{name}@example.org" for name in ("ann", "bob", "cat"))
GROUPS = {
    "East": {"to": ANN, "filters": {"branch": "East"}},
    "Oak": {"to": BOB, "filters": {"Sales/Branch": OAK}},
}


def configure(shop, service=None, **mail):
    actions = {"send": {"needs": "sales", "email": MAIL | mail}}
    shop.configure(actions, **({"mail": service} if service else {}))


def failure(shop, **options):
    step = shop.run(**options).step("send")
    assert step.outcome == "failed", step.text
    return step.text


@pytest.fixture
def smtp():
    with SmtpServer() as server:
        yield server


@pytest.fixture
def secure(authority):
    with SmtpServer(authority.server_context()) as server:
        yield server, server.service | {"ca_file": authority.file}


def test_a_bare_mail_describes_its_tables_once_per_change(shop):
    configure(shop, subject="KPIs for {date} {{new}}")
    assert shop.plan("send").ok and not (shop.folder / "outbox").exists()
    step = shop.run_well().step("send")
    assert shop.run_well().outcome == "unchanged"
    [mail] = shop.mails()
    assert mail["Subject"] == f"KPIs for {step.started_at:%Y-%m-%d} {{new}}"
    assert "Data as of" in body_of(mail, "html")
    assert body_of(mail).splitlines()[-1].split()[:3] == ["sales", "new", "2"]
    shop.sell()
    shop.run_well()
    shop.run_well(force=True)
    assert len({mail["Message-ID"] for mail in shop.mails()}) == 3


def test_tables_are_formatted_cut_and_escaped(shop):
    sql = """select 2027 as year, 12345 as id, 12345 as units, 1234.50::decimal(9, 2) as amount,
        0.00001::double as tiny, (4000 / 3)::decimal(20, 12) as mean,
        null::text as blank, '<b>x</b> & y' as "<i>",
        timestamptz '2027-01-04 18:00:00+00' as seen from sales"""
    tables = [{"title": "A & B", "sql": sql, "max_rows": 1}, {"sql": "from branch where false"}]
    configure(shop, tables=tables, text="Hello <all>,\nline two\n\nBye")
    shop.run_well()
    text, html = (body_of(shop.mails()[0], kind) for kind in ("plain", "html"))
    row = "2027 12345 12,345 1,234.50 1e-05 1,333.3333 <b>x</b> & y 2027-01-04 12:00"
    assert f"{row} … and 1 more row." in " ".join(text.split()) and "No rows." in text
    assert not any(tag in html for tag in ("<b>", "<i>", "<all>"))
    assert "Hello &lt;all&gt;,<br>line two</p>" in html


def test_intervals_are_written_out(shop):
    sql = """select interval '1 year 3 days 90 minutes' as a, interval '-1.5 seconds' as b,
        interval '1 day' as c, interval '0 days' as d"""
    configure(shop, tables=[{"sql": sql}])
    shop.run_well()
    row = " ".join(body_of(shop.mails()[0]).splitlines()[-1].split())
    assert row == "12 months 3 days 01:30:00 -00:00:01.5 1 day 00:00:00"


def test_each_group_gets_its_own_rows(shop):
    shop.execute("insert into branch values ('=1+1'), ('-5')")
    attach = ["sales", {"of": "branch", "title": "All branches", "filtered": False}]
    configure(shop, to=[], subject="{group}", groups=GROUPS, tables="sales", attach=attach)
    shop.run_well()
    mails = {mail["Subject"]: mail for mail in shop.mails()}
    assert "East" not in body_of(mails["Oak"]) and "34.25" not in body_of(mails["East"])
    files = {
        name: list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))[1:]
        for name, content in files_in(mails["Oak"]).items()
    }
    assert files == {
        "sales - Oak.csv": [["2", OAK, "2027-01-05", "34.25"]],
        "All branches.csv": [["East"], [OAK], ["'=1+1"], ["-5"]],
    }


def test_a_tagged_step_shows_only_its_own_rows(shop):
    configure(shop, tables="sales", attach="sales")
    settings = json.loads(shop.file.read_text())
    tables = settings["tables"]
    tables["sales"] |= {"to": "ledger", "tag": {"side": "ours"}}
    tables["theirs"] = tables["sales"] | {"tag": {"side": "secret"}}
    settings["actions"]["send"]["needs"] = ["sales", "theirs"]
    shop.file.write_text(json.dumps(settings))
    shop.run_well()
    [mail] = shop.mails()
    attached = files_in(mail)["sales.csv"].decode()
    assert (attached.count("ours"), attached.count("secret")) == (2, 0)
    assert (body_of(mail).count("ours"), body_of(mail).count("secret")) == (2, 0)


def test_a_table_that_cannot_be_filtered_stops_every_mail(shop):
    configure(shop, groups=GROUPS, tables="branch")
    assert "'branch' has no column 'branch' to filter by" in failure(shop)
    assert not shop.mails() and not shop.plan("send").ok


def test_data_as_of_names_a_table_from_an_earlier_day(shop):
    shop.configure({"send": {"needs": ["sales", "branch"], "email": MAIL}})
    for day, steps in ((4, ["branch"]), (6, ["sales", "send"])):
        now = datetime(2027, 1, day, 12, 30, tzinfo=UTC)
        with Project(shop.file, clock=lambda now=now: now) as project:
            project.run(*steps)
    assert body_of(shop.mails()[0]).splitlines()[1:3] == [
        "Data as of Wed 6 Jan 2027, 06:30 CST",
        "Oldest table: branch, as of Mon 4 Jan 2027",
    ]


def test_users_text_stays_text_in_headers(shop, smtp):
    subject = "Ωμέγα\r\nBcc: spy@example.org =?utf-8?q?=0D=0AX:_y?= " + "東京 " * 30
    to = ["Lée, Ann <ann@example.org>", "bob@bücher.example"]
    configure(shop, smtp.service, to=to, subject=subject, text=".\nFrom here")
    shop.run_well()
    [delivery] = smtp.deliveries
    assert delivery.recipients == [ANN, "bob@xn--bcher-kva.example"]
    assert delivery.message["To"].addresses[0].display_name == "Lée, Ann"
    assert delivery.message["Subject"].split()[:3] == ["Ωμέγα", "Bcc:", "spy@example.org"]
    assert not {"Bcc", "X"} & set(delivery.message)
    assert "\n.\nFrom here" in body_of(delivery.message)


@pytest.mark.parametrize(("implicit", "password"), [(False, PASSWORD), (True, "pässwörd-7")])
def test_tls_login_and_hidden_recipients(shop, authority, implicit, password):
    with SmtpServer(authority.server_context(), implicit=implicit) as server:
        server.password = password
        configure(shop, server.service)
        assert "is not trusted" in failure(shop)
        service = server.service | {"ca_file": authority.file}
        configure(shop, service, to=ANN, cc=f"{BOB}; {ANN}", bcc=CAT)
        assert shop.plan("send").ok and not server.deliveries
        shop.run_well()
    assert server.recipients == [[ANN, BOB, CAT]]
    assert CAT not in server.deliveries[0].message.as_string()


def test_any_password_works_where_only_login_is_offered(shop, authority):
    with SmtpServer(authority.server_context(), lacks_logins=["PLAIN"]) as server:
        server.password = "pässwörd-7"
        configure(shop, server.service | {"ca_file": authority.file}, to=ANN)
        shop.run_well()
    assert server.recipients == [[ANN]]


def test_a_certificate_for_another_name_is_refused(shop, authority):
    with SmtpServer(authority.server_context("other.test")) as server:
        configure(shop, server.service | {"ca_file": authority.file})
        assert "is not trusted" in failure(shop)


def test_no_falling_back_to_plain_text(shop, smtp):
    configure(shop, smtp.service | {"security": "starttls"})
    assert "no STARTTLS" in failure(shop)


def test_wrong_password(shop, secure):
    configure(shop, secure[1] | {"password": "not-the-password"})
    assert "535" in failure(shop)
    assert b"not-the-password" not in shop.state()


def test_no_server(shop):
    configure(shop, {"type": "smtp", "host": "127.0.0.1", "port": free_port(), "from": ANN})
    assert "tried 4 times" in failure(shop)


def test_oauth(shop, secure):
    server, service = secure
    service |= {"user": None, "password": None}
    with FakeEntra() as entra:
        configure(shop, service | {"microsoft": entra.login})
        assert "535" in failure(shop)
        server.accepts_token = lambda token: "outlook" in entra.scopes.get(token, "")
        shop.run_well()

        entra.route("POST", "/token", lambda _: Reply(200, {"access_token": "granted-token"}))
        server.accepts_token = "granted-token".__eq__
        grant = {"client_id": "a", "client_secret": "the-secret", "refresh_token": "the-grant"}
        configure(
            shop,
            service
            | {"oauth": grant | {"token_url": f"{entra.url}/token", "ca_file": entra.ca_file}},
        )
        shop.run_well(force=True)
    assert b"refresh_token=the-grant" in entra.requests[-1].body
    assert len(server.deliveries) == 2


def test_a_refused_recipient_is_reported(shop, smtp):
    smtp.refusals[BOB] = "550 5.1.1 No such user"
    configure(shop, smtp.service, to=[ANN, BOB])
    assert f"{BOB} (550 5.1.1 No such user)" in shop.run_well().step("send").warnings[0]
    assert smtp.recipients == [[ANN]]


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("reply", ["550 No such user", "451 Try later"])
def test_a_rerun_sends_only_what_is_owed(shop, smtp, reply, force):
    smtp.refusals[ANN] = reply
    configure(shop, smtp.service, to=CAT, groups=GROUPS)
    assert reply in failure(shop, force=force)
    smtp.refusals.clear()
    shop.run_well()
    assert smtp.recipients == [[CAT], [BOB], [ANN]]


def test_passing_refusals_and_a_recipient_limit(shop, smtp):
    smtp.max_recipients = 2
    smtp.data_replies = ["250 OK", "451 Try later"]
    configure(shop, smtp.service, to=[ANN, BOB, CAT])
    shop.run_well()
    assert smtp.recipients == [[ANN, BOB], [CAT]]


def test_552_is_a_recipient_limit_unless_it_is_repeated(shop, smtp):
    smtp.max_recipients, smtp.too_many = 1, "552 Too many recipients"
    smtp.refusals[BOB] = "552 Mailbox full"
    configure(shop, smtp.service, to=[ANN, BOB, CAT])
    [warning] = shop.run_well().step("send").warnings
    assert f"refused {BOB} (552 Mailbox full)." in warning
    assert smtp.recipients == [[ANN], [CAT]]


@pytest.mark.parametrize("reply", ["421 Shutting down", "250 OK"])
def test_a_connection_lost_before_the_mail_is_handed_over_is_retried(shop, smtp, reply):
    smtp.hang_ups[BOB] = reply
    configure(shop, smtp.service, to=[ANN, BOB])
    assert shop.run_well().step("send").attempts == 2
    assert smtp.recipients == [[ANN, BOB]]


def test_mail_leaves_a_machine_whose_name_is_not_ascii(shop, smtp, monkeypatch):
    monkeypatch.setattr("socket.getfqdn", lambda *_: "büro-pc.example.org")
    configure(shop, smtp.service, to=ANN)
    shop.run_well()
    assert smtp.recipients == [[ANN]]


def test_an_unconfirmed_mail_is_not_retried_and_keeps_its_id(shop, smtp):
    smtp.data_replies = [None]
    configure(shop, smtp.service)
    assert "may have gone out" in failure(shop)
    assert len(smtp.deliveries) == 1
    shop.run_well()
    assert len({delivery.message["Message-ID"] for delivery in smtp.deliveries}) == 1


def test_a_crash_between_groups_repeats_nothing(shop, smtp):
    configure(shop, smtp.service, to=[], groups=GROUPS)
    shop.crash_at("mail-recorded")
    shop.run_well()
    assert smtp.recipients == [[ANN], [BOB]]


def test_an_outbox_has_no_crash_window(shop):
    configure(shop)
    shop.crash_at("mail-accepted")
    shop.run_well()
    assert len(shop.mails()) == 1


def test_a_mail_beyond_the_servers_limit(shop):
    with SmtpServer(max_bytes=1024) as server:
        configure(shop, server.service)
        assert "takes 1 KB" in failure(shop)


def test_graph(shop):
    with FakeGraphMail() as graph:
        configure(shop, graph.service, to=ANN, bcc=BOB, attach="sales")
        graph.fail("POST", "sendMail", Reply(401))
        graph.fail("POST", "sendMail", Reply(429, b"", {"Retry-After": 0}))
        graph.fail("POST", "sendMail", Reply(503))
        shop.run_well()
        [mail] = graph.mails
        assert (mail["To"], mail["Bcc"], list(files_in(mail))) == (ANN, BOB, ["sales.csv"])

        graph.fail("POST", "sendMail", HANG_UP, carried_out=True)
        assert "may have gone out" in failure(shop, force=True)
        assert len(graph.mails) == 2


def test_a_large_mail_goes_through_a_graph_draft():
    big, small = (random.Random(1).randbytes(size) for size in (7 * 2**20, 100))
    mail = Mail(
        to=[ANN],
        subject="Large",
        text="Text",
        html='<img src="cid:one">',
        images={"one": Attachment("one.png", "image/png", small)},
        attachments=[Attachment("book.xlsx", "application/zip", big)],
    )
    with FakeGraphMail() as graph:
        service = GraphMailService(**graph.service)
        graph.fail("PUT", "upload", Reply(500))
        with connect(service, Deadline(120)) as transport:
            with pytest.raises(RetryableError):
                transport.send(mail, [ANN])
            assert not graph.drafts and not graph.mails
            transport.send(mail, [ANN])
    [sent] = graph.mails
    assert files_in(sent) == {"one.png": small, "book.xlsx": big}
    assert "<one>" in [part["Content-ID"] for part in sent.walk()]
