//! The hub's accounts, and the commands that log in to it.

use roost_hub::accounts::{Need, Role};

use crate::support::{team::*, *};

/// Whoever holds a credential, and what they are in the organisation that the routes name.
struct Holder {
    label: String,
    api: Api,
    kind: &'static str,
    role: Option<Role>,
}

impl Holder {
    fn meets(&self, need: Need) -> bool {
        let (kind, operates) = (self.kind, self.role >= Some(Role::Operator));
        match need {
            Need::Nothing => true,
            Need::Credential => kind != "none",
            Need::Browser => kind == "session",
            Need::Person => ["session", "cli"].contains(&kind),
            Need::Role(role) => self.role >= Some(role),
            Need::Decider => operates && kind != "cli",
            Need::Linker => kind == "own key" || kind == "cli" && self.label.starts_with("admin"),
            Need::GatewayKey => kind == "gateway" && !self.label.starts_with("viewer"),
            Need::RunnerKey => kind == "own key",
        }
    }
}

/// Every role with every kind of token. The tokens were made while their user was an admin.
fn holders(team: &Team) -> Vec<Holder> {
    let api = || Api::at(&team.url);
    let mut all = Vec::new();
    for role in [Some(Role::Viewer), Some(Role::Operator), Some(Role::Admin), None] {
        let (name, org) = role.map_or(("outsider".into(), "Other"), |role| (role.to_string(), "Default"));
        let user = team.hub.json(&format!("hub users add {name}@example.test --org {org} --role admin"));
        let cookie = team.join(text(&user["invitation_url"]));
        all.push(Holder {
            label: format!("{name}'s browser"),
            api: api().with("cookie", &cookie),
            kind: "session",
            role,
        });
        for (kind, most) in
            [("cli", Role::Operator), ("observer", Role::Viewer), ("operator", Role::Operator), ("admin", Role::Admin)]
        {
            let flag = if kind == "cli" { String::new() } else { format!("--org {org}") };
            let token = team.token(&format!("{name}@example.test {flag}"), kind);
            all.push(Holder {
                label: format!("{name}'s {kind} token"),
                api: api().bearing(&token),
                kind,
                role: role.min(Some(most)),
            });
        }
        let key = api()
            .with("cookie", &cookie)
            .ok(&format!("POST /v1/orgs/{}/gateway-keys", text(&user["orgs"][0]["id"])), Value::Null);
        all.push(Holder {
            label: format!("{name}'s gateway key"),
            api: api().bearing(text(&key["key"])),
            kind: "gateway",
            role: None,
        });
        role.map(|role| team.hub.ok(&format!("hub users add {name}@example.test --role {role}")));
    }
    let other = team.hub.json("hub runners create other");
    let rest = [
        ("own key", "own key", api().bearing(text(&team.runner["key"]))),
        ("another runner's key", "key", api().bearing(text(&other["key"]))),
        ("nobody", "none", api()),
        ("a forged token", "none", api().bearing("roost_admin_forged")),
    ];
    all.extend(rest.map(|(label, kind, api)| Holder { label: label.into(), api, kind, role: None }));
    all
}

#[test]
fn every_route_admits_only_the_roles_and_kinds_of_token_that_it_names() {
    let team = Team::new();
    let holders = holders(&team);
    let mut routes: Vec<_> = roost_api::http::hub_routes()
        .iter()
        .map(|route| (format!("{} {}", route.method, route.path), route.need))
        .collect();
    let open: Vec<_> = routes
        .iter()
        .filter(|(_, need)| *need == Need::Nothing)
        .map(|(line, _)| line.split(' ').nth(1).unwrap())
        .collect();
    assert_eq!(
        open.join(" "),
        "/_roost/{file} /health /sign-in /join/{code} /oidc/callback /v1/session /v1/join /v1/oidc /v1/device/code \
         /v1/device/token /v1/link /v1/connectors/{id}/events /v1/replicas/link /connections/callback \
         /v1/openapi.json /v1/agents/{id}/push"
    );
    routes.push(("GET surface".into(), Need::Role(Role::Operator)));
    routes.sort_by_key(|(line, _)| line.ends_with("/credential"));
    for ((route, need), (number, holder)) in
        routes.iter().flat_map(|route| holders.iter().enumerate().map(move |holder| (route, holder)))
    {
        let is_allowed = holder.meets(*need) && (!route.contains("/open/") || holder.role >= Some(Role::Operator));
        // What would take the runner or its key away is tried on a spare one.
        let spare = || {
            team.admin.ok(&format!("POST /v1/orgs/{}/runners", team.org), json!({"name": format!("{number} {route}")}))
        };
        let runner = if is_allowed && (route.ends_with("/key") || route == "DELETE /v1/runners/{runner}") {
            spare()
        } else {
            team.runner.clone()
        };
        let line =
            route.replace("{org}", &team.org).replace("{runner}", text(&runner["id"])).replace("{slug}", "build-box");
        let request = match line.as_str() {
            "GET surface" if holder.kind == "session" => continue,
            "GET surface" => holder.api.request("GET /").header("host", "build-box.localhost"),
            line => holder.api.request(&line.replace(['{', '}'], "")).body("{}"),
        };
        let said =
            request.try_clone().unwrap().header("origin", "http://other.localhost").send().unwrap().text().unwrap();
        assert_eq!(said.contains("may not call this"), *need != Need::Nothing || route.starts_with("POST"), "{route}");
        let response = request.send().unwrap();
        let (status, said) = (response.status().as_u16(), response.text().unwrap());
        // A 502 is not the hub's own failure: the runner is offline.
        assert!(status < 500 || status == 502, "{route} by {}: {status} {said}", holder.label);
        let refusals = [
            "sign in, or send",
            "credential is unknown",
            "this needs",
            "there is no runner",
            "there is no organisation",
        ];
        let is_refused = said.starts_with('{') && refusals.iter().any(|words| said.contains(words));
        assert_eq!(is_refused, !is_allowed || route.ends_with("/link"), "{route} by {}: {said}", holder.label);
    }
}

#[test]
fn a_login_is_kept_for_its_own_hub_and_status_tells_a_bad_credential_from_a_hub_that_is_down() {
    let (team, second, mut world) = (Team::new(), Team::new(), World::new());
    let status = |world: &World, flags: &str| {
        let ran = world.run(&format!("{flags} status --json"));
        (ran.code, text(&serde_json::from_str::<Value>(&ran.stdout).unwrap()["status"]).to_owned())
    };
    assert_has(world.fails("login"), "--endpoint, or run one with `roost hub start`");
    assert_eq!(status(&world, ""), (1, "no_credentials".into()));
    assert_has(world.fails("login --token t --endpoint http://hub.invalid"), "unencrypted");
    let observer = team.token(ADMIN, "observer");
    assert_has(world.fails(&format!("login --endpoint {} --token {observer}", team.url)), "kind cli");

    let token = team.token(ADMIN, "cli");
    let login = world.json(&format!("login --endpoint {}/v1/ --token {token}", team.url));
    assert_eq!(
        [&login["user"]["email"], &login["org"]["name"], &login["agent"]["name"]],
        [ADMIN, "Default", "Default Agent"]
    );
    assert_eq!(status(&world, &format!("--endpoint {}", second.url)), (1, "no_credentials".into()));
    world.ok(&format!("aliases install {}", world.path("bin").display()));
    let pasted = format!("\u{feff}{}\r\n", second.token(ADMIN, "cli"));
    world.script("paste", &format!("printf '{pasted}' | evident login --token --endpoint {}", second.url));
    assert!(world.program("paste", "").output().unwrap().status.success());
    assert_eq!(second.admin.get(&format!("/v1/orgs/{}/agents", second.org)), json!([]), "evident chooses no agent");
    assert_eq!(
        (world.json("whoami")["endpoint"].take(), status(&world, "")),
        (json!(second.url), (0, "accepted".into()))
    );
    second.hub.ok("hub stop");
    assert_eq!(status(&world, ""), (75, "unreachable".into()));

    world.set("EVIDENT_API_URL", &team.url).set("EVIDENT_TOKEN", "wrong");
    assert_eq!(status(&world, ""), (1, "rejected".into()));
    world.set("EVIDENT_AGENT_KEY", "wrong").set("EVIDENT_RUNNER_KEY", text(&team.runner["key"]));
    assert_has(world.ok("status"), "the runner Build box, from EVIDENT_RUNNER_KEY");
    assert_has(world.fails("run --runner other"), "--runner names another");
    world.env.retain(|name, _| !name.starts_with("EVIDENT") || name.ends_with("URL"));
    assert_eq!(world.json("logout")["endpoints"], json!([team.url]));
    assert_has(world.fails("whoami"), "not logged in");
    assert_eq!(world.json("logout --all")["endpoints"], json!([second.url]));
    Api::at(&team.url).bearing(&token).get("/v1/me");
    for home in [&world, &team.hub] {
        home.assert_no_file_holds(&token);
    }
}

#[test]
fn a_code_that_is_confirmed_signs_a_terminal_in_once_and_it_can_then_switch_organisations() {
    let (team, world) = (Team::new(), World::new());
    let browser = Api::at(&team.url).with("cookie", &team.join(&team.invitation));
    let log_in = |allow: bool| {
        let mut login = world.spawn(&format!("login --no-browser --endpoint {}", team.url));
        let said = login.wait_for("/device?code=").stderr();
        let decision = json!({"code": said.trim().rsplit('=').next().unwrap().to_lowercase(), "allow": allow});
        browser.ok("POST /v1/device/decision", decision.clone());
        assert_has(browser.send("POST /v1/device/decision", decision).1.to_string(), "has been used or has expired");
        (login.finish(), login.stderr())
    };
    assert!(matches!(log_in(false), (Some(1), said) if said.contains("refused in the browser")));
    assert_eq!(log_in(true).0, Some(0));

    assert_has(team.hub.fails(&format!("hub users add {ADMIN} --org Zoo")), "--role admin makes it");
    team.hub.ok(&format!("hub users add {ADMIN} --org Zoo --role admin"));
    assert_eq!(log_in(true).0, Some(0));
    assert_has(world.fails("org"), "roost org --list");
    assert_has(world.fails("org nope"), "only `Default`, `Zoo`");
    assert_eq!(world.json("org zoo")["agent"]["name"], "Default Agent");
    assert_has(world.fails("agent Keeper"), "no agent `Keeper`");
    world.ok("agent Keeper --create");
    assert_eq!(
        [column(&world.json("org --list"), "active"), column(&world.json("agent --list"), "active")],
        [[false, true]; 2]
    );
    assert_eq!(column(&browser.get("/v1/tokens"), "kind"), ["admin", "cli"]);
    world.ok("logout");
    assert_eq!(column(&browser.get("/v1/tokens"), "kind"), ["admin"]);
}

#[test]
fn an_invitation_works_once_and_never_opens_an_account_that_exists() {
    let team = Team::new();
    let (nobody, invitations) = (Api::at(&team.url), format!("POST /v1/orgs/{}/invitations", team.org));
    let invite =
        |email: &str| text(&team.admin.ok(&invitations, json!({"email": email, "role": "viewer"}))["url"]).to_owned();
    let code = |url: &str| json!({"invitation": url.rsplit('/').next(), "password": PASSWORD});
    let link = invite(" Bo@Example.test ");
    assert_has(
        nobody
            .send("POST /v1/join", json!({"invitation": code(&link)["invitation"], "password": "short"}))
            .1
            .to_string(),
        "8 to",
    );
    let bo = Api::at(&team.url).with("cookie", &team.join(&link));
    assert_eq!(bo.get("/v1/me")["user"]["orgs"][0]["role"], "viewer");
    assert_eq!(nobody.send("POST /v1/join", code(&link)).0, 404);

    let cy = team.hub.json("hub users add cy@example.test --org Other --role admin");
    let link = invite("cy@example.test");
    assert_eq!(
        [nobody.send("POST /v1/join", code(&link)).0, bo.send("POST /v1/me/invitations", code(&link)).0],
        [403; 2]
    );
    Api::at(&team.url)
        .with("cookie", &team.join(text(&cy["invitation_url"])))
        .ok("POST /v1/me/invitations", code(&link));
    let members = team.admin.get(&format!("/v1/orgs/{}/members", team.org));
    assert_eq!(column(&members, "email"), [ADMIN, "bo@example.test", "cy@example.test"]);
    let leaving =
        team.admin.send(&format!("DELETE /v1/orgs/{}/members/{}", team.org, text(&members[0]["id"])), Value::Null);
    assert_has(leaving.1.to_string(), "the only admin");

    assert_has(team.hub.fails("hub users add bo@example.test --role admin"), "anybody may have taken");
    let device = nobody.ok("POST /v1/device/code", json!({"name": "stolen"}));
    bo.ok("POST /v1/device/decision", json!({"code": device["user_code"], "allow": true}));
    let [stale, fresh] =
        [(); 2].map(|()| text(&team.hub.json("hub users reset bo@example.test")["invitation_url"]).to_owned());
    assert_eq!([bo.send("GET /v1/me", Value::Null).0, nobody.send("POST /v1/join", code(&stale)).0], [401, 404]);
    assert_eq!(nobody.send("POST /v1/device/token", device).0, 400);
    team.join(&fresh);
}

#[test]
fn a_code_is_used_once_and_guessing_is_limited() {
    let team = Team::new();
    let (nobody, browser) = (Api::at(&team.url), Api::at(&team.url).with("cookie", &team.join(&team.invitation)));
    let page = browser.request("GET /account").send().unwrap().text().unwrap();
    let url = page.split('"').find(|part| part.starts_with("otpauth:")).unwrap().replace("&amp;", "&");
    let (totp, began) = (totp_rs::Totp::from_url(&url).unwrap(), now());
    let code = |later: u64| totp.generate(began + later).to_string();
    browser.ok("POST /v1/me/totp", json!({"password": PASSWORD, "totp_url": url, "totp_code": code(0)}));
    assert_eq!(browser.send("GET /v1/me", Value::Null).0, 401, "its earlier sign-in has ended");
    let sign_in = |email: &str, code: String| {
        nobody.send("POST /v1/session", json!({"email": email, "password": PASSWORD, "code": code}))
    };
    assert_eq!(sign_in(ADMIN, String::new()), sign_in("nobody@example.test", String::new()));
    assert_eq!(sign_in(" ADA@example.test", code(30)).0, 200);
    assert_has(sign_in(ADMIN, code(30)).1.to_string(), "has been used");
    assert_eq!([(); 5].map(|()| sign_in(ADMIN, "000000".into()).0), [403, 403, 403, 403, 429]);
}

#[test]
fn the_hub_needs_the_owner_and_safe_settings_and_comes_back_with_the_daemon() {
    let world = World::owned();
    assert_has(world.fails("hub users list"), "roost hub start");
    for (flags, why) in [
        ("--listen 0.0.0.0:0", "--public-url must say"),
        ("--listen 0 --public-url http://hub.invalid", "must be https"),
        ("--listen 0 --public-url https://192.0.2.1", "needs a host name"),
        ("--listen 0 --tls-cert notes/amodal.json --tls-key notes/amodal.json", "no PEM certificate"),
    ] {
        assert_has(world.fails(&format!("hub start {flags}")), why);
    }
    let url = world.json(&format!("hub start --listen {}", free_port()))["url"].take();
    for command in
        ["users add a@b", "users reset a@b", "tokens create --user a@b --kind cli", "runners create r", "oidc --off"]
    {
        assert_has(world.fails(&format!("hub {command}")), "the owner's passphrase");
    }
    world.as_owner("hub users add a@b");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert_has(world.fails(&format!("hub start --listen {}", taken.local_addr().unwrap())), "is taken");
    world.kill_daemon();
    assert_eq!(
        (world.json("hub status")["url"].take(), column(&world.json("hub users list"), "email")),
        (url.clone(), vec![json!("a@b")])
    );
    world.ok("hub stop");
    world.ok("daemon restart");
    world.fails("hub status");
    assert_eq!(world.json("hub start")["url"], url);
}

#[test]
fn in_the_foreground_a_hub_and_its_daemon_end_together() {
    let world = World::new();
    let start = || {
        let running = Running::start(&mut world.program(ROOST, "hub start --foreground --listen 127.0.0.1:0"));
        running.wait_for("The hub is running").wait_for("is ready");
        running
    };
    let mut hub = start();
    assert_has(world.fails("hub start --foreground"), "a daemon of its own");
    hub.signal(rustix::process::Signal::TERM);
    assert_eq!((hub.finish(), world.daemon_pid()), (Some(0), None));
    let mut hub = start();
    world.kill_daemon();
    assert_eq!(hub.finish(), Some(1));
}
