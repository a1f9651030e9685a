//! A TCP proxy on loopback, as the network between a host and PostgreSQL.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    Clear,
    /// Connections are closed, new ones too.
    Cut,
    /// Nothing passes, and all of it arrives afterwards.
    Frozen,
    /// In each direction.
    Delayed(Duration),
}

pub struct Proxy {
    pub port: u16,
    network: Arc<Network>,
}

#[derive(Default)]
struct Network {
    link: Mutex<Link>,
    link_changed: Condvar,
    connections: Mutex<Vec<Weak<Connection>>>,
    /// The next commit that follows this word loses its answer.
    fatal_word: Mutex<Option<&'static str>>,
    answer_bytes_until_freeze: Mutex<Option<usize>>,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    has_sent_fatal_word: AtomicBool,
    loses_next_answer: AtomicBool,
    is_forgotten: AtomicBool,
}

/// Only a commit with a start is followed by a query in the same message.
pub const A_START: &str = "commit;execute";

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), network: Arc::default() };
        let network = Arc::downgrade(&proxy.network);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(network) = network.upgrade() else { return };
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    network.join(client, server);
                }
            }
        });
        proxy
    }

    pub fn set(&self, link: Link) {
        *self.network.link.lock().unwrap() = link;
        self.network.link_changed.notify_all();
        if link == Link::Cut {
            self.network.connections().iter().for_each(|connection| connection.close());
        }
    }

    /// As a firewall does: the open connections carry nothing more, and no client is told.
    pub fn forget_connections(&self) {
        for connection in self.network.connections() {
            connection.is_forgotten.store(true, SeqCst);
            let _ = connection.server.shutdown(Shutdown::Both);
        }
    }

    /// Lets the next commit of something with that word through, such as a run's outcome, and
    /// closes its connection in place of the answer.
    pub fn cut_answer_to_commit_of(&self, word: Option<&'static str>) {
        *self.network.fatal_word.lock().unwrap() = word;
    }

    pub fn awaits_a_commit(&self) -> bool {
        self.network.fatal_word.lock().unwrap().is_some()
    }

    /// Freezes the link once the server has sent so much more.
    pub fn freeze_after_answers_of(&self, bytes: usize) {
        *self.network.answer_bytes_until_freeze.lock().unwrap() = Some(bytes);
    }

    pub fn link(&self) -> Link {
        *self.network.link.lock().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Link::Cut);
        self.network = Arc::default();
        // Wakes the listener, which then finds its network gone.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Network {
    fn connections(&self) -> Vec<Arc<Connection>> {
        let mut connections = self.connections.lock().unwrap();
        connections.retain(|connection| connection.strong_count() > 0);
        connections.iter().filter_map(Weak::upgrade).collect()
    }

    fn join(self: Arc<Self>, client: TcpStream, server: TcpStream) {
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let [has_sent_fatal_word, loses_next_answer, is_forgotten] = Default::default();
        let connection = Arc::new(Connection {
            client,
            server,
            has_sent_fatal_word,
            loses_next_answer,
            is_forgotten,
        });
        self.connections.lock().unwrap().push(Arc::downgrade(&connection));
        for carry in [Self::carry_questions, Self::carry_answers] {
            let (network, connection) = (self.clone(), connection.clone());
            thread::spawn(move || carry(&network, &connection));
        }
    }

    fn carry_questions(&self, connection: &Connection) {
        self.carry(connection, [&connection.client, &connection.server], |bytes| {
            let mut fatal_word = self.fatal_word.lock().unwrap();
            let has_word = fatal_word.is_some_and(|word| contains_word(bytes, word));
            connection.has_sent_fatal_word.fetch_or(has_word, SeqCst);
            if contains_word(bytes, "commit") && connection.has_sent_fatal_word.swap(false, SeqCst)
            {
                connection.loses_next_answer.store(fatal_word.take().is_some(), SeqCst);
            }
            true
        });
    }

    fn carry_answers(&self, connection: &Connection) {
        self.carry(connection, [&connection.server, &connection.client], |bytes| {
            let mut left = self.answer_bytes_until_freeze.lock().unwrap();
            *left = left.map(|left| left.saturating_sub(bytes.len()));
            if left.take_if(|left| *left == 0).is_some() {
                *self.link.lock().unwrap() = Link::Frozen;
            }
            !connection.loses_next_answer.load(SeqCst)
        });
    }

    fn carry(
        &self,
        connection: &Connection,
        [mut from, mut to]: [&TcpStream; 2],
        may_pass: impl Fn(&[u8]) -> bool,
    ) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let bytes = &buffer[..length];
            let is_up = self.wait_for_link() && length > 0;
            if connection.is_forgotten.load(SeqCst) {
                if length == 0 {
                    return;
                }
            } else if !(is_up && may_pass(bytes) && to.write_all(bytes).is_ok()) {
                return connection.close();
            }
        }
    }

    /// False if it is cut.
    fn wait_for_link(&self) -> bool {
        let link = self.link.lock().unwrap();
        let link = *self.link_changed.wait_while(link, |link| *link == Link::Frozen).unwrap();
        if let Link::Delayed(delay) = link {
            thread::sleep(delay);
        }
        link != Link::Cut
    }
}

impl Connection {
    fn close(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}

/// Not as the beginning of a longer one, as in `read committed`.
fn contains_word(bytes: &[u8], word: &str) -> bool {
    let goes_on = |at: usize| bytes.get(at + word.len()).is_some_and(u8::is_ascii_alphabetic);
    memchr::memmem::find_iter(bytes, word).any(|at| !goes_on(at))
}
