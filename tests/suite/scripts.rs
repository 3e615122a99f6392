//! Tools in TypeScript: their forms, imports, globals and limits.

use crate::support::*;

#[test]
fn every_form_of_tool_loads_with_cyclic_imports_and_without_its_types() {
    let world = World::scripted();
    world.write(
        "a/amodal/_lib/even.ts",
        "import { odd } from './odd.js';\nexport const even = (n: number): boolean => n === 0 || odd(n - 1);",
    );
    world.write("a/amodal/_lib/odd.ts", "import { even } from './even';\nexport enum Side { Left = 1_0 }\nexport function odd<T extends number>(n: T) { return n !== 0 && even(n - 1); }");
    world.write("a/amodal/_lib/rates.json", r#"{"day": 2}"#);
    let imports = "import type { Gone } from './gone.js';\nimport { Tool } from '@amodalai/react';\nimport { even } from '../../amodal/_lib/even.js';\n\
        import { Side, type X } from '../../amodal/_lib/odd.js';\nimport rates from '../../amodal/_lib/rates.json';\n";
    world.tool("plain", json!({}), &format!("{imports}export default (async ({{ n }}) => [even(n!), Side.Left * rates.day] as const) satisfies Tool<Gone>;"));
    world.write("a/tools/plain/handler.test.ts", "import 'vitest';");
    let base = "base: { name: 'find_book', description: 'Finds.', parametersJsonSchema: { type: 'object' } }";
    world.write(
        "a/amodal/tools/find-book/tool.ts",
        format!(
            "export default {{ id: 'find_book', {base}, exposure: {{ kind: 'open' }}, handle: (ctx) => ctx.input }};"
        ),
    );
    world.write(
        "a/tools/off/tool.ts",
        "export default { id: 'off', base: { description: 'x' }, llm_callable: false, handle() {} };",
    );
    world.write("a/tools/bare/handler.ts", "export const description = 'Bare.';\nexport default () => null;");
    let defined = "import { defineToolHandler } from '@amodalai/core';\nexport default defineToolHandler({ description: 'Old.', handler: (p, ctx) => ({ scope: ctx.scopeId }) });";
    world.write("a/tools/old/handler.ts", defined);
    assert_eq!(world.json("check a")["tools"], json!(["bare", "find_book", "off", "old", "plain"]));

    assert_eq!(world.dev("a").result("plain", json!({"n": 4})), json!({"result": [true, 20]}));
    assert_eq!(world.model_calls("find_book", json!({"title": "Emma"})), json!({"title": "Emma"}));
    assert_eq!(
        world.model.last().tools,
        ["bare", "find_book", "old", "plain", "ask_choice", "read_spilled_result", "stop_execution"]
    );
    assert_eq!(world.model_calls("bare", json!({})), json!({"result": null}));
    assert_eq!(world.model_calls("old", json!({})), json!({"scope": "local"}));
    assert_eq!(world.model_calls("off", json!({})), "`off` is not callable");
}

#[test]
fn the_globals_answer_as_nodes_do() {
    let world = World::scripted();
    let cases: Vec<(String, Value)> = serde_json::from_str(include_str!("../fixtures/globals.json")).unwrap();
    let all: Vec<_> = cases.iter().map(|(expression, _)| format!("await ({expression})")).collect();
    world.handler("all", json!({}), &format!("return [{}];", all.join(",\n")));
    let answers = world.dev("a").result("all", json!({}));
    for ((expression, wanted), answer) in cases.iter().zip(answers["result"].as_array().unwrap()) {
        assert_eq!(answer, wanted, "{expression}");
    }
}

#[test]
fn packages_load_as_es_modules_and_as_commonjs() {
    let world = World::scripted();
    world.put(
        "node_modules/modern/package.json",
        json!({"type": "module", "exports": {".": {"node": "./node.js", "import": "./lib/a.js"}}}),
    );
    world.write(
        "a/node_modules/modern/lib/a.js",
        "import legacy from 'legacy';\nexport const twice = (n) => legacy.add(n, n);",
    );
    world.put("node_modules/legacy/package.json", json!({"main": "main"}));
    world.write("a/node_modules/legacy/main.js", "try { require('fs'); } catch {}\nleaked = 1;\nexports.add = require('./add');\nexports.name = require('./package.json').main;");
    world.write("a/node_modules/legacy/add/index.js", "module.exports = function (a, b) { return a + b; };");
    let source = "import { twice } from 'modern';\nimport { name } from 'legacy';\nexport default async () => [twice(2), name, (await import('legacy')).add(1, 2)];";
    world.tool("sum", json!({}), source);
    assert_eq!(world.dev("a").result("sum", json!({}))["result"], json!([4, "main", 3]));
}

#[test]
fn a_throw_keeps_its_words_and_a_mistake_names_its_line() {
    let world = World::scripted();
    world.write(
        "a/_lib/deep.ts",
        "interface A {\n  b: string;\n}\n\n// A comment.\nexport function size(a: A) {\n  return a.b.length;\n}",
    );
    let source = "import { size } from '../../_lib/deep.js';\ntype T = {\n  own: boolean };\nexport default (input: T) => {\n  if (input.own) throw new Error('unknown loan');\n  return size(input as any);\n};";
    world.tool("renew", json!({}), source);
    world.handler("halved", json!({}), "return '😀'.slice(0, 1) + '\\\\ud83d';");
    world.handler("circle", json!({}), "input.self = input; return input;");
    let api = world.dev("a");
    assert_eq!(api.failure("renew", json!({"own": true})), "Tool \"renew\" failed: unknown loan");
    assert_has(world.ok("logs"), "unknown loan (at tools/renew/handler.ts:5)");
    assert_has(api.failure("renew", json!({})), "(at _lib/deep.ts:7)");
    assert_eq!(api.result("halved", json!({}))["result"], "\u{fffd}\\ud83d");
    assert_has(api.failure("circle", json!({})), "circular");
}

#[test]
fn an_error_that_nothing_catches_is_reported_as_itself() {
    let world = World::scripted();
    let cases = [
        ("bare", "await Promise.reject();", "it gave no reason"),
        ("queued", "queueMicrotask(() => { throw new Error('from a microtask'); }); await 0;", "from a microtask"),
        ("circle", "input.self = input; throw input;", "[object Object]"),
    ];
    cases.iter().for_each(|(name, body, _)| world.handler(name, json!({}), body));
    let api = world.dev("a");
    for (name, _, said) in cases {
        assert_has(api.failure(name, json!({})), &format!("Tool \"{name}\" failed: {said}"));
    }
}

#[test]
fn fetch_tells_where_a_redirect_led_and_drops_a_bodys_headers_with_the_body() {
    let (world, upstream) = (World::scripted(), Upstream::start());
    let body = "const headers = { 'Content-Type': 'text/plain', 'Content-Language': 'en', 'X-Own': 'kept' };
        return (await fetch(input.url, { method: 'POST', headers, body: 'hi' })).url;";
    world.handler("post", json!({}), body);
    let api = world.dev("a");
    for (status, line, body, content_headers) in [(307, "POST /new", "hi", 3), (301, "GET /new", "", 0)] {
        upstream.state().answers.insert("POST /old".into(), (status, "/new".into()));
        let url = api.result("post", json!({"url": format!("{}/old", upstream.url)}))["result"].take();
        assert_eq!(url, format!("{}/new", upstream.url));
        let sent = upstream.state().received.pop().unwrap();
        let count = sent.headers.keys().filter(|name| name.as_str().starts_with("content-")).count();
        assert_eq!((&*sent.line, &*sent.body, count), (line, body, content_headers));
        assert_eq!(sent.headers["x-own"], "kept");
    }
}

#[test]
fn a_script_that_runs_away_harms_no_other() {
    let world = World::scripted();
    let cases = [
        ("spin", "while (true) {}", "timed out after 1000 ms"),
        ("churn", "while (true) { try { await 0; } catch {} }", "timed out"),
        ("chain", "const again = () => Promise.resolve().then(again, again); await again();", "timed out"),
        ("pattern", "/^(a+)+$/.test('a'.repeat(60) + 'b');", "timed out"),
        (
            "never",
            "ctx.signal.addEventListener('abort', () => ctx.log('last words')); await new Promise(() => {});",
            "timed out",
        ),
        ("recurse", "const down = (): number => down() + 1; down();", "stack"),
        (
            "late",
            "setTimeout(() => { throw new Error('from a timer'); }); await new Promise(() => {});",
            "from a timer",
        ),
    ];
    for (name, body, said) in cases {
        // One that is to fail in another way must not race a short timeout.
        let fields = if said.starts_with("timed out") { json!({"timeout": 1000}) } else { json!({}) };
        world.handler(name, fields, body);
    }
    world.handler("hoard", json!({}), "const all = []; while (true) all.push(new Uint8Array(1 << 20).fill(1));");
    world.handler("held", json!({}), "ctx.log('spinning'); await new Promise((go) => setTimeout(go)); while (true) {}");
    world.handler("fine", json!({}), "return { ok: true };");
    let (api, pid) = (world.dev("a"), world.daemon_pid());
    for (name, _, said) in cases.into_iter().chain([("hoard", "", "out of memory")]) {
        assert_has(api.failure(name, json!({})), said);
        assert_eq!(api.result("fine", json!({})), json!({"ok": true}));
    }
    assert_has(world.ok("logs"), "never: last words");

    world.model.script([Reply::call("held", json!({}))]);
    let mut chat = world.spawn("chat go");
    chat.wait_for("spinning");
    assert_eq!(api.result("fine", json!({})), json!({"ok": true}));
    world.ok(&format!("sessions cancel {}", world.latest_session()));
    assert_eq!((chat.finish(), world.daemon_pid()), (Some(1), pid));
}

#[test]
fn a_script_sees_only_its_own_variables_and_files() {
    let (mut world, upstream) = (World::scripted(), Upstream::start());
    world.set("DECLARED", "mine").set("OTHER", "not mine").write("outside.txt", "far");
    world.write("a/data/list.txt", "\u{feff}one\r\ntwo");
    std::os::unix::fs::symlink(world.path("outside.txt"), world.path("a/link")).unwrap();
    let body = "const { stdout, exitCode } = await ctx.exec('echo $DECLARED$OTHER$OPENAI_API_KEY; exit 3');
        return [ctx.env('DECLARED'), ctx.env('OPENAI_API_KEY'), process.env, stdout, exitCode, (await ctx.exec('sleep 9', { timeout: 50 })).exitCode];";
    world.handler("variables", json!({"env": ["DECLARED"]}), body);
    world.handler("read", json!({}), "return ctx.fs.readRepoFile(input.path);");
    world.handler(
        "write",
        json!({}),
        "await ctx.fs.writeRepoFile(input.path, 'new'); return ctx.fs.listRepoFiles('data');",
    );
    world.handler("get", json!({}), "const answer = await fetch(input.url, { method: 'POST', body: 'é' }); return [answer.status, await answer.json()];");
    let api = world.dev("a");
    assert_eq!(
        api.result("variables", json!({}))["result"],
        json!(["mine", null, {"DECLARED": "mine"}, "mine\n", 3, 124])
    );
    assert_eq!(api.result("read", json!({"path": "data/list.txt"}))["result"], "one\ntwo");
    assert_eq!(
        api.result("write", json!({"path": "data/more/b.txt"})),
        json!({"directories": ["more"], "files": ["list.txt"]})
    );
    for path in ["../outside.txt", "link", ".env", "data/../.env", "/etc/hostname", "new/../../outside.txt"] {
        ["read", "write"]
            .iter()
            .for_each(|tool| assert_has(api.failure(tool, json!({ "path": path })), "outside the agent directory"));
    }
    assert_eq!(api.result("get", json!({"url": upstream.url}))["result"], json!([200, {}]));
    assert_eq!(upstream.state().received[0].body, "é");
}

#[test]
fn uses_bounds_a_tool_and_in_a_chat_so_does_its_agents_grant() {
    let world = World::scripted();
    world.loans();
    world.agent("default", json!({"tools": ["lend"], "stores": {"loans": "read"}}));
    let body = "const absent = await ctx.callTool('store__loans__get', { key: input.id });
        ctx.callTool('store__loans__set', { value: input });
        await ctx.callTool(input.next ?? 'store__loans__set', { value: input });
        return absent;";
    world.handler("lend", json!({"uses": {"tools": ["store__loans__get", "store__loans__set"]}}), body);
    world.handler("again", json!({"uses": {"tools": ["again"]}}), "return ctx.callTool('again', {});");
    world.handler("plain", json!({"execution": null}), "");
    world.handler("closed", json!({"triggers": []}), "");
    let api = world.dev("a");
    assert_has(text(&world.model_calls("lend", json!({"id": "L1"}))), "this agent is not granted `store__loans__set`");
    assert_has(text(&api.result("lend", json!({"id": "L1"}))["error"]), "not found");
    assert_has(api.failure("lend", json!({"id": "L2", "next": "store__loans__remove"})), "is not in `uses.tools`");
    assert_eq!(api.get("/api/stores/loans")["total"], 2, "a write outlives a throw");
    assert_has(api.failure("again", json!({})), "calls may nest 8 deep");
    for (tool, status) in [("plain", 400), ("closed", 404), ("nope", 404)] {
        assert_eq!(api.send(&format!("POST /api/tools/{tool}/run"), json!({})).0, status);
    }
    assert_eq!(world.json("sessions list").as_array().unwrap().len(), 1, "invocations that are over are not listed");
}

#[test]
fn an_edit_of_an_import_reloads_and_a_bad_one_leaves_the_last_version_across_a_restart() {
    let world = World::scripted();
    world.write("a/_lib/word.ts", "export const word = 'one';");
    world.tool("say", json!({}), "import { word } from '../../_lib/word.js';\nexport default () => ({ word });");
    let api = world.dev("a");
    world.edit("a/_lib/word.ts", "export const word = 'two';");
    assert_eq!(api.result("say", json!({}))["word"], "two");
    std::fs::remove_file(world.path("a/_lib/word.ts")).unwrap();
    wait_for_text("tools/say/handler.ts:1: cannot find `../../_lib/word.js`", || world.ok("logs"));
    world.ok("daemon restart");
    assert_eq!(api.result("say", json!({}))["word"], "two");
    world.edit("a/_lib/word.ts", "export const word = 'three';");
    assert_eq!(api.result("say", json!({}))["word"], "three");
}

#[test]
fn check_names_the_file_the_line_and_the_fix() {
    let tool = ("tools/t/tool.json", r#"{"description": "x"}"#);
    let hook = ("hooks/h/hook.json", r#"{"points": ["preToolUse"]}"#);
    let spec = ("connections/c/spec.json", r#"{"baseUrl": "https://api.test"}"#);
    let handler = ("tools/t/handler.ts", "export default () => 1;");
    let deep = format!("\nexport default {}", "(".repeat(50_000));
    for (beside, (file, source), line, said) in [
        (tool, (handler.0, "type A = 1;\nconst = 2;"), 2, "Unexpected token"),
        (
            tool,
            (handler.0, "\nimport { z } from 'zod';\nexport default z;"),
            2,
            "cannot find the package `zod`; run `npm install`",
        ),
        (tool, (handler.0, "import fs from 'fs';\nexport default fs;"), 1, "part of Node"),
        (tool, (handler.0, "type A = 1;\n\nnope();"), 3, "nope is not defined"),
        (tool, (handler.0, "\nexport const run = 1;"), 2, "default export must be a function"),
        (tool, (handler.0, &deep), 2, "nest more than"),
        (hook, tool, 1, "no handler.ts"),
        (
            handler,
            (tool.0, "{\"description\": \"x\",\n\"triggers\": [{\"kind\": \"regex\", \"pattern\": \"(\"}]}"),
            2,
            "bad regular expression",
        ),
        (handler, (tool.0, "{\"description\": \"x\",\n\"timeout\": -1}"), 2, "milliseconds"),
        (hook, ("hooks/h/index.mjs", "export default {};"), 1, "export function createHook"),
        (("hooks/h/index.mjs", ""), (hook.0, "{\n\"points\": [\"onStart\"]}"), 2, "expected one of `preInput`"),
        (spec, ("agents/x/agent.ts", "export default { stores: { a: 'write' } };"), 1, "expected `read` or `rw`"),
        (spec, ("connections/c/policy.json", "{\"endpoints\": {\n\"/orders\": {}}}"), 2, "such as `POST /orders/{id}`"),
        (
            spec,
            (spec.0, "{\"baseUrl\": \"https://api.test\",\n\"auth\": {\"type\": \"bearer\"}}"),
            2,
            "needs a `token`",
        ),
        (spec, ("automations/a.json", "{\n\"schedule\": \"daily\"}"), 2, "not a schedule such as"),
        (spec, ("automations/a.md", "# Automation: A\nSchedule: 0 9 * * *"), 1, "no `## Check`"),
    ] {
        let world = World::scripted();
        [beside, (file, source)].iter().for_each(|(path, text)| world.write(&format!("a/{path}"), text));
        let complaint = world.fails("check a");
        let own = complaint.lines().find(|said| said.starts_with(&format!("error: {file}:{line}: ")));
        assert!(own.is_some_and(|own| own.contains(said)), "{file}:{line}: {said}\n{complaint}");
    }
}

#[test]
fn a_thrown_null_is_not_taken_for_a_lack_of_memory() {
    let world = World::scripted();
    world.handler("mute", json!({}), "throw null;");
    world.handler("chain", json!({}), "let all: unknown; while (true) all = { all };");
    let api = world.dev("a");
    assert_has(api.failure("chain", json!({})), "out of memory");
    assert_has(api.failure("mute", json!({})), "it gave no reason");
}
