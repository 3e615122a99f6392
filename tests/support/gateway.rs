//! A world with an owner and an integration.

use super::{Api, Upstream, Value, World, text, world::Ran};

pub const PASSPHRASE: &str = "correct horse battery";

/// The arguments of `roost` that call a tool of the integration `mail`.
pub fn call(tool: &str, arguments: Value) -> String {
    format!("tools call --integration mail --tool {tool} --args {}", shlex::try_quote(&arguments.to_string()).unwrap())
}

impl World {
    pub fn owned() -> Self {
        let world = Self::new();
        // No test may raise a real notification.
        ["notify-send", "osascript"]
            .iter()
            .for_each(|program| world.script(program, "echo \"$@\" >> \"${0%/*}/../notified\""));
        world.as_owner("owner set");
        world
    }

    /// With an upstream installed over HTTP as `mail`.
    pub fn with_mail() -> (Self, Upstream) {
        let (world, upstream) = (Self::owned(), Upstream::start());
        world.ok(&format!("integrations add mail --mcp {}/mcp", upstream.url));
        (world, upstream)
    }

    pub fn try_as_owner(&self, arguments: &str) -> Ran {
        self.piped(&format!("{arguments} --passphrase-stdin"), format!("{PASSPHRASE}\n"))
    }

    #[track_caller]
    pub fn as_owner(&self, arguments: &str) -> String {
        let ran = self.try_as_owner(arguments);
        assert_eq!(ran.code, 0, "roost {arguments}\n{}", ran.stderr);
        ran.stdout
    }

    pub fn allow_all(&self) {
        self.as_owner("tools allow --integration mail");
    }

    /// The id of the request that a command which exits 2 made.
    #[track_caller]
    pub fn asks(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "roost {arguments}\n{}", ran.stderr);
        let url = ran.stderr.lines().find_map(|line| line.strip_prefix("Approval required: http")).unwrap();
        url.rsplit_once("/approve/").unwrap().1.into()
    }

    /// Waits for a request to be pending, and returns its id.
    #[track_caller]
    pub fn pending(&self) -> String {
        super::eventually(|| {
            self.json("approvals list")[0]["id"].as_str().map(String::from).ok_or("nothing is pending".into())
        })
    }

    pub fn console(&self) -> Api {
        Api::at(text(&self.json("daemon status")["url"]))
    }

    /// The console, with a new key.
    pub fn keyed_console(&self) -> (Api, String) {
        let key = self.as_owner("keys create test").trim().to_owned();
        (self.console().with("x-api-key", &key), key)
    }

    /// Fails if any file of the home, or anything that lists and logs show, holds the secret.
    #[track_caller]
    pub fn assert_hides(&self, secret: &str) {
        let shown = [
            "integrations list --json",
            "tools list --json",
            "audit --json",
            "approvals list --all --json",
            "logs --daemon",
        ];
        shown.iter().for_each(|command| super::assert_lacks(self.ok(command), secret));
        self.assert_no_file_holds(secret);
    }
}
