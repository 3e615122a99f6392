//! A directory that the real OpenCode runs in.

use std::{fs, ops::Deref, os::unix::fs::symlink};

use rustix::process::Signal;

use super::*;

const TURNED_OFF: [&str; 7] =
    ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS", "FREE_MODELS"];

/// A world with OpenCode on its PATH, which asks before it runs a command.
pub struct Project {
    pub world: World,
    shell: &'static str,
}

impl Deref for Project {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Project {
    pub fn new(version: &str) -> Self {
        let mut world = World::owned();
        world.script("notify-send", "true");
        symlink(peer(&format!("opencode-{version}")), world.path("bin/opencode")).unwrap();
        symlink(peer("litestream/bin/litestream"), world.path("bin/litestream")).unwrap();
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": world.model.url(), "apiKey": KEY},
            "models": {"m": {"limit": {"context": 200_000, "output": 4096}}},
        });
        let config = json!({
            "autoupdate": false, "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
            "enabled_providers": ["mock"], "model": "mock/m", "provider": {"mock": provider},
            "permission": {"bash": "ask"}, "agent": {"title": {"disable": true}},
        });
        world.write("work/opencode.json", config.to_string());
        world.cwd = world.path("work");
        world.set("OPENCODE_PURE", 1).set("npm_config_offline", true).set("EVIDENT_OPENCODE_VERSION", version);
        world.set("TMPDIR", world.root.display().to_string());
        TURNED_OFF.iter().for_each(|feature| _ = world.set(&format!("OPENCODE_DISABLE_{feature}"), 1));
        Self { world, shell: if version == "v1" { "bash" } else { "shell" } }
    }

    pub fn start(&self, flags: &str) -> Value {
        self.json(&format!("run -d --port {} {flags}", free_port()))
    }

    pub fn pid(&self) -> u32 {
        eventually(|| {
            let mount = self.json("ps")[0].take();
            let pid = mount["runner"]["pid"].as_u64().filter(|_| mount["state"] == "running");
            pid.map(|pid| pid as u32).ok_or_else(|| format!("it does not run: {mount}"))
        })
    }

    /// Those that were started in this world, but for roost's own.
    pub fn processes(&self) -> Vec<u32> {
        let home = format!("\0HOME={}\0", self.env["HOME"]);
        let is_ours = |(pid, environment): &(u32, String)| {
            format!("\0{environment}").contains(&home)
                && fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| !name.starts_with("roost"))
        };
        self.environments().into_iter().filter(is_ours).map(|(pid, _)| pid).collect()
    }

    pub fn touch(&self, file: &str) -> Reply {
        Reply::call(self.shell, json!({"command": format!("touch {file}"), "description": "Make a file"})).orderly()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.run("daemon stop");
        let pids = self.processes().into_iter().filter_map(|pid| rustix::process::Pid::from_raw(pid.cast_signed()));
        pids.for_each(|pid| _ = rustix::process::kill_process(pid, Signal::KILL));
    }
}
