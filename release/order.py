#!/usr/bin/env python3
"""A linker for `roostd` that puts the code of its main job in one place.

The kernel maps 64 KB around each function that runs. As linked, the 4 MB that a start and a
turn need are spread over 50 MB, and half of that ends up mapped. So this links once, notes
under callgrind which functions run, and has lld link again with those first. The code is the
same either way. `make release` gives it to rustc, after building `roost`.
"""

import json
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PATIENCE_SECONDS = 120
# The daemon's upkeep begins a second after its start.
UPKEEP_SECONDS = 2
ANSWER = (
    b'data: {"choices":[{"delta":{"role":"assistant","content":"Hello"}}]}\n\n'
    b'data: {"choices":[{"delta":{},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":2,"completion_tokens":1}}\n\n'
    b"data: [DONE]\n\n"
)


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(ANSWER), ANSWER))


class Trial:
    """A throw-away home in `work`, which also holds the daemon."""

    def __init__(self, work: Path, cli: Path) -> None:
        self.work = work
        self.cli = cli
        self.env = {
            "HOME": str(work),
            "ROOST_HOME": str(work / "home"),
            "PATH": "/usr/bin:/bin",
        }

    def roost(self, command: str) -> bytes:
        words = [str(self.cli), *command.split()]
        return subprocess.check_output(
            words, cwd=self.work, env=self.env, timeout=PATIENCE_SECONDS
        )

    def functions_of(self, job: Callable[[], object]) -> list[str]:
        """Those that a daemon runs from its start, through the job, to its end."""
        counts = self.work / "counts"
        flags = ["-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        # sled's threads spin as they start, and valgrind runs one at a time.
        flags.append("--fair-sched=yes")
        words = ["valgrind", *flags, f"--callgrind-out-file={counts}", "./roostd"]
        with subprocess.Popen(
            [*words, "--console-port=0"], cwd=self.work, env=self.env
        ) as daemon:
            try:
                # Otherwise the first command would start a daemon of its own.
                while not (self.work / "home/roostd.sock").exists():
                    if daemon.poll() is not None:
                        sys.exit("error: roostd did not start under valgrind")
                    time.sleep(0.05)
                job()
            finally:
                daemon.terminate()
        return re.findall(r"^fn=([^'\s]+)", counts.read_text(), re.MULTILINE)

    def converse(self) -> None:
        url = json.loads(self.roost("ps --json"))[0]["url"]
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        client.open(f"{url}/health").close()
        session = None
        for _ in range(3):
            body = json.dumps({"message": "Hi", "session_id": session}).encode()
            headers = {"content-type": "application/json"}
            with client.open(
                urllib.request.Request(f"{url}/chat/sync", body, headers)
            ) as reply:
                session = json.load(reply)["session_id"]
        client.open(f"{url}/sessions/history/{session}").close()
        for command in [
            "chat Hi",
            "chat --continue again",
            "sessions list",
            "daemon status",
        ]:
            self.roost(command)
        time.sleep(UPKEEP_SECONDS)

    def order(self) -> list[str]:
        model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        self.roost("init agent")
        mount = f"dev agent -d --port 0 --model m --base-url http://127.0.0.1:{model.server_port}/v1"
        # With a turn, so that the next daemon's upkeep has one to look at.
        mounting = self.functions_of(lambda: (self.roost(mount), self.roost("chat Hi")))
        return list(dict.fromkeys(self.functions_of(self.converse) + mounting))


def link(*arguments: str) -> None:
    if status := subprocess.call(["cc", *arguments]):
        sys.exit(status)


def packing() -> list[str]:
    """Packed, the relocations take a fiftieth of their 2 MB. An older loader would ignore them."""
    glibc = tuple(int(part) for part in platform.libc_ver()[1].split("."))
    return ["-Wl,-z,pack-relative-relocs"] if glibc >= (2, 36) else []


def main(arguments: list[str]) -> None:
    # rustc links in the `deps` directory of the build.
    cli = Path(arguments[arguments.index("-o") + 1]).resolve().parents[1] / "roost"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        with_names = [
            argument for argument in arguments if argument != "-Wl,--strip-all"
        ]
        link(*with_names, "-o", str(work / "roostd"))
        (work / "order").write_text("\n".join(Trial(work, cli).order()))
        ordering = (
            f"-Wl,--symbol-ordering-file={work / 'order'},--no-warn-symbol-ordering"
        )
        link(*arguments, ordering, *packing())


if __name__ == "__main__":
    main(sys.argv[1:])
