//! Connections whose logins are kept at a hub.

use crate::support::{deploying::Shop, *};

/// Logs in as a browser would, and returns what the command prints.
pub fn connect(world: &World, arguments: &str, callback_at: impl Fn(&str) -> String) -> Value {
    let mut waiting = world.spawn(&format!("connections connect {arguments} --no-open --json"));
    let callback = callback_at(&oauth::consent(&oauth::login_page(&waiting)));
    oauth::come_back(&callback);
    assert_eq!(Api::at(&callback).send("GET ", Value::Null).0, 400, "a state works once");
    assert_eq!(waiting.finish(), Some(0), "{}", waiting.stderr());
    json_lines(&waiting.stdout())[0].take()
}

#[test]
fn one_login_at_the_hub_serves_a_deployment_and_a_local_run_and_is_renewed_there() {
    let (shop, upstream, elsewhere) = (Shop::new(), Upstream::start(), Upstream::start());
    let (world, url) = (&shop.world, &upstream.url);
    upstream.state().tokens = Some(Vec::new());
    ["mail", "twin"].iter().for_each(|name| _ = world.ok(&format!("connections add {name} --mcp {url}/mcp --path a")));
    let account = connect(world, "mail --path a", str::to_owned)["account_id"].take();
    assert_eq!(world.json("connections status mail")["connected"], true, "it needs no directory");
    assert_eq!(world.json("connections status mail --path a --local")["connected"], false);
    assert_has(world.fails("connections connect mail --callback-port 1"), "goes with --local");
    world.ok(&format!("connections configure twin --grant {}", text(&account)));
    assert_eq!(world.json("connections test twin --path a")["ok"], true);

    let calls_echo = |api: &Api| {
        shop.team.hub.model.script([Reply::call("mail__echo", json!({}))]);
        api.ok("POST /chat/sync", json!({"message": "go"}));
        shop.team.hub.last_result()
    };
    assert_has(text(&calls_echo(&world.dev("a"))), "not logged in");
    shop.commit("one");
    let (local, deployed) = (world.dev("a --oauth-cloud"), shop.at(&shop.deploy("")));
    for api in [&local, &deployed] {
        upstream.state().tokens = Some(Vec::new());
        assert_eq!(calls_echo(api), json!({"output": "{}"}));
    }
    assert_eq!(upstream.state().refreshes, 2);

    world.put(
        "connections/twin/spec.json",
        json!({"protocol": "mcp", "url": format!("{}/mcp", elsewhere.url), "auth": {"type": "oauth2"}}),
    );
    assert_has(world.fails("connections test twin --path a"), "not logged in");
    world.ok("agent --create Second");
    assert_eq!(world.json("connections list")["bindings"], json!([]));
    world.ok("connections disconnect twin --agent 'Default Agent'");
    assert_eq!(
        column(&world.json("connections list --agent 'Default Agent'")["bindings"], "connected"),
        [false, false]
    );
    assert_has(text(&calls_echo(&deployed)), "not logged in");
    [world, &shop.team.hub].iter().for_each(|home| home.assert_hides("refresh-token-"));
}

#[test]
fn a_managed_application_keeps_its_secret_and_the_hub_reaches_no_unlisted_address() {
    let (shop, upstream) = (Shop::new(), Upstream::start());
    let (world, team, url) = (&shop.world, &shop.team, &upstream.url);
    let config = json!({
        "clientId": "by-hand", "authorizeUrl": format!("{url}/authorize"), "tokenUrl": format!("{url}/token"),
        "revokeUrl": format!("{url}/revoke"), "scopes": ["mail.read", "mail.send"],
    });
    let application = json!({"id": "mailer", "config": config.to_string(), "secret": "the-client-secret"});
    team.admin.ok(&format!("POST /v1/orgs/{}/applications", team.org), application);
    let spec = |auth| json!({"baseUrl": format!("{url}/mcp"), "auth": auth, "testPath": "me"});
    world.put("connections/crm/spec.json", spec(json!({"type": "oauth2"})));
    world.put("connections/auto/spec.json", spec(json!({"type": "oauth2", "provider": "mailer"})));
    assert_has(world.fails("connections connect crm --path a"), "needs an OAuth application");
    assert_has(world.fails("connections configure crm --managed nope --path a"), "no managed application `nope`");
    world.write("oauth.json", format!("\u{feff}{config}"));
    assert_eq!(world.piped("connections configure crm --config oauth.json --secret-stdin --path a", "another").code, 0);
    world.ok("connections configure crm --managed mailer --path a");
    let listed = world.json("connections list");
    assert_eq!(
        (column(&listed["accounts"], "name"), &listed["applications"]),
        (vec![json!("crm")], &json!(["mailer"]))
    );
    for name in ["auto", "crm"] {
        connect(world, &format!("{name} --path a"), str::to_owned);
        world.ok(&format!("connections test {name} --path a"));
    }
    assert_eq!(upstream.state().received[1].headers["authorization"], "Bearer access-token-2");
    assert_eq!(world.json("connections disconnect crm")["revoked"], true);
    [world, &team.hub].iter().for_each(|home| home.assert_hides("the-client-secret"));

    team.hub.ok("hub start --allow-private ''");
    world.ok(&format!("connections add mail --mcp {url}/mcp --path a"));
    assert_has(world.fails("connections connect mail --path a"), "is a private address");
    assert_eq!(world.json("connections disconnect auto")["revoked"], false);
    assert_eq!(upstream.state().registrations, 0);
}
