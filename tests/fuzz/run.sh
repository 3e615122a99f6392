#!/usr/bin/env bash
# Fuzzes for the given number of seconds, starting from the example agents' files and one sample of each other input.
set -euo pipefail
cd "$(dirname "$0")"
readonly corpus=corpus/parsers examples=../../examples

# seed NAME < CONTENT
seed() {
    local input
    input=$(printf '%s\n' "$1" && cat && echo .)
    printf '%s' "${input%.}" >"$corpus/seed-$(cksum <<<"$input" | tr ' ' -)"
}

events() {
    printf 'data: %s\n\n' "$@"
}

mkdir -p "$corpus"
for name in amodal.json agents/default/{AGENT.md,agent.json} automations/a.json connections/a/{spec,policy,openapi}.json \
    evals/a.md hooks/a/hook.json knowledge/a.md skills/a/SKILL.md stores/a.json tools/a/{tool.json,handler.ts}; do
    # shellcheck disable=SC2231 # The names become patterns.
    for file in "$examples"/*/${name/\/a\//\/*\/} "$examples"/*/${name/\/a./\/*.}; do
        [[ ! -f $file ]] || seed "$name" <"$file"
    done
done
seed .env <<<$'export A="b\\n" # c\nD=\'e\'\nF=${A}'
seed backup <<<$'roost-backup 1 1 2027-01-01T00:00:00Z\nrecord 61 1\n1\nfile logs/a -\nend'
seed log <<<'4c2f32b8 [1]'
seed markdown <<<$'# A\n[b](https://c.invalid) ![d](e) <i>\n\n| f |\n|:-|\n| `g` |'
seed openapi <"$examples/triage/connections/github/openapi.json"
seed openapi <<<$'openapi: 3.1.0\npaths: {"/a/{b}": {post: {parameters: [{name: b, in: path}], requestBody: {content: {application/json: {schema: {$ref: "#/c"}}}}}}}\nc: {allOf: [{properties: {d: {$ref: "#/c"}}}], nullable: true}'
head -n 8 ../../daemon/model/prices/prices.json | sed '$s/,$/}/' | seed prices
events '{"choices":[{"delta":{"content":"a","tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{}"}}]},"finish_reason":"stop"}],"usage":{"prompt_tokens":2,"completion_tokens":1}}' \
    '[DONE]' | seed openai-chat
events '{"type":"response.output_text.delta","delta":"a"}' \
    '{"type":"response.output_item.done","item":{"type":"function_call","call_id":"c","name":"f","arguments":"{}"}}' \
    '{"type":"response.completed","response":{"usage":{"input_tokens":2,"output_tokens":1}}}' | seed openai-responses
events '{"type":"message_start","message":{"usage":{"input_tokens":2}}}' \
    '{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"c","name":"f"}}' \
    '{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{}"}}' \
    '{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":1}}' \
    '{"type":"message_stop"}' | seed anthropic
events '{"candidates":[{"content":{"parts":[{"text":"a"},{"functionCall":{"name":"f","args":{}}}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":2}}' |
    seed google

cp ../../Cargo.lock .
cargo fuzz run --fuzz-dir . --dev --sanitizer none parsers -- -max_total_time="$1" -max_len=8192 -timeout=20
