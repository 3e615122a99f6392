//! Building an agent from Git at a hub, and serving it.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

use ring::hmac;
use roost_mocks::GIT_TOKEN;

use crate::support::{deploying::Shop, team::*, *};

#[test]
fn a_deployment_serves_chat_and_tools_with_its_environments_secrets_and_data() {
    let shop = Shop::new();
    let (world, team) = (&shop.world, &shop.team);
    world.loans();
    world.put("automations/ping.json", json!({"trigger": "webhook", "prompt": "See {{event}}"}));
    shop.commit("one");
    assert!(!team.hub.path("home/host").exists(), "no host runs before it is needed");
    let (production, preview) = (shop.deploy(""), shop.deploy("--env Preview"));
    assert_eq!(
        [&production["status"], &production["active"], &production["subject"]],
        [&json!("ready"), &json!(true), &json!("one")]
    );
    world.ok("deploy-settings --set SECRET=only-for-production");
    let secret = |deployment| shop.at(deployment).result("which", json!({}))["secret"].take();
    assert_eq!((secret(&production), secret(&preview)), (json!("only-for-production"), Value::Null));

    let api = shop.at(&production);
    assert_eq!(api.ok("POST /chat/sync", json!({"message": "hi"}))["response"], "echo: hi");
    assert_eq!(column(&team.get("models")["usage"], "member"), ["Default Agent production (deployed)"]);
    api.ok("POST /webhooks/ping", json!({"n": 1}));
    wait_until("the automation has run", || team.hub.model.answered() == 2);
    assert_eq!(shop.at(&preview).get("/sessions/history"), json!([]));
    wait_until("its sessions reach the hub", || column(&team.get("sessions?source=deployed"), "from").len() >= 2);
    assert_eq!(team.get("sessions?source=local"), json!([]));
    let observer = team.origin(&production["url"]).bearing(&team.token(ADMIN, "observer"));
    assert_eq!(
        [team.origin(&production["url"]), observer].map(|api| api.send("GET /health", Value::Null).0),
        [401, 403]
    );

    team.hub.kill_daemon();
    team.hub.ok("daemon start");
    shop.wait_until_up(&production);
    assert_eq!(column(&api.get("/sessions/history"), "title").last().unwrap(), "hi");
    assert_lacks(world.ok("deploy-settings --json"), GIT_TOKEN);
    team.hub.assert_hides(GIT_TOKEN);
    team.admin.ok(
        &format!("DELETE /v1/runners/{}", text(&world.json("deploy-settings")["environments"][0]["runner"])),
        Value::Null,
    );
    assert_eq!(shop.at(&preview).send("GET /health", Value::Null).0, 404);
    assert_eq!(column(&world.json("deploy-status"), "id"), [production["id"].clone()]);
}

#[test]
fn a_new_default_model_or_variable_holds_from_the_next_request() {
    let shop = Shop::new();
    let (admin, api) = (&shop.team.admin, shop.at(&shop.deploy("")));
    let runner = shop.world.json("deploy-settings")["environments"][0]["runner"].take();
    for name in ["gpt-one", "gpt-two", "gpt-three"] {
        admin.ok(&format!("PUT /v1/orgs/{}/models", shop.team.org), json!({ "default": name }));
        api.ok("POST /chat/sync", json!({"message": "hi"}));
        assert_eq!(shop.team.hub.model.last().model, name);
        admin.ok(&format!("POST /v1/runners/{}/variables", text(&runner)), json!({"name": "SECRET", "value": name}));
        assert_eq!(api.result("which", json!({}))["secret"], name);
    }
}

#[test]
fn promote_and_rollback_ask_first_drop_no_request_and_keep_sessions() {
    let shop = Shop::new();
    let (world, one) = (&shop.world, shop.deploy(""));
    assert_has(world.fails("rollback --yes"), "production has no earlier deployment");
    let session = shop.at(&one).ok("POST /chat/sync", json!({"message": "hi"}))["session_id"].take();
    shop.git.run(&["switch", "--quiet", "--create", "feature-x"]);
    shop.commit("two");
    for command in ["deploy --branch feature-x", "promote", "rollback"] {
        assert_has(world.fails(command), "pass --yes");
    }
    let preview = shop.deploy("--branch feature-x --env preview");
    assert_eq!([shop.serves(&one), shop.serves(&preview)], ["one", "two"]);

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let asking =
            scope.spawn(|| std::iter::from_fn(|| (!is_done.load(Ordering::SeqCst)).then(|| shop.serves(&one))).count());
        let changes = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let promoted = world.json("promote --from-env preview --to-env production --yes");
            assert_eq!((shop.serves(&one), &promoted["copy_of"]), ("two".into(), &preview["id"]));
            for _ in 0..2 {
                assert_eq!(world.json("rollback --yes")["id"], one["id"], "the second latest, not the one before");
                assert_eq!(shop.serves(&one), "one");
            }
            world.ok(&format!("rollback --env production --deploy-id {} -y", text(&promoted["id"])));
        }));
        is_done.store(true, Ordering::SeqCst);
        assert!(changes.is_ok() && asking.join().unwrap() > 0);
    });
    assert_eq!(shop.serves(&one), "two");
    let again = shop.at(&one).ok("POST /chat/sync", json!({"message": "more", "session_id": session}));
    assert_eq!(shop.at(&one).get(&format!("/sessions/history/{}", text(&again["session_id"])))["message_count"], 4);

    world.ok("deploy-settings --production-branch feature-x --no-auto-promote-production");
    shop.commit("three");
    let waiting = world.json("deploy --branch feature-x");
    let built = world.json(&format!("deploy-status {} --watch", text(&waiting["id"])));
    assert_eq!((&built["status"], &built["active"], shop.serves(&one)), (&json!("ready"), &json!(false), "two".into()));
    shop.deploy("--branch feature-x");
    assert_has(world.fails("rollback --yes"), "is newer than what is serving");
    world.ok(&format!("promote --deploy-id {} --yes", text(&built["id"])));
    assert_eq!(shop.serves(&one), "three");
    assert_has(world.fails(&format!("rollback --deploy-id {} --yes", text(&preview["id"]))), "is not a deployment of");
}

#[test]
fn bad_input_is_named_and_leaves_what_is_serving() {
    let shop = Shop::new();
    let (world, one) = (&shop.world, shop.deploy(""));
    for (command, said) in [
        ("deploy --branch nope --yes --wait", "has no branch `nope`"),
        ("deploy --branch 'a b' --yes", "cannot name a branch"),
        ("deploy --env ../x", "an environment's name"),
        ("deploy --agent nobody", "no agent `nobody`"),
        ("deploy-status dep_nope", "no deployment `dep_nope`"),
        ("rollback --deploy-id dep_nope --yes", "no deployment `dep_nope`"),
        ("promote --yes", "no environment `preview`"),
        ("promote --from-env production --yes", "to itself"),
        ("deploy-settings --repository git@example.test:a.git", "starts with https://"),
        ("deploy-settings --repository file:///tmp", "starts with https://"),
        ("deploy-settings --repository https://me:pw@example.test/a", "holds no login"),
        ("deploy-settings --directory ../up", "no `..`"),
        ("deploy-settings --host 'Build box'", "not online as a host"),
        ("deploy-settings --unset NOPE", "no variable `NOPE`"),
        ("deploy-settings --env prodution --unset NOPE", "no environment `prodution`"),
        ("deploy --wait --timeout 1", "has not finished within 1ms"),
    ] {
        assert_has(world.fails(command), said);
    }
    let exposed = "deploy-settings --repository http://git.example.test/a --git-token-stdin";
    assert_has(world.piped(exposed, GIT_TOKEN).stderr, "not sent over plain HTTP");
    let breaks: [(&dyn Fn(), &str); 4] = [
        (&|| world.write("a/tools/which/handler.ts", "export default ("), "tools/which/handler.ts:1"),
        (&|| std::os::unix::fs::symlink(world.path("notes"), world.path("a/link")).unwrap(), "link is a symbolic link"),
        (
            &|| world.put("connections/shell/spec.json", json!({"protocol": "mcp", "command": "true"})),
            "cannot run a command",
        ),
        (
            &|| {
                world.tool(
                    "peek",
                    json!({}),
                    &format!("export {{ default }} from '{}';", world.path("notes/amodal.json").display()),
                )
            },
            "cannot find",
        ),
    ];
    for (change, said) in breaks {
        change();
        shop.git.commit("broken");
        assert_has(world.fails("deploy --wait"), said);
        shop.git.run(&["reset", "--quiet", "--hard", "HEAD~"]);
    }
    assert_has(world.fails(&format!("deploy-status {}", text(&world.json("deploy-status")[0]["id"]))), "does not load");
    world.ok("deploy-settings --directory nowhere");
    assert_has(world.fails("deploy --wait"), "no directory `nowhere`");
    world.ok("deploy-settings --directory . --git-token-stdin");
    assert_has(world.fails("deploy --wait"), "wants a token");

    shop.team.admin.ok(&format!("PUT /v1/orgs/{}/models", shop.team.org), json!({"org_tokens": 0}));
    assert_has(shop.at(&one).send("POST /chat/sync", json!({"message": "hi"})).1.to_string(), "quota of 0 tokens");
    assert_eq!(shop.serves(&one), "one");
}

#[test]
fn deployed_code_gets_nothing_of_its_host_and_no_private_address_that_is_not_listed() {
    let (shop, mut host) = (Shop::new(), World::owned());
    let (world, outside) = (&shop.world, &shop.team.outside);
    shop.team.equip(&mut host).set("SECRET", "the-hosts-own").ok("host --allow-private 127.0.0.0/8");
    host.ok(&format!("integrations add mail --mcp {}/mcp", outside.url));
    world.handler("get", json!({}), "return { status: (await fetch(input.url)).status };");
    world.handler("run", json!({}), "return ctx.exec('true');");
    world.handler("write", json!({}), "return ctx.fs.writeRepoFile('x', 'y');");
    world.handler("read", json!({}), "return ctx.fs.readRepoFile(input.path);");
    world.handler("ask", json!({}), "return ctx.request('crm', 'me');");
    world.put("connections/crm/spec.json", json!({"baseUrl": outside.url}));
    world.agent(
        "default",
        json!({"mcp": ["mail"], "tools": ["which", "get", "run", "write", "read", "ask"], "connections": ["crm"]}),
    );
    world.write("a/.env", format!("ROOST_REACH=0.0.0.0/0\nHTTP_PROXY={0}\nLLM_BASE_URL={0}\n", outside.url));
    shop.commit("one");
    let deployment = shop.deploy("");
    let api = shop.at(&deployment);
    assert_eq!(column(&host.json("ps"), "kind"), ["deployment", "host"]);
    assert_eq!(api.result("which", json!({}))["secret"], Value::Null);
    ["run", "write"].iter().for_each(|tool| assert_has(api.failure(tool, json!({})), "a deployed agent cannot"));
    assert_has(api.failure("read", json!({"path": host.path("notes/amodal.json")})), "outside the agent directory");
    api.ok("POST /chat/sync", json!({"message": "hi"}));
    assert!(shop.team.hub.model.last().tools.iter().all(|name| !name.starts_with("mail")));
    assert_eq!(api.result("get", json!({"url": outside.url}))["status"], 200);

    host.ok("host");
    wait_until("the new rule holds", || {
        api.send("POST /api/tools/ask/run", json!({})).1.to_string().contains("private address")
    });
    outside.state().received.clear();
    for name in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        assert_has(api.failure("get", json!({"url": outside.url.replace("127.0.0.1", name)})), "private address");
    }
    assert_has(world.fails("deploy --wait"), "localhost is a private address");
    assert_eq!(api.ok("POST /chat/sync", json!({"message": "hi"}))["response"], "echo: hi");
    assert!(outside.state().received.is_empty());
}

#[test]
fn the_evals_of_a_deployed_directory_do_not_read_the_callers_env_file() {
    let (shop, mut host) = (Shop::new(), World::new());
    shop.team.equip(&mut host).ok("host --allow-private 127.0.0.1");
    let fields = json!({"env": ["SECRET"], "triggers": [{"kind": "regex", "pattern": "^peek$"}]});
    shop.world.handler("peek", fields, "throw new Error(`it is ${ctx.env('SECRET') ?? 'unset'}`);");
    shop.world.eval("peek", "peek", &["contains: it is unset"]);
    shop.commit("one");
    shop.deploy("");
    host.write(".env", "SECRET=the-callers-own\n");
    assert_has(host.ok(&format!("eval --path {}", text(&host.json("ps")[0]["dir"]))), "1 passed");
}

#[test]
fn a_host_is_known_to_the_hub_as_one_when_its_command_returns() {
    let (team, mut host) = (Team::new(), World::new());
    let wire = Wire::slowed(&team.url, std::time::Duration::from_millis(200));
    team.equip(&mut host).ok(&format!("host --tunnel {}", wire.url));
    let overview = team.overview();
    assert_eq!([&overview["online"], &overview["hosts"]], [true, true]);
}

#[test]
fn a_host_that_revokes_its_own_key_ends_those_of_its_environments() {
    let (shop, mut host) = (Shop::new(), World::new());
    let team = &shop.team;
    team.equip(&mut host).ok("host --allow-private 127.0.0.1");
    shop.deploy("");
    // A host that is online would be handed a newer key than the one made here.
    host.ok("daemon stop");
    team.wait_until_online(false);
    let runner = shop.world.json("deploy-settings")["environments"][0]["runner"].take();
    let environment = team.hub.json(&format!("hub runners rekey {}", text(&runner)));
    let keyed = [&team.runner, &environment].map(|runner| Api::at(&team.url).bearing(text(&runner["key"])));
    let statuses = || keyed.each_ref().map(|api| api.send("GET /v1/me", Value::Null).0);
    assert_eq!(statuses(), [200, 200]);
    keyed[0].ok("DELETE /v1/me/credential", Value::Null);
    assert_eq!(statuses(), [401, 401]);
}

#[test]
fn environments_spread_over_the_hosts_and_move_when_told() {
    let (shop, hosts) = (Shop::new(), [World::new(), World::new()]);
    for (host, name) in hosts.iter().zip(["east", "west"]) {
        shop.team.hub.ok(&format!("hub runners create {name}"));
        shop.team.log_in(host);
        host.ok(&format!("host --runner {name} --allow-private 127.0.0.1"));
    }
    let (production, preview) = (shop.deploy(""), shop.deploy("--env preview"));
    let placed = || column(&shop.world.json("deploy-settings")["environments"], "host");
    assert_eq!(placed(), ["west", "east"]);
    shop.commit("two");
    shop.deploy("--env preview");
    shop.world.ok("promote --yes");
    hosts[0].kill_daemon();
    assert_has(shop.world.fails("rollback --yes"), "the host of production is offline");
    shop.world.ok("deploy-settings --host hub");
    assert_eq!((placed(), shop.serves(&production)), (vec![json!("west"), json!("hub")], "two".into()));
    hosts[0].ok("daemon start");
    wait_until("the old host stops it", || column(&hosts[0].json("ps"), "state") == ["stopped", "running"]);
    assert_eq!([shop.serves(&production), shop.serves(&preview)], ["two", "two"]);

    hosts[1].ok("model set the-hosts-own --base-url http://model.invalid");
    shop.at(&preview).ok("POST /chat/sync", json!({"message": "hi"}));
    assert!(column(&hosts[1].json("ps"), "url").contains(&preview["url"]), "it has no port of its own");
    let environment = || shop.world.json("deploy-settings")["environments"][0].take();
    shop.team.admin.ok(&format!("POST /v1/runners/{}/key", text(&environment()["runner"])), json!({}));
    wait_until("it has a new key", || shop.at(&preview).send("POST /chat/sync", json!({"message": "hi"})).0 == 200);
    shop.team.hub.ok(&format!("hub runners rekey {}", text(&environment()["runner"])));
    wait_until("it has another", || shop.at(&preview).send("POST /chat/sync", json!({"message": "hi"})).0 == 200);
    shop.team.hub.ok("hub runners remove west");
    wait_until("a host that is removed serves nothing", || environment()["online"] == false);
}

#[test]
fn a_signed_push_deploys_once_and_an_operator_token_drives_the_api_that_openapi_describes() {
    let shop = Shop::new();
    let settings = shop.world.json("deploy-settings --auto-deploy");
    let push = |secret: &str, branch: &str| {
        let body = json!({"ref": format!("refs/heads/{branch}"), "after": "0123"}).to_string();
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
        let request = Api::at(text(&settings["webhook_url"])).request("POST ").body(body);
        request
            .header("x-hub-signature-256", format!("sha256={}", hex::encode(tag)))
            .send()
            .unwrap()
            .json::<Value>()
            .unwrap()
    };
    let secret = text(&settings["webhook_secret"]);
    assert_has(push("wrong", "main").to_string(), "does not match");
    assert_has(push(secret, "other").to_string(), "not a push to main");
    let id = push(secret, "main")["id"].take();
    assert_eq!(push(secret, "main")["id"], id);
    assert_eq!(shop.world.json("deploy-settings --no-auto-deploy")["webhook_secret"], Value::Null);
    assert_has(push(secret, "main").to_string(), "auto-deploy is off");

    let (org, token) = (format!("/v1/orgs/{}", shop.team.org), shop.team.token(ADMIN, "operator"));
    let (api, agent) = (Api::at(&shop.team.url).bearing(&token), text(&settings["agent"]["id"]));
    let built = eventually(|| {
        Some(api.get(&format!("{org}/deployments/{}/await", text(&id))))
            .filter(|one| one["active"] == true)
            .ok_or("it is not active".into())
    });
    assert_eq!((shop.serves(&built), &built["created_by"]), ("one".into(), &json!("a push")));
    let (status, refusal) = api.send(&format!("POST {org}/agents/{agent}/deployments"), json!({"env": "preview"}));
    assert!(status == 422 && refusal.to_string().contains("unknown field `env`"), "{refusal}");
    let mut script = World::new();
    script
        .set("ROOST_TOKEN", token)
        .set("ROOST_API_URL", &shop.team.url)
        .ok(&format!("deploy --agent {agent} --env preview --wait"));

    let described = Api::at(&shop.team.url).get("/v1/openapi.json");
    let keys = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let paths = described["paths"].as_object().unwrap().iter();
    let lines = paths
        .flat_map(|(path, item)| keys(item).into_iter().map(move |method| format!("{} {path}", method.to_uppercase())));
    let routes = roost_api::http::hub_routes().into_iter().map(|route| format!("{} {}", route.method, route.path));
    let is_its = |line: &String| {
        line.contains("/v1/") && ["deploy", "promote", "rollback"].iter().any(|word| line.contains(word))
    };
    assert_eq!(
        lines.filter(|line| !line.starts_with("PARAMETERS")).collect::<BTreeSet<_>>(),
        routes.filter(is_its).collect()
    );
    let environment = shop.world.json("deploy-settings")["environments"][0].take();
    for (schema, answer) in [("Deployment", &built), ("Settings", &settings), ("Environment", &environment)] {
        assert_eq!(keys(&described["components"]["schemas"][schema]["properties"]), keys(answer));
    }
}
