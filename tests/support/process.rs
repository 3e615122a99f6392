//! Programs that run while the test goes on.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{Read, Write},
    iter,
    path::PathBuf,
    process::{self, Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{ROOST, ROOSTD, World, eventually, wait_for_text};

pub struct Running {
    child: Child,
    output: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

impl World {
    /// The environments that name this world, by process id. There are none without `/proc`.
    ///
    /// Those of strangers are not read: a process, or an ancestor of it, must be this one, run a program under test or
    /// a peer, or work in this world.
    pub fn environments(&self) -> BTreeMap<u32, String> {
        let programs =
            [ROOST, ROOSTD].map(PathBuf::from).into_iter().chain(env::var_os("ROOST_PEERS").map(PathBuf::from));
        let programs: Vec<_> = programs.filter_map(|path| path.canonicalize().ok()).collect();
        let is_known = |pid: u32| {
            let link = |name: &str| fs::read_link(format!("/proc/{pid}/{name}"));
            pid == process::id()
                || link("exe").is_ok_and(|exe| programs.iter().any(|program| exe.starts_with(program)))
                || link("cwd").is_ok_and(|cwd| cwd.starts_with(&self.root))
        };
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok())
            .filter(|pid| iter::successors(Some(*pid), |pid| parent_of(*pid)).any(is_known))
            .filter_map(|pid| Some((pid, fs::read(format!("/proc/{pid}/environ")).ok()?)))
            .map(|(pid, bytes)| (pid, String::from_utf8_lossy(&bytes).into_owned()))
            .filter(|(_, environment)| environment.contains(self.root.to_str().unwrap()))
            .collect()
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|why| panic!("{command:?}: {why}"));
        let pipes: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        let output: [Arc<Mutex<Vec<u8>>>; 2] = Default::default();
        let readers = pipes.into_iter().zip(output.clone()).map(|(mut pipe, kept)| {
            thread::spawn(move || {
                let mut chunk = [0; 8192];
                while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                    kept.lock().unwrap().extend(&chunk[..length]);
                }
            })
        });
        Self { child, readers: readers.collect(), output }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.output[0].lock().unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.output[1].lock().unwrap()).into()
    }

    /// Waits for text on stdout or stderr.
    #[track_caller]
    pub fn wait_for(&self, wanted: &str) -> &Self {
        wait_for_text(wanted, || self.stdout() + &self.stderr());
        self
    }

    /// For a command whose stdin is a pipe.
    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    /// Waits for the exit code, which a program that a signal ended does not have.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        let status = eventually(|| {
            self.child.try_wait().unwrap().ok_or_else(|| format!("still running:\n{}{}", self.stdout(), self.stderr()))
        });
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        status.code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
