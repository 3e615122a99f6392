//! Who may use the HTTP ports.

use roost_api::{Authority, http};

use crate::support::*;

/// Every route of a table, as a method and a path, with its authority.
pub fn walk<S>(routes: Vec<http::Route<S>>) -> Vec<(String, Authority)> {
    let path = |path: &str| path.replace("{file}", "chat.js").replace(['{', '}', '*'], "");
    routes.into_iter().map(|route| (format!("{} {}", route.method, path(route.path)), route.need)).collect()
}

fn status(api: &Api, line: &str, headers: &[(&str, &str)]) -> u16 {
    headers
        .iter()
        .fold(api.request(line), |request, (name, value)| request.header(*name, *value))
        .send()
        .unwrap()
        .status()
        .as_u16()
}

#[test]
fn no_route_serves_another_site_or_a_forwarded_request() {
    let (world, agent) = World::mounted();
    for (api, routes) in [(agent, walk(http::agent_routes())), (world.console(), walk(http::console_routes()))] {
        for (line, authority) in routes {
            let needs_proof = matches!(authority, Authority::Key | Authority::Owner);
            assert_eq!(matches!(status(&api, &line, &[("origin", &api.url)]), 401 | 403), needs_proof, "{line}");
            assert_eq!(
                status(&api, &line, &[("host", "rebound.test"), ("origin", "http://rebound.test")]),
                403,
                "{line}"
            );
            for header in [
                ("origin", "https://other.test"),
                ("origin", "http://127.0.0.1:1"),
                ("origin", "null"),
                ("sec-fetch-site", "cross-site"),
            ] {
                assert_eq!(status(&api, &line, &[header]) == 403, authority != Authority::Anyone, "{line} {header:?}");
            }
            for header in [("x-forwarded-for", "127.0.0.1"), ("forwarded", "for=127.0.0.1")] {
                let is_open = matches!(authority, Authority::Anyone | Authority::Visitor);
                assert_eq!(matches!(status(&api, &line, &[header]), 401 | 403), !is_open, "{line} {header:?}");
            }
        }
    }
}

#[test]
fn at_the_consoles_second_address_a_key_and_a_sign_in_each_open_only_their_own_routes() {
    let world = World::owned();
    let api = Api::at(world.as_owner("console --listen 127.0.0.1:0").trim());
    let key = format!("Bearer {}", world.keyed_console().1);
    let sign_in =
        || format!("Bearer {}", text(&api.ok("POST /api/owner/session", json!({ "passphrase": PASSPHRASE }))["token"]));
    let mut owner = sign_in();
    for (line, authority) in walk(http::remote_routes()) {
        let opened = ["", &key, &owner].map(|credential| status(&api, &line, &[("authorization", credential)]) != 401);
        let wanted = match authority {
            Authority::Anyone | Authority::Visitor => [true; 3],
            Authority::Key => [false, true, false],
            Authority::User | Authority::Owner | Authority::OwnerIfAny | Authority::Mount => [false, false, true],
        };
        assert_eq!(opened, wanted, "{line}");
        if line == "DELETE /api/owner/session" {
            owner = sign_in();
        }
    }
    world.ok("keys revoke test");
    for (line, authority) in walk(http::remote_routes()) {
        let is_open = matches!(authority, Authority::Anyone | Authority::Visitor);
        assert_eq!(status(&api, &line, &[("authorization", &key)]) != 401, is_open, "revoked: {line}");
    }
}

#[test]
fn an_admitted_origin_alone_gets_cors_headers() {
    let (world, _) = World::mounted();
    let api = world.dev("notes --allow-origin HTTP://localhost:5173/");
    for (origin, admitted) in [("http://localhost:5173", true), ("http://localhost:5174", false)] {
        let preflight = api
            .request("OPTIONS /chat")
            .header("origin", origin)
            .header("access-control-request-method", "POST")
            .send()
            .unwrap();
        assert_eq!(
            preflight.headers().get("access-control-allow-origin").map(|value| value == origin),
            admitted.then_some(true)
        );
        assert_eq!(status(&api, "GET /health", &[("origin", origin)]), if admitted { 200 } else { 403 });
    }
    assert_has(world.fails("dev -d notes --allow-origin '*'"), "is not an origin");
}

#[test]
fn beyond_loopback_every_route_needs_the_mounts_own_key() {
    let (world, api) = World::mounted();
    world.ok("init other");
    let key = |dir| format!("Bearer {}", text(&world.json(&format!("dev -d --port 0 --host 0.0.0.0 {dir}"))["key"]));
    let (own, others) = (key("notes"), key("other"));
    world.kill_daemon();
    world.ok("daemon start");
    for (line, authority) in walk(http::agent_routes()) {
        let refusal = if authority == Authority::Anyone { 200 } else { 401 };
        assert_eq!(
            [status(&api, &line, &[]), status(&api, &line, &[("authorization", &others)])],
            [refusal; 2],
            "{line}"
        );
        assert!(!matches!(
            status(&api, &line, &[("authorization", &own), ("host", "laptop.test"), ("x-forwarded-for", "10.0.0.2")]),
            401 | 403
        ));
    }
    world
        .files("home")
        .values()
        .for_each(|bytes| assert_lacks(String::from_utf8_lossy(bytes), &own["Bearer ".len()..]));

    world.dev("notes");
    assert_eq!(status(&api, "GET /health", &[]), 200);
    key("notes");
    assert_eq!(status(&api, "GET /health", &[("authorization", &own)]), 401, "going back to loopback revokes keys");
}

#[test]
fn pages_carry_a_strict_policy_and_keep_text_as_text() {
    let (world, api) = World::mounted();
    world.session("<script>alert(1)</script>");
    let console = world.console();
    for page in [&api, &console] {
        let response = page.request("GET /").send().unwrap();
        assert_has(
            response.headers()["content-security-policy"].to_str().unwrap(),
            "default-src 'none'; script-src 'self'",
        );
    }
    assert_has(console.request("GET /").send().unwrap().text().unwrap(), "&lt;script&gt;alert(1)");
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/daemon/api/assets")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let name = if name.ends_with(".css") { "roost.css".into() } else { name };
        assert_eq!(
            status(
                &api,
                &format!("GET /{}", if name.ends_with(".html") { String::new() } else { format!("_roost/{name}") }),
                &[]
            ),
            200,
            "{name}"
        );
    }
}
