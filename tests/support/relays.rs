//! What stands between a runner and its hub.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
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

/// A load balancer: each connection goes to the first of the hubs that takes it.
pub fn balancer(urls: &[&str]) -> String {
    let (listener, targets) = (TcpListener::bind("127.0.0.1:0").unwrap(), urls.join(" ").replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Some(far) = targets.split(' ').find_map(|target| TcpStream::connect(target).ok()) else { continue };
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(std::net::Shutdown::Both)));
            }
        }
    });
    url
}
