#!/bin/sh
# What `make run` does once roost is built. The argument is the path of `roost`.
set -eu

roost=$1
agent=$(cd "$(dirname "$0")/todo" && pwd)

"$roost" dev "$agent" --detach --name todo
cat <<END

This to-do list needs no model key. Paste these in any terminal:

  export PATH="$(dirname "$roost"):\$PATH"
  roost chat --mount todo "todo buy milk by friday"
  roost chat --mount todo "list"
  roost chat --mount todo "remind me in 5s to stretch"
  roost stores query todos --mount todo

Edit a script in $agent/tools, and the next message runs it.
With a model from \`roost model set\`, it also converses. \`roost daemon stop\` stops it all.

END
if [ -t 0 ] && [ -t 1 ]; then
  printf 'Or type here: "todo buy milk by friday", "list" or "help".\n\n'
  exec "$roost" chat --mount todo
fi
