#!/usr/bin/env python3
"""Links both programs again, with the code of their main jobs in one place.

The kernel maps 64 KB around each function that runs. As first linked, the 4 MB that the daemon
needs for a start and a turn are spread over 50 MB, and half of that ends up mapped. A command
spends a quarter of its time on such faults. So this notes under callgrind which functions run,
and has lld put those first. The code is the same either way.

Usage: order.py DIRECTORY, for a build that `keep.py` has linked.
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
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PATIENCE_SECONDS = 120
# The daemon's upkeep begins a second after its start.
UPKEEP_SECONDS = 2
# Everyday commands. Others share most of their code.
COMMANDS = [
    "ps",
    "chat Hi",
    "sessions list",
    "sessions list --json",
    "sessions search Hi",
    "logs agent",
    "traces",
    "traces show",
    "usage",
    "stores list",
    "integrations list",
    "tools list",
    "approvals list",
    "audit",
    "daemon status",
]
# They name what is not there, and go as far as the daemon's answer.
REFUSED_COMMANDS = ["sessions show none", "tools call --integration none --tool none"]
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
    """A throw-away home in `work`, which also holds the programs."""

    def __init__(self, work: Path) -> None:
        self.work = work
        self.counts = work / "counts"
        self.env = {
            "HOME": str(work),
            "ROOST_HOME": str(work / "home"),
            "PATH": "/usr/bin:/bin",
        }
        # sled's threads spin as they start, and valgrind runs one at a time.
        flags = (
            "-q --tool=callgrind --demangle=no --compress-strings=no --fair-sched=yes"
        )
        self.callgrind = [
            "valgrind",
            *flags.split(),
            f"--callgrind-out-file={self.counts}",
        ]

    def counted(self) -> list[str]:
        """The functions of the program that has last ended under callgrind."""
        return re.findall(r"^fn=([^'\s]+)", self.counts.read_text(), re.MULTILINE)

    def roost(self, command: str, *under: str) -> bytes:
        words = [*under, "./roost", *command.split()]
        done = subprocess.run(
            words,
            cwd=self.work,
            env=self.env,
            timeout=PATIENCE_SECONDS,
            capture_output=True,
            check=False,
        )
        if done.returncode and command not in REFUSED_COMMANDS:
            sys.exit(f"error: `roost {command}` failed: {done.stderr.decode()}")
        return done.stdout

    @contextmanager
    def daemon(self, *under: str) -> Iterator[None]:
        words = [*under, "./roostd", "--console-port=0"]
        with subprocess.Popen(words, cwd=self.work, env=self.env) as daemon:
            try:
                # Otherwise the first command would start a daemon of its own.
                while not (self.work / "home/roostd.sock").exists():
                    if daemon.poll() is not None:
                        sys.exit("error: roostd did not start")
                    time.sleep(0.05)
                yield
            finally:
                daemon.terminate()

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

    def daemons_order(self) -> list[str]:
        model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        self.roost("init agent")
        url = f"http://127.0.0.1:{model.server_port}/v1"
        with self.daemon(*self.callgrind):
            self.roost(f"dev agent -d --port 0 --model m --base-url {url}")
            # So that the next daemon's upkeep has a turn to look at.
            self.roost("chat Hi")
        mounting = self.counted()
        with self.daemon(*self.callgrind):
            self.converse()
        return self.counted() + mounting

    def commands_order(self) -> list[str]:
        """What most commands need comes first."""
        uses: Counter[str] = Counter()
        with self.daemon():
            for command in COMMANDS + REFUSED_COMMANDS:
                self.roost(command, *self.callgrind)
                uses.update(dict.fromkeys(self.counted(), 1))
        return [function for function, _ in uses.most_common()]


def link(arguments: list[str], output: Path) -> None:
    # Cargo has another name for the same file.
    output.unlink(missing_ok=True)
    if status := subprocess.call(["cc", *arguments, "-o", str(output)]):
        sys.exit(status)


def packing() -> list[str]:
    """Packed, the relocations take a fiftieth of their 2 MB. An older loader would ignore them."""
    glibc = tuple(int(part) for part in platform.libc_ver()[1].split("."))
    return ["-Wl,-z,pack-relative-relocs"] if glibc >= (2, 36) else []


def arguments_of(program: Path) -> list[str]:
    """Cargo keeps several builds, and the program is another name for one of them."""
    for kept in program.parent.glob(f"deps/{program.name}-*.inputs"):
        built = kept.with_suffix("")
        if built.exists() and built.samefile(program):
            return list(json.loads((kept / "arguments.json").read_text()))
    sys.exit(f"error: {program} is not as `keep.py` has linked it; run `make release`")


def main(build: Path) -> None:
    kept = {program: arguments_of(build / program) for program in ["roost", "roostd"]}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for program, arguments in kept.items():
            named = [word for word in arguments if word != "-Wl,--strip-all"]
            link(named, work / program)
        trial, order = Trial(work), work / "order"
        ordering = f"-Wl,--symbol-ordering-file={order},--no-warn-symbol-ordering"
        order.write_text("\n".join(dict.fromkeys(trial.daemons_order())))
        link([*kept["roostd"], ordering, *packing()], build / "roostd")
        order.write_text("\n".join(trial.commands_order()))
        link([*kept["roost"], ordering], build / "roost")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
