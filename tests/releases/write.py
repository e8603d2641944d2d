"""Has the binary in STOA_BIN write a release's files: `tests/run release NAME`."""

import json
import os
import shutil
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness.broker import Stoa
from harness.process import run
from harness.store import BUCKET, Store, environment
from harness.waiting import settles
from releases.answers import answers
from releases.contents import FLAGS, MARK, Contents


class Writer:
    def __init__(self, name: str, scratch: Path, store: Store, stack: ExitStack) -> None:
        self.name, self.scratch, self.store, self.stack = name, scratch, store, stack
        self.files = scratch / "files"
        self.answers: dict[str, Any] = {}

    def server(self, label: str, *flags: str, shards: int = 2) -> Stoa:
        (self.scratch / label).mkdir()
        server = Stoa(self.scratch / label, shards)
        server.launcher, server.flags = environment(self.store.port), [*FLAGS, *flags]
        self.stack.callback(server.kill)
        return server

    def fill(self, server: Stoa, contents: Contents) -> None:
        """Leaves sealed files, and segments that closed in order, ended in a restart and are active."""
        contents.write()
        contents.seal()
        contents.write()
        contents.open_transaction()
        contents.seal()
        contents.write()
        contents.open_transaction()
        server.crash_and_restart()
        contents.finish()

    def keep_directory(self, label: str, server: Stoa) -> None:
        shutil.copytree(server.data, self.files / label)

    def keep_bucket(self, label: str, url: str) -> None:
        for name in self.store.objects(url):
            path = self.files / label / name
            path.parent.mkdir(parents=True, exist_ok=True)
            self.store.client.download_file(BUCKET, f"{url.split('/', 3)[3]}/{name}", str(path))

    def directory_and_replica(self) -> None:
        server = self.server("directory", shards=1)
        contents = Contents(server)
        server.start()
        contents.define()
        contents.write()
        server.stop()
        server.tools("reshard", "--shards", "2")
        url = f"s3://{BUCKET}/{self.name}-replica"
        data, server = server.data, self.server("resharded", "--replicate-to", url)
        server.data = data
        server.start()
        self.fill(server, contents.moved_to(server))
        self.answers["directory"] = answers(server)
        time.sleep(1)
        settles(lambda: server.metric("replica_lag_seconds"), 0.0)
        server.kill()
        self.keep_directory("directory", server)
        self.keep_bucket("replica", url)

        restored = self.server("restored")
        run([*restored.launcher, restored.binary, "restore", url, "--data-dir", str(restored.data)])
        self.keep_and_ask("restored", restored)

        repaired = self.server("repaired")
        shutil.copytree(server.data, repaired.data)
        [segment] = [path for path in repaired.data.glob("*/*.segment") if MARK.encode() in path.read_bytes()]
        segment.write_bytes(segment.read_bytes().replace(MARK.encode(), MARK.upper().encode()))
        repaired.tools("repair", "--apply")
        self.keep_and_ask("repaired", repaired)

    def keep_and_ask(self, label: str, server: Stoa) -> None:
        self.keep_directory(label, server)
        server.start()
        self.answers[label] = answers(server)

    def cluster(self) -> None:
        url = self.store.new_url()
        node = self.server("node", "--cluster", url)
        node.start()
        contents = Contents(node)
        contents.define()
        self.fill(node, contents)
        self.answers["cluster"] = answers(node)
        node.kill()
        self.keep_bucket("cluster", url)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(name: str) -> None:
    target = Path(__file__).parent / name
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "store").mkdir()
        store = Store(scratch / "store")
        stack.callback(store.kill)
        writer = Writer(name, scratch, store, stack)
        writer.directory_and_replica()
        writer.cluster()
        # A release's files are never written again.
        target.mkdir()
        with tarfile.open(target / "files.tar.xz", "w:xz") as archive:
            archive.add(writer.files, ".", filter=without_owner)
        for label, found in writer.answers.items():
            (target / f"{label}.json").write_text(json.dumps(found, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
    # Closing the clients would wait for servers that are gone.
    os._exit(0)
