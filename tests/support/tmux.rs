//! A real terminal, in a tmux server of its own.

use std::{
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::{ROOST, World, wait_for_text};

pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    /// Runs `roost` with these arguments. When it ends, the screen says `exit` and its code.
    pub fn open(world: &World, arguments: &str) -> Self {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let socket = world.path(&format!("tmux-{}", OPENED.fetch_add(1, Ordering::Relaxed)));
        let mut tmux =
            world.program("tmux", &format!("-u -f /dev/null -S {} new-session -d -x 120 -y 50", socket.display()));
        let script = format!("trap : INT; {ROOST} {arguments}; echo \"exit $?\"; stty -a; read ended");
        assert!(tmux.env("LANG", "C.UTF-8").args(["sh", "-c", &script]).status().unwrap().success());
        Self { socket }
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        String::from_utf8_lossy(
            &Command::new("tmux").arg("-S").arg(&self.socket).args(arguments).output().unwrap().stdout,
        )
        .into()
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-200"])
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        wait_for_text(text, || self.screen());
        self
    }

    pub fn press(&self, key: &str) -> &Self {
        self.tmux(&["send-keys", key]);
        self
    }

    /// For a program that ignores keys at first.
    #[track_caller]
    pub fn press_until(&self, key: &str, text: &str) {
        wait_for_text(text, || self.press(key).screen());
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.tmux(&["send-keys", "-l", line]);
        self.press("Enter")
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.tmux(&["set-buffer", text]);
        self.tmux(&["paste-buffer", "-p"]);
        self
    }
}

/// As closing its window does.
impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
