"""The console's SQL page."""

import csv
import io

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from harness.browser import cell, console, downloaded, follow, press, type_sql
from harness.waiting import settles

pytestmark = pytest.mark.stoa_only

ENDLESS = "SELECT count(*) FROM generate_series(1, 9000000000000) WHERE value % 7 = 9"


def test_a_statement_completes_runs_once_is_kept_and_can_be_cancelled(broker):
    broker.sql("CREATE TABLE visits (visitor TEXT)")
    with console(f"{broker.url}/#/sql/SELECT%201") as page:
        editor = page.locator(".CodeMirror")
        expect(page.locator(".tree")).to_contain_text("visits")
        expect(editor).to_contain_text("SELECT 1")
        type_sql(page, "INSERT INTO ")
        page.keyboard.type("visi")
        page.get_by_role("option", name="public.visits").click()
        page.keyboard.insert_text(" VALUES ('')")
        page.keyboard.press("Control+Enter")
        page.keyboard.press("Control+Enter")
        expect(cell(page, "1")).to_be_visible()
        expect(page.get_by_role("button", name="Download CSV")).to_be_hidden()
        page.reload()
        expect(editor).to_contain_text("INSERT INTO public.visits VALUES ('')")

        type_sql(page, "SELECT visitor, NULL AS n, ['é'::bytea] AS a, decode('ff00', 'hex') AS b FROM visits")
        press(page, "Run")
        expect(page.locator("td")).to_have_text(["empty", "NULL", '["é"]', "\\xff00"])
        type_sql(page, ENDLESS)
        press(page, "Run")
        settles(lambda: "generate_series" in broker.cli("query", "list"), True)
        press(page, "Cancel")
        expect(page.get_by_role("alert")).to_have_text("Cancelled.")
        settles(lambda: "generate_series" in broker.cli("query", "list"), False)
        follow(page, "Topics")
        follow(page, "SQL")
        page.get_by_text("History").click()
        press(page, "INSERT INTO public.visits VALUES ('')")
        expect(editor).to_contain_text("INSERT")


def test_a_result_is_charted_copied_and_downloaded_whole(broker):
    with console(f"{broker.url}/#/sql") as page:
        columns = (
            "to_timestamp(1800000000 + value) AS at, -value AS n, '=1+1' AS \"@text\", INTERVAL '1 day' AS i"
        )
        type_sql(page, f"SELECT {columns} FROM generate_series(1, 3000) ORDER BY 1")
        press(page, "Run")
        expect(page.get_by_text("The first 1,000 rows")).to_be_visible()
        press(page, "Chart")
        expect(page.locator(".chart canvas")).to_be_visible()
        rows = list(csv.reader(io.StringIO(downloaded(page, page, "Download CSV").decode("utf-8-sig"))))
        assert (len(rows), rows[0][:3], rows[-1][1:3]) == (3001, ["at", "n", "'@text"], ["-3000", "'=1+1"])
        table = pq.read_table(io.BytesIO(downloaded(page, page, "Download Parquet")))
        assert (table["n"].to_pylist(), table["@text"][0].as_py()) == (list(range(-1, -3001, -1)), "=1+1")
        page.context.grant_permissions(["clipboard-read"])
        press(page, "Copy")
        assert "\t-1\t'=1+1\t" in page.evaluate("navigator.clipboard.readText()")
