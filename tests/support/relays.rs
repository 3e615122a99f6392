//! What stands between a client and its server.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

/// A TCP relay whose connections can fall silent, as in a partition.
pub struct Wire {
    pub url: String,
    cuts: Arc<AtomicUsize>,
}

impl Wire {
    pub fn to(url: &str) -> Self {
        Self::slowed(url, Duration::ZERO)
    }

    /// It takes `pause` for every 8 KiB or less.
    pub fn slowed(url: &str, pause: Duration) -> Self {
        let (listener, cuts) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
        let (own, target, count) =
            (format!("ws://{}", listener.local_addr().unwrap()), url.replace("http://", ""), cuts.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let (born, count, mut chunk) = (count.load(Ordering::SeqCst), count.clone(), [0; 8192]);
                    thread::spawn(move || {
                        while let Ok(length @ 1..) = from.read(&mut chunk) {
                            thread::sleep(pause);
                            let _ = (count.load(Ordering::SeqCst) == born).then(|| to.write_all(&chunk[..length]));
                        }
                    });
                }
            }
        });
        Self { url: own, cuts }
    }

    /// Connections that are made later work.
    pub fn fall_silent(&self) {
        self.cuts.fetch_add(1, Ordering::SeqCst);
    }
}

/// A TCP relay that can lose a request, as a server does that closes a kept connection just then.
pub struct Lossy {
    pub port: u16,
    doomed: Arc<Mutex<Vec<String>>>,
    open: Arc<AtomicUsize>,
}

impl Lossy {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { port: listener.local_addr().unwrap().port(), doomed: Arc::default(), open: Arc::default() };
        let (doomed, open) = (this.doomed.clone(), this.open.clone());
        thread::spawn(move || {
            for mut near in listener.incoming().flatten() {
                let Ok(mut far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
                thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                let (doomed, open, mut chunk) = (doomed.clone(), open.clone(), [0; 8192]);
                open.fetch_add(1, Ordering::SeqCst);
                thread::spawn(move || {
                    while let Ok(length @ 1..) = near.read(&mut chunk) {
                        let is_it = |start: &mut String| chunk[..length].starts_with(start.as_bytes());
                        let is_lost = doomed.lock().unwrap().extract_if(.., is_it).next().is_some();
                        if is_lost || far.write_all(&chunk[..length]).is_err() {
                            break;
                        }
                    }
                    let _ = far.shutdown(Shutdown::Both);
                    open.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
        this
    }

    /// Closes the connection of the next request that begins like this.
    pub fn lose(&self, start: &str) {
        self.doomed.lock().unwrap().push(start.into());
    }

    pub fn has_lost_all(&self) -> bool {
        self.doomed.lock().unwrap().is_empty()
    }

    pub fn connections(&self) -> usize {
        self.open.load(Ordering::SeqCst)
    }
}

/// A load balancer: each connection goes to the first of the hubs that takes it.
pub fn balancer(urls: &[&str]) -> String {
    let (listener, targets) = (TcpListener::bind("127.0.0.1:0").unwrap(), urls.join(" ").replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Some(far) = targets.split(' ').find_map(|target| TcpStream::connect(target).ok()) else { continue };
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    url
}
