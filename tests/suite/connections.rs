//! An agent directory's REST, OpenAPI, MCP and Gmail connections.

use crate::support::*;

const TOKEN: &str = "crm-token-0123456789";

fn crm(mut spec: Value, policy: Value) -> (World, Upstream) {
    let (world, upstream) = (World::scripted(), Upstream::start());
    world.variable(&format!("CRM_KEY={TOKEN}\nCRM_URL={}/v1/", upstream.url));
    spec["baseUrl"] = "env:CRM_URL".into();
    spec["auth"] = spec.get("auth").cloned().unwrap_or(json!({"type": "bearer", "token": "env:CRM_KEY"}));
    world.put("connections/crm/spec.json", spec);
    world.put("connections/crm/policy.json", policy);
    (world, upstream)
}

fn request(line: &str, intent: &str, mut more: Value) -> Value {
    let (method, endpoint) = line.split_once(' ').unwrap();
    (more["connection"], more["method"], more["endpoint"], more["intent"]) =
        ("crm".into(), method.into(), endpoint.into(), intent.into());
    more
}

#[test]
fn each_kind_of_auth_goes_in_its_header_and_never_to_the_model() {
    for (auth, header, prefix) in [
        (json!({"type": "bearer"}), "authorization", "Bearer "),
        (json!({"type": "bearer", "header": "X-Auth", "prefix": "Token"}), "x-auth", "Token "),
        (json!({"type": "api-key"}), "x-api-key", ""),
        (json!({"type": "basic"}), "authorization", "Basic "),
        (json!({"type": "header", "header": "X-Crm"}), "x-crm", ""),
    ] {
        let mut spec = json!({"auth": auth, "headers": {"X-Version": "2"}});
        spec["auth"]["token"] = "env:CRM_KEY".into();
        let (world, upstream) = crm(spec, json!({}));
        upstream.state().answers.insert("GET /v1/me".into(), (404, json!({"seen": TOKEN, TOKEN: 1}).to_string()));
        world.dev("a");
        let result = world.model_calls(
            "request",
            request("GET me?a=1", "read", json!({"params": {"b": ["x y", 2]}, "headers": {"X-Version": "1"}})),
        );
        assert_eq!(result, json!({"status": 404, "data": {"seen": "[secret]", "[secret]": 1}}));
        let sent = upstream.state().received.pop().unwrap();
        assert_eq!(sent.line, "GET /v1/me?a=1&b=x%20y&b=2");
        assert_eq!([&sent.headers[header], &sent.headers["x-version"]], [&format!("{prefix}{TOKEN}"), "2"]);
    }
}

#[test]
fn an_answer_is_read_in_the_character_set_that_it_declares() {
    let (world, upstream) = crm(json!({}), json!({}));
    upstream.state().documents.insert("GET /v1/menu".into(), ("text/plain; Charset=latin1; x=y", b"caf\xe9"));
    world.dev("a");
    assert_eq!(world.model_calls("request", request("GET menu", "read", json!({})))["data"], "café");
}

#[test]
fn a_model_cannot_steer_a_request_or_its_credential_elsewhere() {
    let ((world, upstream), elsewhere) = (crm(json!({}), json!({})), Upstream::start());
    world.dev("a");
    let away = elsewhere.url.trim_start_matches("http:");
    for endpoint in [
        &elsewhere.url,
        away,
        "../admin",
        "a/%2e%2e/%2E%2E/admin",
        "..\\admin",
        "a/..;/..;/admin",
        &format!("{}/v1x", upstream.url),
    ] {
        assert_has(
            text(&world.model_calls("request", request(&format!("GET {endpoint}"), "read", json!({})))["error"]),
            "not a path below",
        );
    }
    for more in [
        json!({"headers": {"Host": "x"}}),
        json!({"headers": {"X-HTTP-Method-Override": "DELETE"}}),
        json!({"params": {"_method": "DELETE"}}),
    ] {
        assert!(world.model_calls("request", request("GET /a", "read", more))["error"].is_string());
    }
    assert_eq!(upstream.state().received.len(), 0);
    upstream.state().answers.insert("GET /v1/moved".into(), (307, elsewhere.url.clone()));
    assert_eq!(
        world.model_calls("request", request(&format!("GET {}/v1/moved", upstream.url), "read", json!({})))["status"],
        307
    );
    assert_eq!(elsewhere.state().received.len(), 0);
    for (to, status) in [("/admin", 307), ("/v1/here", 200)] {
        upstream.state().answers.insert("GET /v1/moved".into(), (307, to.into()));
        upstream.state().answers.insert(format!("GET {to}"), (200, "{}".into()));
        assert_eq!(world.model_calls("request", request("GET /moved", "read", json!({})))["status"], status, "{to}");
    }
}

#[test]
fn the_policy_allows_confirms_refuses_and_strips() {
    let endpoints = json!({
        "POST /search:run": {"intent": "read", "returns": ["person"]},
        "DELETE /people/{id}": {"confirm": "never", "reason": "Ask a manager."},
        "POST /refunds": {"thresholds": [{"field": "sum.amount", "above": 100, "escalate": "review"}]},
        "POST /mail": {"confirm": true},
    });
    let restrict =
        |entity, field, policy| json!({"entity": entity, "field": field, "policy": policy, "sensitivity": "pii"});
    let fields = [
        restrict("person", "ssn", "never_retrieve"),
        restrict("person", "phone", "retrieve_but_redact"),
        restrict("order", "name", "role_gated"),
    ];
    let (world, upstream) = crm(json!({}), json!({"endpoints": endpoints, "fieldRestrictions": fields}));
    upstream
        .state()
        .answers
        .insert("POST /v1/search:run".into(), (200, json!([{"name": "Sam", "ssn": 1, "phone": 2}]).to_string()));
    world.handler("script", json!({}), "return ctx.request('crm', input.path, input);");
    world.handler("reader", json!({"confirm": false}), "return ctx.request('crm', '/refunds', { method: 'POST' });");
    let api = world.dev("a");
    let answer =
        |line, intent, data: Value| world.model_calls("request", request(line, intent, json!({ "data": data })));
    assert_eq!(answer("POST /search:run", "read", json!({}))["data"], json!([{"name": "Sam", "phone": "[redacted]"}]));
    assert_eq!(
        api.result("script", json!({"path": "/search:run", "method": "POST"}))["result"],
        json!([{"name": "Sam", "phone": 2}])
    );
    assert_eq!(answer("POST /refunds", "write", json!({"sum": {"amount": 100}}))["status"], 200);
    for (line, intent, data, said) in [
        ("POST /refunds", "read", json!({}), "must be `write`"),
        ("POST /refunds", "confirmed_write", json!({"sum": {"amount": "101"}}), "`sum.amount` is above 100"),
        ("delete /People//7/", "confirmed_write", json!({}), "Ask a manager."),
        ("DELETE /people/a%2Fb", "confirmed_write", json!({}), "forbids"),
    ] {
        assert_has(text(&answer(line, intent, data)["error"]), said);
    }
    assert_has(api.failure("script", json!({"path": "/people/7", "method": "DELETE"})), "forbids");
    assert_has(api.failure("reader", json!({})), "may only read");
    ["POST /mail", "PUT /unlisted"]
        .iter()
        .for_each(|line| assert_eq!(answer(line, "write", json!({}))["preview"], true));
    world
        .model
        .script([Reply::call("request", request("POST /mail", "confirmed_write", json!({"data": {"to": "sam"}})))]);
    world.asks("chat go");
    assert_eq!(upstream.state().received.len(), 3);
    world.ok("chat --continue yes");
    assert_eq!(upstream.state().received[3].body, r#"{"to":"sam"}"#);
    upstream.state().answers.insert("GET /v1/gone".into(), (410, "long gone".into()));
    assert_has(api.failure("script", json!({"path": "/gone"})), "GET /gone answered 410: long gone");
}

#[test]
fn discovered_operations_are_tools_from_the_next_round_with_the_context_injected() {
    let injection =
        json!({"tenant": {"in": "path", "field": "org", "required": true}, "user": {"in": "query", "field": "as"}});
    let (world, upstream) = crm(
        json!({"openapi": {"source": "env:CRM_DOCS", "exposure": "discovery"}, "contextInjection": injection}),
        json!({}),
    );
    world.variable(&format!("CRM_DOCS={}/openapi.json", upstream.url));
    let parameters = json!([{"$ref": "#/components/parameters/Org"}, {"name": "id", "in": "path", "required": true}, {"name": "as", "in": "query"}]);
    let paths = json!({"/{org}/deals/{id}": {"parameters": parameters, "get": {"operationId": "getDeal"}, "delete": {"operationId": "dropIt", "summary": "Erases."}}});
    let document = json!({"openapi": "3.0.0", "servers": [{"url": "https://ignored.test"}], "paths": paths, "components": {"parameters": {"Org": {"name": "org", "in": "path"}}}});
    upstream.state().answers.insert("GET /openapi.json".into(), (200, document.to_string()));
    let api = world.dev("a");
    let call = Reply::call("crm__getDeal", json!({"path": {"org": "theirs", "id": "7"}, "query": {"as": "boss"}}));
    world.model.script([Reply::call("crm__discover", json!({"query": "getDeal"})), call.clone()]);
    api.ok("POST /chat/sync", json!({"message": "go", "context": {"tenant": "ours", "user": "sam"}}));
    let offered = world
        .model
        .seen()
        .into_iter()
        .map(|seen| seen.tools.into_iter().filter(|name| name.starts_with("crm__")).collect::<Vec<_>>());
    assert_eq!(offered.take(2).collect::<Vec<_>>(), [vec!["crm__discover"], vec!["crm__discover", "crm__getDeal"]]);
    let sent = upstream.state().received.clone();
    assert_eq!(
        (sent[0].headers.contains_key("authorization"), sent[1].line.as_str()),
        (true, "GET /v1/ours/deals/7?as=sam")
    );
    assert_eq!(
        column(&world.model_calls("crm__discover", json!({"query": "erase something"}))["tools"], "name"),
        ["crm__dropIt"]
    );
    world.model.script([call]);
    world.ok("chat go");
    assert_eq!(
        (text(&world.last_result()), upstream.state().received.len()),
        ("`crm` needs `tenant` in the request's context", 2)
    );
}

#[test]
fn an_mcp_server_keeps_its_process_across_reloads_and_a_dead_one_spoils_nothing() {
    let (world, upstream) = (World::scripted(), Upstream::start());
    world.write("a/server.sh", upstream.script());
    world.put(
        "connections/mail/spec.json",
        json!({"protocol": "mcp", "transport": "stdio", "command": "bash", "args": ["server.sh"]}),
    );
    world.put("connections/unset/spec.json", json!({"baseUrl": "env:NOT_SET"}));
    world.manifest(json!({"mcp": {"servers": {"dead": {"transport": "stdio", "command": "false"}}}}));
    world.dev("a");
    assert_eq!(world.model_calls("mail__echo", json!({"a": 1})), json!({"output": r#"{"a":1}"#}));
    world.edit("a/knowledge/new.md", "New.");
    assert_eq!(world.model_calls("mail__fail", json!({})), json!({"error": "It is out of paper."}));
    assert_has(world.ok("logs"), "going on without the tools of dead");
    let unset = json!({"connection": "unset", "method": "GET", "endpoint": "/", "intent": "read"});
    assert_has(text(&world.model_calls("request", unset)), "needs NOT_SET");
    assert_eq!(upstream.state().starts, 1);
    world.ok("stop a");
    wait_until("the server to end", || upstream.state().running == 0);
}

#[test]
fn a_script_sends_what_the_policy_does_not_list_and_text_as_text() {
    let (world, upstream) = (World::scripted(), Upstream::start());
    world.put("connections/crm/spec.json", json!({"baseUrl": upstream.url, "headers": {"Accept-Encoding": "gzip"}}));
    let rule = json!({"thresholds": [{"field": "amount", "above": 5, "escalate": "never"}]});
    world.put("connections/crm/policy.json", json!({"endpoints": {"POST /refunds": rule, "POST /credits/{id}": rule, "POST /close/{id}": {"confirm": true}}}));
    world.handler("script", json!({}), "return ctx.request('crm', input.path, input);");
    let api = world.dev("a");
    for (line, answer) in [("POST /forms", (200, "{}")), ("GET /old", (301, "/new")), ("GET /new", (200, "[1]"))] {
        upstream.state().answers.insert(line.into(), (answer.0, answer.1.into()));
    }
    let headers = json!({"Content-Type": "application/x-www-form-urlencoded"});
    let form = |path: &str| json!({"path": path, "method": "POST", "headers": headers, "data": "amount=9&b=2"});
    api.result("script", form("/forms"));
    let sent = upstream.state().received.remove(0);
    assert_eq!((&*sent.body, sent.headers["accept-encoding"].to_str().unwrap()), ("amount=9&b=2", "identity"));
    assert_has(api.failure("script", form("/refunds")), "its body must be JSON");
    assert_eq!(api.result("script", json!({"path": "/old"})), json!({"result": [1]}));

    // Neither an escaped slash nor a redirect gets a script past a rule.
    assert_has(api.failure("script", form("/credits/a%2Fb")), "its body must be JSON");
    assert_eq!(api.invoke("script", form("/close/a%2Fb"))["outcome"]["kind"], "review-pending");
    upstream.state().answers.insert("POST /forms".into(), (307, "/close/a".into()));
    assert_has(api.failure("script", form("/forms")), "answered 307");
    assert!(upstream.state().received.iter().all(|sent| !sent.line.contains("/close")));
}

#[test]
fn gmail_works_offline_and_with_a_token() {
    let (world, upstream) = (World::scripted(), Upstream::start());
    let spec = json!({"protocol": "gmail", "driverPackage": "x", "baseUrl": upstream.url, "accessToken": "env:GMAIL", "devSinkDir": ".sink"});
    world.put("amodal/connections/gmail/spec.json", spec);
    world.put("connections/other/spec.json", json!({"protocol": "fax"}));
    world.agent("default", json!({"tools": ["mail"]}));
    let body = "return [await ctx.callTool('read_messages', { query: 'is:unread' }), await ctx.callTool('send_message', { to: ['a@b.test'], subject: input.subject, body: 'Hi' })];";
    world.handler("mail", json!({"uses": {"tools": ["read_messages", "send_message"]}}), body);
    let api = world.dev("a");
    assert_eq!(world.model_calls("mail", json!({"subject": "Due"}))["result"][0]["code"], "no_access_token");
    assert_has(
        String::from_utf8_lossy(world.files("a/.sink").values().next().unwrap()),
        "To: a@b.test\r\nSubject: Due\r\n",
    );
    assert_has(api.failure("mail", json!({"subject": "a\r\nBcc: c@d.test"})), "line break");

    let payload = json!({"headers": [{"name": "From", "value": "kim"}], "parts": [{"mimeType": "text/plain", "body": {"data": "SGk="}}]});
    for (line, body) in [
        ("GET ", json!({"messages": [{"id": "m1"}]})),
        ("GET /m1", json!({ "payload": payload })),
        ("POST /send", json!({"id": "m2"})),
    ] {
        upstream.state().answers.insert(line.replace(' ', " /users/me/messages"), (200, body.to_string()));
    }
    world.ok("env set GMAIL=a-gmail-token");
    let both = api.result("mail", json!({"subject": "Due"}))["result"].take();
    assert_eq!(
        [&both[0]["messages"][0]["from"], &both[0]["messages"][0]["text_body"], &both[1]["message_id"]],
        ["kim", "Hi", "m2"]
    );
    let policy = json!({"endpoints": {"POST /users/me/messages/send": {"confirm": true}}});
    world.edit("a/amodal/connections/gmail/policy.json", policy.to_string());
    assert_eq!(api.invoke("mail", json!({"subject": "Due"}))["outcome"]["kind"], "review-pending");
}
