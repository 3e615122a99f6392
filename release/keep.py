#!/usr/bin/env python3
"""A linker that also keeps what it is given, so that `tune.py` can link the program again."""

import json
import shutil
import subprocess
import sys
from pathlib import Path


def main(arguments: list[str]) -> int:
    # rustc deletes its inputs afterwards.
    kept = Path(arguments[arguments.index("-o") + 1]).resolve().with_suffix(".inputs")
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir()

    def keep(argument: str) -> str:
        is_input = argument.endswith((".o", ".rlib"))
        return str(shutil.copy(argument, kept)) if is_input else argument

    (kept / "arguments.json").write_text(json.dumps(list(map(keep, arguments))))
    return subprocess.call(["cc", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
