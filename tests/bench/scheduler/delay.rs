//! A TCP proxy on loopback that makes a database seem further away, and counts its round trips.
//! Answers wait in a queue, so the delay does not limit the throughput.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct DelayProxy {
    pub port: u16,
    round_trips: Arc<AtomicU32>,
}

impl DelayProxy {
    /// Adds `delay` to each round trip.
    pub fn to(server_port: u16, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), round_trips: Arc::default() };
        let round_trips = Arc::downgrade(&proxy.round_trips);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(round_trips) = round_trips.upgrade() else { return };
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    thread::spawn(move || relay(&client, &server, delay, &round_trips));
                }
            }
        });
        proxy
    }

    /// How often a client has spoken after an answer. What it sends without waiting counts once.
    pub fn round_trips(&self) -> u32 {
        self.round_trips.load(SeqCst)
    }
}

fn relay(mut client: &TcpStream, mut server: &TcpStream, delay: Duration, trips: &AtomicU32) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let (is_answered, (queue, answers)) = (&AtomicBool::new(true), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            read_each(server, |bytes| queue.send((Instant::now() + delay, bytes.to_vec())).is_ok());
        });
        scope.spawn(move || {
            for (due, bytes) in answers {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                is_answered.store(true, SeqCst);
                let _ = client.write_all(&bytes);
            }
            let _ = client.shutdown(Shutdown::Both);
        });
        read_each(client, |bytes| {
            trips.fetch_add(is_answered.swap(false, SeqCst).into(), SeqCst);
            server.write_all(bytes).is_ok()
        });
        let _ = server.shutdown(Shutdown::Both);
    });
}

/// Until the stream ends, or `pass_on` returns false.
fn read_each(mut stream: &TcpStream, mut pass_on: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = stream.read(&mut buffer)
        && pass_on(&buffer[..length])
    {}
}
