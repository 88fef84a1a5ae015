"""The `rest` source, against services on loopback."""

import base64
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import parse_qs

import pytest

from freshline import ConfigError
from freshline.connectors.rest import replies
from freshline.testing import SourceContract
from tests.services.fake_http import HANG_UP, FakeServer, Reply

ROWS = [{"id": n} for n in range(1, 8)]


@pytest.fixture
def api():
    with FakeServer() as server:
        yield server


@pytest.fixture
def run(api, trial):
    """Load from a service whose `answer` is given the request's query."""
    answers = []

    def serve(request):
        found = answers[-1](request.query) if callable(answers[-1]) else answers[-1]
        body, headers = found if isinstance(found, tuple) else (found, {})
        if isinstance(body, Reply):
            return body
        return Reply(200, body if isinstance(body, bytes) else json.dumps(body).encode(), headers)

    api.route("GET", "/t", serve)

    def run(answer, outcome="updated", table=(), **rest):
        answers.append(answer)
        trial.tables["t"] = {"rest": {"url": f"{api.url}/t", **rest}, **dict(table)}
        return trial.run(outcome=outcome)

    return run


class TestRest(SourceContract):
    key, cursor = "id", "day"

    @pytest.fixture
    def table(self, api):
        self.body = b"""[
            {"id": 9007199254740993, "day": "2026-03-01", "sum": 0.10000000000000000001},
            {"id": 2, "day": "2026-03-02", "sum": 3, "tags": {"a": [1.50]}}]"""
        api.route("GET", "/t", lambda request: Reply(200, self.body))
        return {"rest": f"{api.url}/t"}

    @pytest.fixture
    def add_row(self):
        def add_row():
            self.body = self.body.removesuffix(b"]") + b', {"id": 3, "day": "2026-03-03"}]'

        return add_row

    @pytest.fixture
    def rows(self):
        exact = Decimal("0.10000000000000000001")
        return [
            {"id": 2**53 + 1, "day": date(2026, 3, 1), "sum": exact, "tags": None},
            {"id": 2, "day": date(2026, 3, 2), "sum": 3, "tags": '{"a":[1.50]}'},
        ]


def paged(shape):
    """Three rows at a time. `shape` is given those, and where the next begin, if any do."""

    def answer(query):
        start = int(query.get("at", 0))
        return shape(ROWS[start : start + 3], start + 3 if ROWS[start + 3 :] else None)

    return answer


def by_number(first):
    return lambda query: ROWS[max(0, int(query["p"]) - first) * 3 :][:3]


def numbered(first, **beside):
    return lambda query: {"value": by_number(first)(query), **beside}


def link(to):
    return to and f"/t?at={to}"


LINKED = paged(lambda rows, to: {"data": rows, "links": {"next": link(to)}})
PAGINGS = {
    "link": (LINKED, {"rows": "data", "next": "links.next"}),
    "header": (
        paged(lambda rows, to: (rows, {"Link": f'<{link(to)}>; rel="next"'} if to else {})),
        {},
    ),
    "odata": (paged(lambda rows, to: {"value": rows, "@odata.nextLink": link(to)}), {}),
    "odata 2": (paged(lambda rows, to: {"d": {"results": rows, "__next": link(to)}}), {}),
    "cursor": (
        paged(lambda rows, to: {"data": rows, "meta": {"after": to}, "count": len(rows)}),
        {"rows": "data", "next": "meta.after", "next_param": "at"},
    ),
    "last id": (
        paged(lambda rows, to: {"data": rows, "has_more": bool(to)}),
        {"rows": "data", "next": "data.-1.id", "next_param": "at"},
    ),
    "offset": (paged(lambda rows, to: rows), {"offset": "at", "params": {"limit": 100}}),
    "total": (paged(lambda rows, to: {"data": rows, "total": 7}), {"rows": "data", "offset": "at"}),
    "page's count": (paged(lambda rows, to: (rows, {"X-Count": len(rows)})), {"offset": "at"}),
    "done": (paged(lambda rows, to: {"value": rows, "done": True}), {"offset": "at"}),
    "page": (by_number(1), {"page": "p"}),
    "odd header": (
        paged(lambda rows, to: (rows, {"Link": to and f'<{link(to)}&a;b>; title="a=b"; REL=next'})),
        {},
    ),
    "no count of pages": (numbered(1, total_pages=None, pages={"size": 3}), {"page": "p"}),
    "last page from 0": (numbered(0, last_page=2), {"page": "p", "params": {"p": 0}}),
    "last page again": (lambda q: numbered(1, pages=3)({"p": min(3, int(q["p"]))}), {"page": "p"}),
    "404 past the end": (
        lambda query: Reply(404) if query["p"] == "4" else numbered(1, count=7)(query),
        {"page": "p"},
    ),
    "page 0": (by_number(0), {"page": "p", "params": {"p": 0}}),
    "404 past the only page": (
        lambda query: (
            {"count": 7, "next": None, "value": ROWS} if query["p"] == "1" else Reply(404)
        ),
        {"page": "p"},
    ),
    "empty page in the middle": (
        lambda query: {"value": {"1": ROWS[:3], "3": ROWS[3:]}.get(query["p"], []), "next": "x"},
        {"page": "p"},
    ),
    "no list past the end": (
        paged(lambda rows, to: {"items": rows} if rows else {}),
        {"rows": "items", "offset": "at"},
    ),
    "link after the end": (
        paged(
            lambda rows, to: {"value": rows, "after_url": link(to or 6), "end_of_stream": not to}
        ),
        {"next": "after_url"},
    ),
    "header after the end": (
        paged(
            lambda rows, to: (
                rows,
                {"Link": f'<{link(to or 6)}>; rel="next"; results="{str(bool(to)).lower()}"'},
            )
        ),
        {},
    ),
    "flag of another list": (
        lambda query: LINKED(query) | {"facets": {"tags": {"has_more": False}}},
        {"rows": "data", "next": "links.next"},
    ),
    "last id that includes its row": (
        lambda query: ROWS[int(query.get("from", 1)) - 1 :][:3],
        {"next": "-1.id", "next_param": "from"},
    ),
    "capped count": (
        paged(
            lambda rows, to: {
                "value": rows,
                "@odata.nextLink": link(to),
                "@odata.count": 5,
                "@Microsoft.Dynamics.CRM.totalrecordcountlimitexceeded": True,
            }
        ),
        {},
    ),
    "cursor that includes its row": (
        lambda query: {
            "value": (rows := ROWS[int(query.get("from", 1)) - 1 :][:4]),
            "end_time": rows[-1]["id"],
            "end_of_stream": rows[-1] == ROWS[-1],
        },
        {"next": "end_time", "next_param": "from"},
    ),
}


@pytest.mark.parametrize("name", PAGINGS)
def test_every_way_of_paging(run, trial, name, monkeypatch):
    answer, settings = PAGINGS[name]
    run(answer, **settings)
    assert trial.rows() == ROWS
    # As a reply that is too large to hold is read.
    monkeypatch.setattr(replies, "_WHOLE_BYTES", 0)
    assert run(answer, "unchanged", **settings).rows_read == len(ROWS)


def first(**beside):
    return {"data": ROWS[:3], **beside}


@pytest.mark.parametrize(
    ("answer", "settings", "said"),
    [
        (LINKED, {}, "it has links.next"),
        (LINKED, {"next": "link.next"}, "it has links.next"),
        (LINKED, {"next": "links"}, "no link at 'links'"),
        (first(hasMore=True), {}, "it says that there are more"),
        (first(done=False), {}, "it says that there are more"),
        (first(nextPageToken="x"), {}, "it has nextPageToken"),
        (first(links=[{"rel": "next", "href": "x"}]), {}, "it has links"),
        ((first(), {"X-Next-Page": "2"}), {}, "it has X-Next-Page"),
        (first(has_more="true"), {}, "it says that there are more"),
        (first(hasNextPage=1), {}, "it says that there are more"),
        ((first(), {"X-Has-More": "true"}), {}, "it says that there are more"),
        (first(exceededTransferLimit=True), {}, "it says that there are more"),
        (first(NextMarker="x"), {}, "it has NextMarker"),
        ((first(), {"X-WP-TotalPages": "3"}), {}, "it counts 3 pages"),
        (first(next=None, total_pages=3), {"next": "next"}, "it counts 3 pages"),
        (lambda q: {"data": ROWS * (q["p"] == "1"), "pages": 3}, {"page": "p"}, "counts 3 pages"),
        (paged(lambda rows, to: {"data": rows, "total": 6}), {"offset": "at"}, "its total is 6"),
        (first(meta={"total_pages": 3}), {}, "it counts 3 pages"),
        (first(), {"params": {"per_page": 3}}, "as full as a page can be"),
        (first(), {"params": {"sysparm_limit": 3}}, "as full as a page can be"),
        (Reply(206, json.dumps(first()).encode()), {}, "as full as a page can be"),
        (first(), {"next": "orders.-1.id", "next_param": "at"}, "nothing at 'orders.-1.id'"),
        (first(total={"value": 7, "relation": "eq"}), {}, "its total is 7"),
        (first(**{"@Microsoft.Dynamics.CRM.morerecords": True}), {}, "says that there are more"),
        (first(next="x", facets={"has_more": False}), {}, "it has next"),
        ({"data": [{"id": 5}] * 3}, {"next": "data.-1.id", "next_param": "from"}, "loop"),
        (first(timed_out=True), {}, "it says that there are more"),
        (first(more_items_in_collection=True), {}, "it says that there are more"),
        (first(link=[{"relation": "next", "url": "x"}]), {}, "it has link"),
        (first(metadata={"continue": "x"}), {}, "it has metadata.continue"),
        (first(count=7), {}, "gave 3 rows, but its count is 7"),
        (first(total=2), {}, "gave 3 rows, but its total is 2"),
        (first(n=7), {"total": "n"}, "but its n is 7"),
        ((first(), {"X-Total-Count": "7"}), {}, "X-Total-Count is 7"),
        (first(next="/t"), {"next": "next"}, "loop"),
        (first(), {"offset": "skip"}, "loop"),
        (lambda query: {"data": by_number(0)(query)}, {"page": "p"}, "begin at 0"),
        (lambda q: {"data": ROWS[max(0, int(q["at"]) - 1) :][:3]}, {"offset": "at"}, "last row of"),
        (first(errors=[{"message": "timed out"}]), {}, "timed out"),
        (first(status="error", message="over quota"), {}, "over quota"),
        (first(next="mailto:a"), {"next": "next"}, "not a web address"),
        (b'{"data": [{"id": 1}, {"id"', {}, "ends too soon"),
        ((b"<html>", {"Content-Type": "text/html"}), {}, "a web page"),
        ({"items": ROWS}, {}, "no list at 'data'"),
        (Reply(404), {}, "HTTP 404"),
        (lambda q: first(cursor=None) if q["at"] == "0" else Reply(404), {"offset": "at"}, "404"),
    ],
)
def test_stopping_early_never_passes_for_the_end(run, trial, answer, settings, said):
    assert said in run(answer, "failed", rows="data", **settings).message
    assert not trial.recorded_rows()


@pytest.mark.parametrize(
    ("rows", "answer", "said"),
    [
        ("results.0.data", {"results": [first(nbHits=7)]}, "results.0.nbHits is 7"),
        ("-1", [{"pages": 3}, ROWS], "it counts 3 pages"),
        (
            "a.b.c.d.e.data",
            {"a": {"b": {"c": {"d": {"e": first(pageInfo={"hasNextPage": True})}}}}},
            "it says that there are more",
        ),
    ],
)
def test_signs_are_found_beside_the_rows_wherever_those_are(run, rows, answer, said):
    assert said in run(answer, "failed", rows=rows).message


def test_a_limit_in_the_body_is_a_sign(run, api):
    api.route("POST", "/t", lambda request: Reply(200, json.dumps(ROWS[:3]).encode()))
    assert "as full as a page" in run(None, "failed", json={"page": {"limit": 3}}).message


def test_a_service_that_is_down_does_not_confirm_a_total(run, monkeypatch):
    monkeypatch.setattr("freshline.connectors.rest.client._PAUSES", ())
    capped = paged(lambda rows, to: {"value": rows, "total": 6})
    run(lambda query: Reply(503) if query["at"] == "6" else capped(query), "failed", offset="at")


def test_a_limit_that_answers_403_is_waited_out(run, api):
    api.fail("GET", "/t", Reply(403, headers={"Retry-After": "0"}))
    assert run(ROWS).attempts == 1


def test_another_tenant_s_rows_do_not_overwrite_an_archive(run):
    table = {"mode": "archive", "key": "id", "cursor": "id"}
    run([{"id": 1, "v": "a"}], table=table, headers={"Tenant": "A", "X-Api-Key": "first key"})
    run([{"id": 1, "v": "b"}], table=table, headers={"Tenant": "A", "X-Api-Key": "second key"})
    run([{"id": 1, "v": "c"}], "held", table, headers={"Tenant": "B", "X-Api-Key": "second key"})


def test_signs_that_mean_nothing_can_be_set_aside(run):
    run(first(total=1500, next=None, has_more=False), rows="data", total="none")
    run(LINKED, "unchanged", rows="data", next="none")


def test_a_row_deleted_between_pages_makes_the_read_begin_again(run, trial):
    rows = list(ROWS)

    def answer(query):
        page = {"data": rows[int(query["at"]) :][:3], "total": len(rows)}
        rows[:] = ROWS[1:]
        return page

    assert run(answer, rows="data", offset="at").attempts == 2
    assert trial.rows() == ROWS[1:]


def test_throttling_and_faults_are_waited_out_page_by_page(run, api, trial):
    def answer(query):
        if query.get("at") is None:
            api.fail("GET", "/t", Reply(429, headers={"Retry-After": "0"}))
            api.fail("GET", "/t", HANG_UP)
        return LINKED(query)

    assert run(answer, rows="data", next="links.next").attempts == 1
    assert trial.rows() == ROWS


def test_odata_s_own_fields_are_no_columns(run, trial):
    run({"@odata.count": 1, "value": [{"@odata.etag": "W/1", "id": 1}]})
    assert trial.rows() == [{"id": 1}]
    row = {"__metadata": {}, "id": 1, "at": "/Date(86400001)/", "Lines": {"__deferred": {}}}
    run({"d": {"results": [row]}})
    assert trial.rows() == [{"id": 1, "at": datetime(1970, 1, 2, 0, 0, 0, 1000)}]


def test_odata_s_deleted_rows_are_left_out_and_its_types_kept(run, trial):
    rows = [{"id": 1, "@odata.type": "#user"}, {"id": 2, "@removed": {"reason": "deleted"}}]
    run({"@odata.context": "x", "value": rows})
    assert trial.rows() == rows[:1]


def test_a_part_of_an_expanded_list_is_refused(run):
    row = {"id": 1, "members": [1, 2], "members@odata.nextLink": "x"}
    assert "part of the list in a row's field members" in run({"value": [row]}, "failed").message


def test_equal_rows_that_hold_a_page_s_number_are_both_loaded(run, trial):
    pages = {None: {"value": [{"n": 2}], "to": 2}, "2": {"value": [{"n": 2}, {"n": 3}]}}
    run(lambda query: pages[query.get("p")], next="to", next_param="p")
    assert trial.rows() == [{"n": 2}, {"n": 2}, {"n": 3}]


def test_only_odata_loses_the_fields_that_begin_with_an_at_sign(run, trial):
    run({"@context": "x", "value": [{"@etag": "W/1", "id": 1}]})
    assert trial.rows() == [{"id": 1}]
    run({"value": [{"id": 1, "@type": "Book"}]})
    assert trial.rows() == [{"id": 1, "@type": "Book"}]
    assert "not an object" in run({"value": [{"@odata.etag": "W/1"}, 5]}, "failed").message


@pytest.mark.parametrize(
    ("since", "asked"),
    [
        ("after", {"$filter": "open", "after": "2026-03-01T09:00:00Z"}),
        ({"after": "{cursor:%-d.%-m.%Y}"}, {"$filter": "open", "after": "1.3.2026"}),
        ({"$filter": "at ge {cursor:%Y-%m-%d}"}, {"$filter": "(open) and at ge 2026-03-01"}),
    ],
)
def test_the_last_cursor_is_sent_where_rows_are_kept(run, api, trial, since, asked):
    old, new = ({"id": n, "at": f"2026-03-0{n}T12:00:00+02:00"} for n in (1, 2))
    table = {"mode": "upsert", "key": "id", "cursor": "at", "lookback": "1h"}
    settings = {"table": table, "since": since, "params": {"$filter": "open"}}
    run([old], **settings)
    assert not run([], "unchanged", **settings).warnings
    run([new], **settings)
    assert [r.query for r in api.requests] == [{"$filter": "open"}, asked, asked]
    assert (
        api.requests[-1].raw_query.startswith("$filter=") and "+" not in api.requests[-1].raw_query
    )
    assert [row["at"] for row in trial.rows("from t order by id")] == [
        datetime(2026, 3, n, 10, tzinfo=UTC) for n in (1, 2)
    ]
    run([old, new], "unchanged", **settings | {"table": {}})
    assert api.requests[-1].query == {"$filter": "open"}


def test_a_posted_body_takes_the_cursor(run, api, trial):
    def search(request):
        start = request.json["variables"].get("after", 0)
        info = {"hasNextPage": start < 6, "endCursor": start + 3}
        return Reply(200, {"data": {"nodes": ROWS[start : start + 3], "pageInfo": info}})

    api.route("POST", "/t", search)
    paging = {"next": "data.pageInfo.endCursor", "next_param": "variables.after"}
    run(None, json={"variables": {"first": 3}}, rows="data.nodes", **paging)
    assert trial.rows() == ROWS and api.requests[0].json == {"variables": {"first": 3}}


@pytest.mark.parametrize("redirects", [False, True])
def test_credentials_follow_no_link_to_another_host(run, api, trial, redirects):
    with FakeServer() as other:
        other.route("GET", "/more", lambda request: Reply(200, {"data": ROWS[3:]}))
        away = f"{other.url}/more?api_key=hunter22"
        api.route("GET", "/moved", lambda request: Reply(302, headers={"Location": away}))
        run(
            (first(next="/moved" if redirects else away), {"Set-Cookie": "session=1"}),
            rows="data",
            next="next",
            auth={"user": "ann", "password": "swordfish"},
            headers={"X-Tenant": "tenant-9"},
            params={"api_key": "hunter22"},
        )
    assert trial.rows() == ROWS
    basic = "Basic " + base64.b64encode(b"ann:swordfish").decode()
    for request in api.requests:
        sent = request.headers["Authorization"], request.headers["X-Tenant"], request.query
        assert sent == (basic, "tenant-9", {"api_key": "hunter22"})
    (request,) = other.requests
    assert not request.query
    assert not any(request.headers[name] for name in ("Authorization", "X-Tenant", "Cookie"))


def test_an_oauth2_token_is_renewed_when_it_is_refused(run, api, trial):
    tokens = iter(["first-token", "second-token"])
    api.route("POST", "/token", lambda request: Reply(200, {"access_token": next(tokens)}))

    def answer(query):
        is_expired = query and api.requests[-1].headers["Authorization"] != "Bearer second-token"
        return Reply(401) if is_expired else LINKED(query)

    client = {"client_id": "app", "client_secret": "swordfish", "scope": "read"}
    run(answer, rows="data", next="links.next", auth={"token_url": f"{api.url}/token", **client})
    assert trial.rows() == ROWS
    asked = api.seen("POST", "/token")[0]
    assert parse_qs(asked.body.decode()) == {
        "grant_type": ["client_credentials"],
        "scope": ["read"],
    }
    assert base64.b64decode(asked.headers["Authorization"][6:]) == b"app:swordfish"


def test_a_refusal_shows_no_secret(run):
    refusal = Reply(401, {"error": "Bearer swordfish, hunter22 and open-sesame are wrong"})
    given = {"params": {"key": "hunter22"}, "headers": {"X-Auth": "open-sesame"}}
    step = run(refusal, "failed", auth={"token": "swordfish"}, **given)
    assert "Bearer ***, *** and *** are wrong (HTTP 401)" in step.message


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"next": "a", "page": "p"}, "Keep only one of next, page"),
        ({"auth": {"token": "a", "user": "b"}}, "Give user and password, or token"),
        ({"headers": {"A": "b\nc"}}, "one line of ASCII"),
        ({"since": {"from": "today"}}, "Write {cursor}"),
        ({"since": {"from": "{cursor:%s}"}}, "%s is not a part of a time on every system"),
        ({"url": "ftp://a"}, "must be a web address"),
    ],
)
def test_mistakes_in_the_settings(run, settings, said):
    with pytest.raises(ConfigError, match=said):
        run([], **settings)
