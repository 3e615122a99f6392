//! A hub on one machine, and a runner on another.

use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::blocking::RequestBuilder;
use ring::hmac;

pub use super::relays::{Wire, balancer};
use super::{Api, Upstream, Value, World, cookie_of, json, text, wait_until};

pub const ADMIN: &str = "ada@example.test";
pub const PASSWORD: &str = "a long password";

pub struct Team {
    pub hub: World,
    pub url: String,
    /// With the first user's admin token.
    pub admin: Api,
    pub org: String,
    pub invitation: String,
    /// As `hub runners create` printed it.
    pub runner: Value,
    /// Stands for Slack.
    pub outside: Upstream,
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Signs a body under the names that Slack or a webhook uses.
pub fn signed(
    url: &str,
    [time_header, signature_header]: [&str; 2],
    secret: &str,
    time: u64,
    body: &Value,
) -> RequestBuilder {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), format!("v0:{time}:{body}").as_bytes());
    let request = Api::at(url).request("POST ").header(time_header, time).body(body.to_string());
    request.header(signature_header, format!("v0={}", hex::encode(tag)))
}

impl Team {
    pub fn new() -> Self {
        Self::started_with(World::new(), "")
    }

    /// With more flags for `hub start`.
    pub fn started_with(mut hub: World, flags: &str) -> Self {
        let outside = Upstream::start();
        hub.set("ROOST_SLACK_API_URL", format!("{}/slack", outside.url));
        let url = text(&hub.json(&format!("hub start {flags} --listen {}", super::free_port()))["url"]).to_owned();
        let user = hub.json(&format!("hub users add {ADMIN}"));
        let admin = Api::at(&url).bearing(hub.ok(&format!("hub tokens create --user {ADMIN} --kind admin")).trim());
        let (org, invitation) = (text(&user["orgs"][0]["id"]).into(), text(&user["invitation_url"]).into());
        Self { runner: hub.json("hub runners create 'Build box'"), hub, url, admin, org, invitation, outside }
    }

    /// With the agent of that world's directory linked by the runner's key.
    pub fn sharing(world: &mut World, dir: &str) -> Self {
        let team = Self::new();
        team.equip(world).ok(&format!("dev -d --port 0 --share {dir}"));
        team
    }

    /// With every provider at the hub's mock model, and the key of each set.
    pub fn with_models(mut self) -> Self {
        let model = self.hub.model.url();
        self.hub.set("ROOST_OPENAI_URL", &model);
        ["ROOST_ANTHROPIC_URL", "ROOST_GOOGLE_URL"]
            .iter()
            .for_each(|name| _ = self.hub.set(name, model.trim_end_matches("/v1")));
        self.hub.ok("hub start");
        for provider in ["anthropic", "google", "openai"] {
            self.admin.ok(&format!("PUT /v1/orgs/{}/providers/{provider}", self.org), json!({ "key": super::KEY }));
        }
        self
    }

    /// With models, and a world that is logged in to it.
    pub fn with_member() -> (Self, World) {
        let (team, world) = (Self::new().with_models(), World::new());
        team.log_in(&world);
        (team, world)
    }

    pub fn log_in(&self, world: &World) {
        world.ok(&format!("login --endpoint {} --token {}", self.url, self.token(ADMIN, "cli")));
    }

    /// One of the organisation's routes.
    #[track_caller]
    pub fn get(&self, rest: &str) -> Value {
        self.admin.get(&format!("/v1/orgs/{}/{rest}", self.org))
    }

    /// An origin below the hub's, with no credential.
    pub fn origin(&self, url: &Value) -> Api {
        Api::at(&self.url).with("host", text(url).trim_start_matches("http://"))
    }

    pub fn equip<'a>(&self, world: &'a mut World) -> &'a mut World {
        world.set("EVIDENT_API_URL", &self.url).set("EVIDENT_RUNNER_KEY", text(&self.runner["key"]))
    }

    pub fn token(&self, user: &str, kind: &str) -> String {
        self.hub.ok(&format!("hub tokens create --user {user} --kind {kind}")).trim().into()
    }

    /// Takes an invitation, and returns the Cookie header of the browser that did.
    pub fn join(&self, invitation: &str) -> String {
        let body = json!({"invitation": invitation.rsplit('/').next(), "password": PASSWORD});
        let response = Api::at(&self.url).request("POST /v1/join").json(&body).send().unwrap();
        cookie_of(&response)
    }

    /// The runner's own origin, with no credential.
    pub fn surface(&self) -> Api {
        self.origin(&self.runner["url"])
    }

    /// A route below the runner's.
    pub fn at_runner(&self, method: &str, rest: &str) -> String {
        format!("{method} /v1/runners/{}{rest}", text(&self.runner["id"]))
    }

    pub fn overview(&self) -> Value {
        self.admin.ok(&self.at_runner("GET", ""), Value::Null)
    }

    #[track_caller]
    pub fn wait_until_online(&self, is_online: bool) {
        wait_until("the runner's state changes", || self.overview()["online"] == is_online);
    }

    pub fn webhook(&self) -> Hook {
        let made = self
            .admin
            .ok(&self.at_runner("POST", "/connectors"), json!({"name": "CI", "kind": "webhook", "allow": ["ci"]}));
        Hook { url: text(&made["url"]).into(), secret: text(&made["signing_secret"]).into() }
    }
}

pub struct Hook {
    pub url: String,
    pub secret: String,
}

impl Hook {
    pub const HEADERS: [&str; 2] = ["x-roost-timestamp", "x-roost-signature"];

    /// How the reply stands.
    #[track_caller]
    pub fn send(&self, id: &str, conversation: &str, message: &str) -> Value {
        self.post(&json!({"id": id, "conversation": conversation, "user": "ci", "text": message}))
    }

    #[track_caller]
    fn post(&self, body: &Value) -> Value {
        signed(&self.url, Self::HEADERS, &self.secret, now(), body)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .json()
            .unwrap()
    }

    /// Sends it until a field of the reply is set.
    #[track_caller]
    pub fn until(&self, field: &str, id: &str, conversation: &str, message: &str) -> Value {
        self.post_until(field, json!({"id": id, "conversation": conversation, "user": "ci", "text": message}))
    }

    #[track_caller]
    fn post_until(&self, field: &str, body: Value) -> Value {
        super::eventually(|| match self.post(&body) {
            reply if reply[field].is_null() || reply[field] == false => Err(format!("it has no `{field}`: {reply}")),
            reply => Ok(reply),
        })
    }

    /// Answers the request that a reply in the conversation `c` shows.
    #[track_caller]
    pub fn answer(&self, id: &str, reply: &Value, message: &str) -> Value {
        self.post_until(
            "done",
            json!({"id": id, "conversation": "c", "user": "ci", "text": message, "answers": reply["asks"]}),
        )
    }
}
