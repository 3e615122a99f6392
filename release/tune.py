#!/usr/bin/env python3
"""Links both programs again, with the code of their everyday jobs in one place.

As first linked, a request runs through a little of many functions that are spread over 60 MB. The
processor then mostly waits for code, and the kernel maps 64 KB around each function. So this runs
`jobs.py` under callgrind, and has lld put the functions that ran first. In the daemon, BOLT then
moves the parts of those that never ran out of the way. It cannot watch a static program like `roost`.

Usage: tune.py DIRECTORY, for a build that `keep.py` has linked.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from itertools import chain, product
from pathlib import Path

import jobs
from jobs import Trial
from relax import relax

# It finds its runtime library from its own path, so this is not the link in /usr/bin.
BOLT = Path(os.environ.get("BOLT", "/usr/lib/llvm-22/bin/llvm-bolt"))
LAYOUT = [
    "--reorder-blocks=ext-tsp",
    "--reorder-functions=user",
    "--split-functions",
    "--split-all-cold",
    "--split-eh",
    "--icf=safe",
    "--plt=hot",
    "--no-huge-pages",
    "--remove-symtab",
]
# BOLT writes packed relocations to the wrong place unless each offset in the file equals its address.
FOR_BOLT = "-Wl,--emit-relocs,-z,separate-loadable-segments"
# BOLT cannot move the script interpreter's table of jumps.
UNMOVED = "JS_CallInternal"
# sled's threads spin as they start, and valgrind runs one at a time.
CALLGRIND = (
    "valgrind -q --tool=callgrind --demangle=no --compress-strings=no --fair-sched=yes"
)
ROUNDS = 20


def run(*words: object) -> None:
    done = subprocess.run(list(map(str, words)), capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"error: {words[0]} failed: {done.stderr.decode()}")


def link(arguments: list[str], output: Path) -> None:
    run("cc", *arguments, "-o", output)


def named(arguments: list[str]) -> list[str]:
    return [word.replace("--strip-all", "--strip-debug") for word in arguments]


def packing() -> list[str]:
    """Packed, the relocations take a fiftieth of their 2 MB. An older loader would ignore them."""
    glibc = tuple(int(part) for part in platform.libc_ver()[1].split("."))
    return ["-Wl,-z,pack-relative-relocs"] if glibc >= (2, 36) else []


def arguments_of(program: Path) -> list[str]:
    """Cargo keeps several builds, and the program is another name for one of them."""
    for kept in program.parent.glob(f"deps/{program.name}-*.inputs"):
        built = kept.with_suffix("")
        if built.exists() and built.samefile(program):
            for compiled in kept.glob("*.o"):
                relax(compiled)
            return list(json.loads((kept / "arguments.json").read_text()))
    sys.exit(f"error: {program} is not as `keep.py` has linked it; run `make release`")


def ordering(functions: Iterable[str], file: Path) -> str:
    file.write_text("\n".join(functions))
    return f"-Wl,--symbol-ordering-file={file},--no-warn-symbol-ordering"


def watch(trial: Trial) -> tuple[list[str], list[str]]:
    """The functions that run: the daemon's job by job, and the command's by how many commands need them."""
    calls = trial.programs / "calls"
    callgrind = [*CALLGRIND.split(), f"--callgrind-out-file={calls}"]

    def ran() -> list[str]:
        found = re.findall(r"^fn=([^'\s]+)", calls.read_text(), re.MULTILINE)
        calls.unlink()
        return list(dict.fromkeys(found))

    of_job = {}
    for job in jobs.JOBS:
        with trial.daemon(callgrind):
            job(trial)
        of_job[job] = ran()
    uses: Counter[str] = Counter()
    with trial.daemon():
        for command in jobs.COMMANDS:
            trial.roost(command, callgrind)
            uses.update(ran())
    # A daemon that only chats is to map the least.
    of_daemon = dict.fromkeys(chain(of_job[jobs.chat], *of_job.values()))
    return list(of_daemon), [function for function, _ in uses.most_common()]


def lay_out(daemon: Path, functions: list[str], trial: Trial) -> None:
    """Watching all of the daemon's functions would take BOLT 20 GB."""
    names, counts = trial.programs / "names", trial.programs / "counts"
    # It numbers the local symbols of one name.
    spellings = product(functions, ["", "/1", "/2", "/3", "/4"])
    names.write_text("".join(f"{f}{n}\n" for f, n in spellings if f != UNMOVED))
    output = trial.programs / "roostd"
    bolt = [BOLT, daemon, f"--funcs-file-no-regex={names}", "-o", output]
    counting = [f"--instrumentation-file={counts}", "--instrumentation-file-append-pid"]
    run(*bolt, "--instrument", *counting)
    jobs.do_all(trial)
    run(BOLT.with_name("merge-fdata"), *trial.programs.glob("counts.*"), "-o", counts)
    run(*bolt, f"--data={counts}", f"--function-order={names}", *LAYOUT)


def install(program: Path, place: Path) -> None:
    # Cargo has another name for the same file.
    place.unlink()
    shutil.move(program, place)
    # Linux caches a file that has just been written in large pieces, and would map them whole.
    with place.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main(build: Path, scratch: Path) -> None:
    if not BOLT.exists():
        sys.exit(f"error: there is no {BOLT}; install BOLT 22, or name it in $BOLT")
    kept = {program: arguments_of(build / program) for program in ["roost", "roostd"]}
    for program, arguments in kept.items():
        link(named(arguments), scratch / program)
    of_daemon, of_command = watch(Trial(scratch, scratch / "watched", rounds=1))

    order, linked = scratch / "order", scratch / "linked"
    link([*kept["roost"], ordering(of_command, order)], scratch / "roost")
    link(
        [*named(kept["roostd"]), ordering(of_daemon, order), FOR_BOLT, *packing()],
        linked,
    )
    lay_out(linked, of_daemon, Trial(scratch, scratch / "counted", ROUNDS))

    jobs.do_all(Trial(scratch, scratch / "checked", rounds=1))
    for program in kept:
        install(scratch / program, build / program)


if __name__ == "__main__":
    directory = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as name:
        main(directory, Path(name))
