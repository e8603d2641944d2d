"""What any release stored opens whole, and takes more."""

import json
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.broker import Stoa
from harness.cache import SOURCE
from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.process import run
from harness.store import BUCKET, environment
from harness.waiting import settles
from releases.answers import answers

pytestmark = [pytest.mark.stoa_only, pytest.mark.xdist_group("releases")]

RELEASES = sorted(path.parent for path in SOURCE.glob("releases/*/files.tar.xz"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    with tarfile.open(request.param / "files.tar.xz") as archive:
        archive.extractall(tmp_path / "files", filter="data")
    return request.param


@pytest.fixture
def server(tmp_path, store):
    server = Stoa(tmp_path)
    server.launcher = environment(store.port)
    yield server
    server.kill()
    assert "panicked at" not in server.log.read_text()


def upload(store, directory, url):
    def put(path):
        key = f"{url.split('/', 3)[3]}/{path.relative_to(directory)}"
        store.client.put_object(Bucket=BUCKET, Key=key, Body=path.read_bytes())

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(put, filter(lambda path: path.is_file(), directory.rglob("*"))))
    return url


def answers_like(expected, server):
    """A later release may have more settings."""
    found = answers(server)
    for topic, settings in expected["settings"].items():
        found["settings"][topic] = {name: found["settings"][topic].get(name) for name in settings}
    return found


def is_whole_and_goes_on(server, release, label):
    expected = json.loads((release / f"{label}.json").read_text())
    server.start()
    assert answers_like(expected, server) == expected

    # Taking over the IDs aborts their transactions, which lets every segment be sealed.
    for number in range(2, 6):
        Cluster(server.bootstrap).transactional_producer(f"open {number}")
    for topic in "plain", "pending":
        server.maintain(topic)
    assert server.metric("sealing_backlog_segments") == 0
    assert answers_like(expected, server) == expected
    ledger = Ledger(server)
    assert ledger.write() == 20
    ledger.check()


def test_every_release_is_here():
    assert [path.name for path in RELEASES] == ["format-1"]


@pytest.mark.parametrize("label", ["directory", "restored", "repaired"])
def test_a_directory_opens_whole(release, server, tmp_path, label):
    server.data = tmp_path / "files" / label
    server.tools("verify")
    is_whole_and_goes_on(server, release, label)
    server.stop()
    server.tools("verify")


def test_a_directory_goes_on_with_its_replica(release, server, store, tmp_path):
    url = upload(store, tmp_path / "files/replica", f"s3://{BUCKET}/{release.name}-replica")
    server.data, server.flags = tmp_path / "files/directory", ["--replicate-to", url]
    is_whole_and_goes_on(server, release, "directory")
    settles(lambda: server.metric("replica_lag_seconds"), 0)
    assert server.metric("replica_stopped") == 0


def test_a_replica_is_restored_whole(release, server, store, tmp_path):
    url = upload(store, tmp_path / "files/replica", store.new_url())
    run([*server.launcher, server.binary, "restore", url, "--data-dir", str(server.data)])
    is_whole_and_goes_on(server, release, "restored")


def test_a_cluster_opens_whole(release, server, store, tmp_path):
    server.flags = ["--cluster", upload(store, tmp_path / "files/cluster", store.new_url())]
    is_whole_and_goes_on(server, release, "cluster")
