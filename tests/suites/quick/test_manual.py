"""The commands of the README and the tutorial print what those say, and no link is broken."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.cache import SOURCE

pytestmark = pytest.mark.stoa_only

ROOT = SOURCE.parent
# A block of commands, and perhaps one with what they print.
BLOCKS = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(("page", "last_output"), [("README.md", "9.5"), ("docs/tutorial.md", "demo.orders")])
def test_the_commands_do_what_the_page_says(broker, tmp_path, page, last_output):
    path = f"{Path(broker.binary).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "STOA_URL": broker.url}
    for commands, printed in BLOCKS.findall((ROOT / page).read_text()):
        # The server is the test's own, on free ports.
        if re.match(r"(stoa|cargo run --release --) serve", commands):
            broker.crash_and_restart()
            continue
        script = ["bash", "-euo", "pipefail", "-c", commands.replace("127.0.0.1:9092", broker.bootstrap)]
        done = subprocess.run(
            script, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=100
        )
        assert done.returncode == 0, f"{commands}\n{done.stderr}"
        assert done.stdout.endswith(printed)
    assert last_output in done.stdout


def test_the_demos_queries_find_rows_and_it_can_run_again(broker):
    for _ in range(2):
        queries = re.findall(r"^ +(SELECT .*)", broker.cli("demo", "--duration", "1s"), re.MULTILINE)
    assert len(queries) == 3
    assert all(len(broker.sql(query)) > 1 for query in queries)
    assert broker.sql("SELECT count(*) AS n FROM demo.customers") == [{"n": 200}]
    for table in "customers", "clicks", "orders":
        assert broker.sql(f"SELECT _error FROM demo.{table} WHERE _error IS NOT NULL") == []


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [ROOT / "README.md", ROOT / "DESIGN.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
