//! A real PostgreSQL server.

use super::{Running, World, peer, signal};

pub struct Postgres {
    server: Running,
}

impl Postgres {
    /// Its data is in the world, so one that is started again has what the last one had.
    pub fn start(world: &World, port: u16) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/postgres.sh");
        let arguments = format!("{} {port}", world.path("pg").display());
        let server = Running::start(world.program(script, &arguments).env("ROOST_PEERS", peer("")));
        server.wait_for("ready to accept connections");
        Self { server }
    }

    pub fn url(port: u16) -> String {
        format!("postgres://postgres@127.0.0.1:{port}/postgres")
    }

    /// All that it holds, as SQL.
    pub fn dump(world: &World, port: u16) -> String {
        Self::client(world, "pg_dump --no-owner --no-privileges", port)
    }

    pub fn load(world: &World, port: u16, dump: &str) {
        world.write("dump.sql", dump);
        Self::client(world, "psql --set ON_ERROR_STOP=1 --file dump.sql", port);
    }

    fn client(world: &World, command: &str, port: u16) -> String {
        let (program, flags) = command.split_once(' ').unwrap();
        let ran = world.program(peer("postgres/bin").join(program), flags).arg(Self::url(port)).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap()
    }

    pub fn stop(self) {
        signal(self.server.pid(), rustix::process::Signal::INT);
        self.server.wait_for("database system is shut down");
    }
}
