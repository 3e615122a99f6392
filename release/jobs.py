#!/usr/bin/env python3
"""Everyday work for both programs, from which `tune.py` learns what code runs.

Usage: jobs.py DIRECTORY, which does each job once with the programs there.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import standins

PATIENCE_SECONDS = 120
# The daemon's upkeep begins a second after its start.
UPKEEP_SECONDS = 2
CLIENTS = 8
# Everyday commands. Others share most of their code.
COMMANDS = [
    "ps",
    "chat Hi --mount agent",
    "sessions list",
    "sessions list --json",
    "sessions search Hi --mount agent",
    "logs agent",
    "traces --mount agent",
    "traces show --mount agent",
    "usage",
    "stores list --mount agent",
    "integrations list",
    "tools list",
    "tools call --integration weather --tool forecast",
    "approvals list",
    "audit",
    "daemon status",
]
TOOL = """interface Input { lines: { price: number }[] }
export default {
  description: "Adds up prices, in version %d.",
  parameters: { type: "object", properties: { lines: { type: "array" } } },
  handle: ({ input }: { input: Input }) => input.lines.reduce((sum, l) => sum + l.price, 0),
};
"""
HANDLER = """export default async (input, ctx) => {
  await ctx.store("notes", { slug: input.slug, text: "seen" });
  return { total: await ctx.callTool("add", { lines: [{ price: 2 }, { price: 3 }] }) };
};
"""


class Client:
    """One kept connection."""

    def __init__(self, url: str, **headers: str) -> None:
        self.connection = HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_SECONDS)
        self.headers = {"content-type": "application/json", **headers}

    def send(self, line: str, body: object = None, **headers: str) -> bytes:
        method, path = line.split()
        text = None if body is None else json.dumps(body).encode()
        self.connection.request(method, path, text, {**self.headers, **headers})
        with closing(self.connection.getresponse()) as response:
            answer = response.read()
        if response.status >= 300:
            sys.exit(f"error: {line} answered {response.status}: {answer!r}")
        return answer

    def json(self, line: str, body: object = None) -> Any:
        return json.loads(self.send(line, body))


class Trial:
    """A throw-away home in `work`. The busiest parts of a job are done `rounds` times."""

    def __init__(self, programs: Path, work: Path, rounds: int) -> None:
        self.programs, self.work, self.rounds = programs, work, range(rounds)
        work.mkdir(exist_ok=True)
        self.port = standins.start()
        self.outside = f"http://127.0.0.1:{self.port}"
        self.env = {
            "HOME": str(work),
            "ROOST_HOME": str(work / "home"),
            "ROOST_OPENAI_URL": f"{self.outside}/v1",
            "PATH": "/usr/bin:/bin",
        }

    def roost(self, command: str, under: Sequence[str] = (), **env: str) -> str:
        done = subprocess.run(
            [*under, str(self.programs / "roost"), *command.split()],
            cwd=self.work,
            env={**self.env, **env},
            input="the passphrase of a trial\n" if "-stdin" in command else "",
            timeout=PATIENCE_SECONDS,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            sys.exit(f"error: `roost {command}` failed: {done.stderr}")
        return done.stdout.strip()

    def json(self, command: str, **env: str) -> Any:
        return json.loads(self.roost(f"{command} --json", (), **env))

    def write(self, path: str, text: str) -> None:
        (self.work / path).parent.mkdir(parents=True, exist_ok=True)
        (self.work / path).write_text(text)

    @contextmanager
    def daemon(self, under: Sequence[str] = ()) -> Iterator[None]:
        words = [*under, str(self.programs / "roostd"), "--console-port=0"]
        deadline = time.monotonic() + PATIENCE_SECONDS
        with subprocess.Popen(words, cwd=self.work, env=self.env) as daemon:
            try:
                # Otherwise the first command would start a daemon of its own.
                while not (self.work / "home/roostd.sock").exists():
                    if daemon.poll() is not None or time.monotonic() > deadline:
                        sys.exit("error: roostd did not start")
                    time.sleep(0.05)
                yield
                has_lasted = daemon.poll() is None
                daemon.terminate()
                if daemon.wait(PATIENCE_SECONDS) or not has_lasted:
                    sys.exit(f"error: roostd ended early or badly: {daemon.returncode}")
            except BaseException:
                daemon.kill()
                daemon.wait()
                # After a crash, a command may have started another.
                self.roost("daemon stop")
                raise

    def crowd(self, work: Callable[[Client], object], url: str, **headers: str) -> None:
        """One client has the daemon to itself, and then several share it."""

        def repeat(_: int) -> None:
            client = Client(url, **headers)
            for _ in self.rounds:
                work(client)

        repeat(0)
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(repeat, range(CLIENTS)))


def converse(client: Client) -> None:
    session = None
    for _ in range(3):
        message = {"message": "Hi", "session_id": session}
        answer = client.json("POST /chat/sync", message)
        if answer["response"] != "".join(standins.WORDS):
            sys.exit(f"error: a turn went wrong: {answer}")
        session = answer["session_id"]
    client.send("POST /chat", {"message": "More", "session_id": session})
    client.send(f"GET /sessions/history/{session}")


def mount(trial: Trial) -> None:
    trial.roost("init agent")
    trial.roost(f"dev agent -d --port 0 --model m --base-url {trial.outside}/v1")
    # So that the next daemon's upkeep has a turn to look at.
    trial.roost("chat Hi")


def chat(trial: Trial) -> None:
    url = trial.json("ps")[0]["url"]
    Client(url).send("GET /health")
    trial.crowd(converse, url)
    for command in ["chat Hi", "chat --continue on", "sessions list", "daemon status"]:
        trial.roost(command)
    time.sleep(UPKEEP_SECONDS)


def call_tools(trial: Trial) -> None:
    trial.roost("owner set --passphrase-stdin")
    trial.roost(f"integrations add weather --mcp {trial.outside}/mcp")
    trial.roost("tools allow --integration weather --passphrase-stdin")
    key = trial.roost("keys create trial --passphrase-stdin")
    params = {"name": "forecast", "arguments": {"city": "Oslo"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    def work(client: Client) -> None:
        for _ in range(5):
            # A call that fails is answered with 200 too.
            answer = client.json("POST /mcp?integrations=weather", call)
            if answer.get("result") != standins.RESULTS["tools/call"]:
                sys.exit(f"error: a call went wrong: {answer}")
        client.send("POST /api/tools/weather/call", {"tool_name": "forecast"})
        client.send("GET /api/tools")

    headers = {
        "x-api-key": key,
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": "2025-11-25",
    }
    trial.crowd(work, trial.json("daemon status")["url"], **headers)
    for command in COMMANDS:
        trial.roost(command)


def run_scripts(trial: Trial) -> None:
    about = {
        "description": "Totals an order.",
        "execution": "durable",
        "triggers": [{"kind": "invoke"}],
        "uses": {"tools": ["add", "store_notes"]},
    }
    trial.roost("init shop")
    trial.write("shop/tools/total/tool.json", json.dumps(about))
    trial.write("shop/tools/total/handler.ts", HANDLER)
    for version in trial.rounds:
        trial.write("shop/tools/add/tool.ts", TOOL % version)
        url = trial.json("dev shop -d --port 0")["url"]

    def work(client: Client) -> None:
        ran = client.json("POST /api/tools/total/run", {"input": {"slug": "one"}})
        if ran.get("result") != {"total": {"result": 5}}:
            sys.exit(f"error: a script went wrong: {ran}")
        client.send("POST /api/stores/notes", {"slug": "two", "text": "Hi"})
        client.send("GET /api/stores/notes")

    trial.crowd(work, url)


def serve_a_team(trial: Trial) -> None:
    hub = trial.json("hub start --listen 0")["url"]
    org = trial.json("hub users add owner@example.test")["orgs"][0]["id"]
    token = trial.roost("hub tokens create --user owner@example.test --kind admin")
    runner = trial.json("hub runners create box")
    run = f"run -d --port {trial.port} --opencode-version v2 --endpoint {hub}"
    trial.crowd(converse, trial.json(run, ROOST_RUNNER_KEY=runner["key"])["url"])

    def visit(client: Client) -> None:
        for size in [0, 30, 300, 3000, 300_000]:
            client.send(f"GET /file/{size}")
            client.send(f"GET /file/{size // 100}", connection="close")

    signed = {"authorization": f"Bearer {token}"}
    trial.crowd(visit, hub, host=urlsplit(runner["url"]).netloc, **signed)

    admin = Client(hub, **signed)
    admin.send(f"PUT /v1/orgs/{org}/providers/openai", {"key": "unchecked"})
    admin.send(f"PUT /v1/orgs/{org}/models", {"allowed": ["m"], "org_tokens": 10**9})
    key = admin.json(f"POST /v1/orgs/{org}/gateway-keys", {})["key"]
    messages = [{"role": "user", "content": "Hi"}]
    asked = {"model": "m", "messages": messages, "stream": True}
    trial.crowd(
        lambda client: client.send("POST /gateway/openai/v1/chat/completions", asked),
        hub,
        authorization=f"Bearer {key}",
    )


# Each has a daemon of its own, on the home that those before it have left. Only the last has an owner.
JOBS = [mount, chat, run_scripts, serve_a_team, call_tools]


def do_all(trial: Trial) -> None:
    for job in JOBS:
        with trial.daemon():
            job(trial)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        do_all(Trial(Path(sys.argv[1]).resolve(), Path(work), rounds=1))
