//! Requests through the hub, through bore, and straight to the origin.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use roost_mocks::MockModel;

use super::{Hub, origin};
use crate::{
    Result,
    measure::{check, interleaved, interleaved_times, median_time, milliseconds, output},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, free_port},
};

const CLIENTS: usize = 16;
const ROUND: Duration = Duration::from_secs(1);
const ROUNDS: usize = 5;
const BULK: usize = 1 << 30;
const BORE_CONTROL_PORT: u16 = 7835;

/// Each gets the same request, which the hub alone checks.
struct Door {
    port: u16,
    headers: String,
}

/// An HTTP client that does the least it can, since it shares the processor with what it measures.
struct Connection<'a>(BufReader<TcpStream>, &'a Door);

impl Door {
    fn open(&self, buffer: usize) -> Result<Connection<'_>> {
        let stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_nodelay(true)?;
        Ok(Connection(BufReader::with_capacity(buffer, stream), self))
    }

    fn requests_a_second(&self, is_kept: bool) -> Result<f64> {
        let began = Instant::now();
        let keep_asking = || {
            let (mut count, mut connection) = (0, self.open(4096)?);
            while began.elapsed() < ROUND {
                connection.get(100, is_kept)?;
                count += 1;
                if !is_kept {
                    connection = self.open(4096)?;
                }
            }
            Result::Ok(count)
        };
        let counts =
            thread::scope(|scope| [(); CLIENTS].map(|()| scope.spawn(keep_asking)).map(|thread| thread.join()));
        let total: u32 = counts.into_iter().map(|count| count.map_err(|_| "a client panicked")?).sum::<Result<_>>()?;
        Ok(f64::from(total) / began.elapsed().as_secs_f64())
    }

    fn latency(&self, bytes: usize) -> Result<f64> {
        let mut connection = self.open(1 << 17)?;
        median_time(501, || connection.get(bytes, true))
    }
}

impl Connection<'_> {
    fn ask(&mut self, bytes: usize, is_kept: bool) -> Result {
        let close = if is_kept { "" } else { "Connection: close\r\n" };
        let request = format!("GET /bytes/{bytes} HTTP/1.1\r\n{}{close}\r\n", self.1.headers);
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while self.0.read_line(&mut head)? > 2 {}
        check(&head, "200 OK").and(check(&head, &format!("content-length: {bytes}\r")))
    }

    fn get(&mut self, mut bytes: usize, is_kept: bool) -> Result {
        self.ask(bytes, is_kept)?;
        while bytes > 0 {
            let chunk = self.0.fill_buf()?;
            let length = chunk.last().filter(|last| **last == b'x').map(|_| chunk.len()).ok_or("the body is cut")?;
            self.0.consume(length);
            bytes -= length;
        }
        Ok(())
    }
}

pub fn measure(installed: &Path, hub: &Hub, model: &MockModel) -> Result<Vec<Row>> {
    let ((_origin, port), runner, bore_port) = (origin::start()?, Roost::new(model)?, free_port()?);
    let _daemon = Server::start(&runner, &hub.http)?;
    let run = format!("run -d --port {port} --endpoint {}", hub.url());
    output(runner.command(&run).env("ROOST_RUNNER_KEY", hub.runner("tunnel")?.1).env("HOME", runner.dir.path()))?;
    let bore = |words: String| {
        let mut command = Command::new(installed.join("bin/bore"));
        command.args(words.split(' ')).env_clear().env("RUST_LOG", "warn");
        command
    };
    let is_open = |port: u16| move || TcpStream::connect(("127.0.0.1", port)).is_ok();
    let _server = Server::until(&mut bore("server --bind-addr 127.0.0.1".into()), is_open(BORE_CONTROL_PORT))?;
    let local = format!("local {port} --local-host 127.0.0.1 --to 127.0.0.1 --port {bore_port}");
    let _local = Server::until(&mut bore(local), is_open(bore_port))?;

    let headers = format!("Host: tunnel.localhost\r\nAuthorization: Bearer {}\r\n", hub.admin);
    let [own, bore, direct] = [hub.port, bore_port, port].map(|port| Door { port, headers: headers.clone() });
    let bulk = |door: &Door| Ok(BULK as f64 / 1e3 / milliseconds(|| door.open(1 << 18)?.get(BULK, true))?);
    let row = |measure, ahead, figure: &dyn Fn(&Door) -> Result<f64>| {
        let [own, peer, floor] = interleaved(ROUNDS, [&own, &bore, &direct], |door| figure(door))?;
        Result::Ok(Row::rate(measure, own).peer(peer, "bore").floor(floor, "no tunnel").target(Target::Ahead(ahead)))
    };
    let mut rows = vec![
        row("requests a second, new connections", 2.0, &|door| door.requests_a_second(false))?,
        row("requests a second, kept connections", 0.5, &|door| door.requests_a_second(true))?,
        row("a download, MB a second", 0.5, &bulk)?,
    ];
    let mut worst = 0.0_f64;
    for bytes in [0, 100, 1 << 10, 1 << 12, 1 << 13, 10_000, 1 << 14, 1 << 15, 50_000, 1 << 16] {
        let (mut far, mut near) = (own.open(1 << 17)?, direct.open(1 << 17)?);
        let [took, floor] = interleaved_times(501, [&mut || far.get(bytes, true), &mut || near.get(bytes, true)])?;
        worst = worst.max(took - floor);
    }
    rows.push(Row::under("the most added to a reply of up to 64 KiB, ms", worst, 1.0));
    let (alone, mut stalled) = (own.latency(100)?, Vec::new());
    for _ in 0..CLIENTS {
        stalled.push_mut(own.open(4096)?).ask(BULK, true)?;
    }
    // Until every buffer on the way is full, they are downloads that run.
    thread::sleep(ROUND);
    let row = Row::new("a request beside 16 stalled downloads, ms", own.latency(100)?);
    rows.push(row.floor(alone, "none stalled").target(Target::Times(1.5)));
    Ok(rows)
}
