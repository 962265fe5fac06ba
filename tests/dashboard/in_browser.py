"""What a person does with the dashboard."""

import re
import signal
import subprocess
from pathlib import Path

from browser import dashboard, machine, offer, run, signed_in, tips
from playwright.sync_api import expect
from pool import PAIRS, Http, ending, gleaner, token, until, waiting
from room import agent, create_parts, create_sticks, home, status

HOSTILE = '"></title><img src=/x onerror=alert(1)><script>&lt;'


def only_a_good_token_signs_in() -> None:
    good = token()
    with dashboard() as page:
        altered = good[:12] + ("B" if good[12] == "A" else "A") + good[13:]
        for wrong, why in [("€", "not a token"), (token("agent"), "agent role"), (altered, "not a token")]:
            offer(page, wrong)
            expect(page.locator("#refusal")).to_contain_text(why)
            expect(page.get_by_role("main")).to_be_hidden()
        offer(page, good)
        expect(page.get_by_role("main")).to_contain_text("No machine is connected")
        page.reload()
        expect(page.get_by_role("main")).to_contain_text("No query yet")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("token")).to_be_focused()
        assert good not in page.evaluate("JSON.stringify(sessionStorage)")

        offer(page, good)
        expect(page.get_by_role("main")).to_be_visible()
        gleaner("revoke", Http(good).ask("GET", "/v1/me")["name"])
        expect(page.locator("#refusal")).to_contain_text("revoked")
    for method, path in [("GET", "pool"), ("GET", "queries/1?width=500"), ("POST", "query")]:
        Http(None).ask(method, f"/dashboard/{path}", status=401)


def a_killed_agents_work_is_seen_to_move() -> None:
    create_parts()
    mark = create_sticks()
    with signed_in(token()) as page, agent("victim", "--allow-python") as victim:
        run(page, "SELECT sum(sticks(n)) AS total FROM parts")
        until(mark.exists)
        held = tips(page, ".rectangle .open").filter(has_text=re.compile("^victim: .*, running$"))
        expect(held).to_have_count(1)
        expect(tips(page, ".timeline .allocated.open")).to_have_count(1)

        victim.kill()
        assert victim.wait() == -signal.SIGKILL
        expect(machine(page, "victim")).to_contain_text("not answering")
        expect(page.locator("#query")).to_contain_text("waiting for an agent")

        with agent("heir", "--allow-python"):
            expect(page.locator("#result td")).to_have_text([str(2 * sum(range(800)))])
            expect(page.locator("#query .state")).to_have_text("done")
        wasted = tips(page, ".timeline :is(.lost, .cancelled)")
        expect(wasted).to_have_text([re.compile("^victim: ")])
        expect(tips(page, ".timeline .arrow")).to_have_text([re.compile("^victim → heir")])
        expect(tips(page, ".rectangle path").filter(has_text=re.compile("^heir: .*reassigned")).first).to_be_attached()
        expect(page.locator("#query .open")).to_have_count(0)
        expect(page.locator("#tally")).to_contain_text("reassigned")


def hostile_text_stays_text() -> None:
    table = "<b onclick=alert(1)>"
    Path(f"data/{table}.csv").write_text(Path("data/numbers.csv").read_text())
    name = HOSTILE.replace('"', '""')
    sql = f"""SELECT '{HOSTILE}' AS "{name}" FROM ({PAIRS.replace("numbers", f'"{table}"')}) WHERE n > 0"""
    with signed_in(token("admin")) as page, agent(HOSTILE):
        run(page, sql)
        expect(page.locator("#result td")).to_have_text([HOSTILE])
        expect(page.locator("#result th bdi")).to_have_text([HOSTILE])
        expect(machine(page, HOSTILE)).to_be_visible()
        expect(page.locator("#queries code")).to_contain_text([HOSTILE])
        expect(page.locator("#query .state")).to_have_text("done")
        expect(page.locator("#query figcaption").first).to_contain_text(table)
        expect(page.locator("#query .timeline .name")).to_contain_text([HOSTILE[:20]])
        expect(tips(page, ".rectangle path").first).to_contain_text(HOSTILE)
        expect(page.locator("main :is(img, script, b, parsererror)")).to_have_count(0)

        run(page, f"SELECT CAST('{HOSTILE}' AS INT)")
        expect(page.locator("#outcome.error")).to_contain_text(HOSTILE)
        expect(page.locator("#query .error")).to_contain_text(HOSTILE)
        page.locator("#queries a").last.click()
        expect(page.locator("#query pre")).to_have_text(sql)
        expect(page.locator("main :is(img, script, b, parsererror)")).to_have_count(0)


def a_client_sees_and_cancels_only_its_own_queries() -> None:
    others = gleaner("sql", "--detach", "SELECT 'private'")
    with signed_in(token()) as page:
        assert ending(int(others)) == "done"
        page.evaluate(f"location.hash = 'query-{others}'")
        expect(page.locator("#query")).to_contain_text(f"this client has no query {others}")
        run(page, PAIRS)
        own = waiting()
        expect(page.locator("#query")).to_contain_text("waiting for an agent: none is connected")
        expect(page.locator("#queries code")).to_have_text([PAIRS])
        expect(page.get_by_role("button", name="Add a machine")).to_be_hidden()

        # The focus outlasts the polls.
        page.get_by_role("button", name="Cancel").focus()
        expect(page.locator("#query .heading")).not_to_have_text(page.locator("#query .heading").text_content() or "")
        page.keyboard.press("Enter")
        expect(page.locator("#outcome")).to_have_text("the query was cancelled")
        expect(page.locator("#queries .state")).to_have_text(["cancelled"])
        assert ending(own) == "cancelled" and "private" not in page.content()


def the_box_shows_exact_cells_a_cap_and_errors() -> None:
    with signed_in(token()) as page:
        run(page, "SELECT 9007199254740993 AS a, CAST(NULL AS TEXT) AS b, 'NULL' AS c, repeat('é', 501) AS d")
        expect(page.locator("#result td")).to_have_text(["9007199254740993", "NULL", "NULL", "é" * 500 + "…"])
        expect(page.locator("#result .null")).to_have_count(1)
        for rows, says in [(1000, "^1,000 rows in"), (1001, "^The first 1,000 rows"), (0, "^0 rows in")]:
            run(page, f"SELECT x FROM numbers WHERE x < {rows} ORDER BY x")
            expect(page.locator("#outcome")).to_have_text(re.compile(says))
            assert page.locator("#result td").all_text_contents() == [str(x) for x in range(min(rows, 1000))]
        run(page, "CREATE VIEW one AS SELECT 1")
        expect(page.locator("#outcome")).to_contain_text("Done in")
        run(page, "SELECT * FROM nowhere")
        expect(page.locator("#outcome.error")).to_contain_text("nowhere")
        expect(page.locator("#result")).to_be_hidden()
        expect(page.locator("#queries .state")).to_have_text(["failed"] + 5 * ["done"])


def the_join_line_adds_a_machine() -> None:
    with signed_in(token("admin")) as page:
        tokens = len(gleaner("token", "list").splitlines())
        page.get_by_role("button", name="Add a machine").click()
        expect(page.get_by_role("dialog")).to_be_visible()
        assert len(gleaner("token", "list").splitlines()) == tokens
        page.get_by_role("button", name="Make a token").click()
        expect(page.locator("#line")).to_contain_text("| sudo gleaner agent install --join -")
        made = page.locator("#line").inner_text().split()[1]
        page.keyboard.press("Escape")
        expect(page.locator("#line")).to_be_empty()

        with agent("newcomer", join=made):
            expect(machine(page, "newcomer")).to_contain_text("idle")
            subprocess.run(["env", f"GLEANER_HOME={home('newcomer')}", "gleaner", "agent", "pause"], check=True)
            reason = until(lambda: status()["resting"])[0]["reason"]
            expect(machine(page, "newcomer")).to_contain_text(f"resting{reason}")
