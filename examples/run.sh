#!/bin/sh
# What `make run` does once roost is built. The argument is the path of `roost`.
set -eu

roost=$1
agent=$(cd "$(dirname "$0")/notes" && pwd)

"$roost" dev "$agent" --detach --name example
cat <<END

Paste these in any terminal:

  export PATH="$(dirname "$roost"):\$PATH"
  roost chat --mount example "Remind me to buy milk"
  roost attach --mount example
  roost stores query notes --mount example
  roost daemon stop

Edit $agent/agents/default/AGENT.md, and the next message sees it.

END
if [ -t 0 ] && [ -t 1 ]; then
  exec "$roost" chat --mount example
fi
