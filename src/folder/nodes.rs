//! How the command line and the other nodes reach a node without the database.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};
use strum::VariantArray;

use super::Folder;
use crate::model::HealthProblem;

const RESTARTS: &str = "restarts";
/// The extension of the socket on which a node tells its problems.
const PROBLEMS_EXTENSION: &str = "troubles";
/// A node that takes longer is frozen, which its missing heartbeats show.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

/// A node's socket. A datagram on it means "read the store again", whatever it holds.
#[derive(Debug)]
pub struct WakeSocket {
    /// Random, and the node's id in a cluster too.
    pub name: String,
    socket: RefCell<UnixDatagram>,
    folder: Folder,
    path: PathBuf,
}

/// What a node tells the command line, each in a file beside its socket.
#[derive(Clone, Copy, strum::AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum NodeNote {
    /// Of the configuration that it has loaded.
    Digest,
    /// Its pid, once it starts nothing more.
    Draining,
}

impl WakeSocket {
    pub fn socket(&self) -> io::Result<UnixDatagram> {
        self.socket.borrow().try_clone()
    }

    pub fn is_in_place(&self) -> bool {
        !matches!(self.path.try_exists(), Ok(false))
    }

    /// In a folder that was made anew.
    pub fn bind_again(&self) -> io::Result<()> {
        self.socket.replace(self.folder.bind(&self.name)?);
        Ok(())
    }

    /// For those who ask what is wrong with the node.
    pub fn listen(&self) -> io::Result<UnixListener> {
        let path = self.path.with_extension(PROBLEMS_EXTENSION);
        let _ = fs::remove_file(&path);
        let listener = self
            .folder
            .with_short_path(&format!("{}.{PROBLEMS_EXTENSION}", self.name), UnixListener::bind)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).map(|()| listener)
    }

    /// Replaces the earlier note of that kind.
    pub fn set_note(&self, note: NodeNote, text: &str) {
        // A note is only a hint, and a full disk is reported by whatever it holds up.
        let _ = super::replace(&self.path.with_extension(note.as_ref()), text.as_bytes(), 0o600);
    }

    pub fn unlink(&self) {
        remove_node_files(&self.path);
    }
}

fn remove_node_files(socket: &Path) {
    for note in NodeNote::VARIANTS {
        let _ = fs::remove_file(socket.with_extension(note.as_ref()));
    }
    let _ = fs::remove_file(socket.with_extension(PROBLEMS_EXTENSION));
    let _ = fs::remove_file(socket);
}

impl Folder {
    pub fn bind_wake_socket(&self) -> io::Result<WakeSocket> {
        let name = super::random_id()?;
        let socket = self.bind(&name)?.into();
        let is_dead = |other: &String| self.connect(other).is_err_and(|error| is_refusal(&error));
        for dead in self.node_names().filter(is_dead) {
            remove_node_files(&self.node_path(&dead));
        }
        Ok(WakeSocket { socket, folder: self.clone(), path: self.node_path(&name), name })
    }

    /// Wakes every node but `ours`.
    pub fn wake_nodes(&self, ours: Option<&WakeSocket>) {
        let others =
            self.node_names().filter(|name| ours.is_none_or(|ours| !ours.path.ends_with(name)));
        for socket in others.filter_map(|name| self.connect(&name).ok()) {
            // If its queue is full, it has been woken already.
            let _ = socket.set_nonblocking(true).and_then(|()| socket.send(&[0]));
        }
    }

    /// True unless it is certainly not.
    pub fn is_node_live(&self, name: &str) -> bool {
        !self
            .connect(name)
            .is_err_and(|error| is_refusal(&error) || error.kind() == io::ErrorKind::NotFound)
    }

    pub fn has_live_node(&self) -> bool {
        self.node_names().any(|name| self.connect(&name).is_ok())
    }

    /// What the live nodes have noted, a line each.
    pub fn node_notes(&self, note: NodeNote) -> Vec<String> {
        let live = self.node_names().filter(|name| self.connect(name).is_ok());
        let notes = live.filter_map(|name| {
            fs::read_to_string(self.node_path(&name).with_extension(note.as_ref())).ok()
        });
        notes.flat_map(|note| note.lines().map(str::to_owned).collect::<Vec<_>>()).collect()
    }

    /// What is wrong with the live nodes, as they tell it.
    pub fn health_problems(&self) -> Vec<HealthProblem> {
        let ask = |name: String| -> io::Result<Vec<HealthProblem>> {
            // A blocking connect would hang once a frozen node's backlog is full.
            let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
            let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
            let reach = |path| Ok(connect(&socket, &SocketAddrUnix::new(path)?)?);
            self.with_short_path(&format!("{name}.{PROBLEMS_EXTENSION}"), reach)?;
            let (mut node, mut answer) = (UnixStream::from(socket), Vec::new());
            node.set_nonblocking(false)?;
            node.set_read_timeout(Some(ANSWER_PATIENCE))?;
            node.read_to_end(&mut answer)?;
            Ok(serde_json::from_slice(&answer)?)
        };
        self.node_names().flat_map(|name| ask(name).unwrap_or_default()).collect()
    }

    /// Appending needs no lock, so all the nodes of a host keep one count.
    pub fn count_restart(&self) {
        let file = File::options().append(true).create(true).open(self.path.join(RESTARTS));
        let _ = file.and_then(|mut file| file.write_all(b"."));
    }

    /// How often this host's nodes have restarted an actor.
    pub fn restarts(&self) -> u64 {
        fs::metadata(self.path.join(RESTARTS)).map_or(0, |file| file.len())
    }

    fn node_names(&self) -> impl Iterator<Item = String> {
        self.names_in("nodes").filter(|name| !name.contains('.'))
    }

    fn node_path(&self, name: &str) -> PathBuf {
        self.path.join("nodes").join(name)
    }

    fn bind(&self, name: &str) -> io::Result<UnixDatagram> {
        let socket = self.with_short_path(name, UnixDatagram::bind)?;
        socket.set_nonblocking(true)?;
        fs::set_permissions(self.node_path(name), fs::Permissions::from_mode(0o600))
            .map(|()| socket)
    }

    fn connect(&self, name: &str) -> io::Result<UnixDatagram> {
        let socket = UnixDatagram::unbound()?;
        self.with_short_path(name, |path| socket.connect(path)).map(|()| socket)
    }

    /// A socket's path can have only 107 bytes, which a state folder's alone may exceed.
    fn with_short_path<T>(
        &self,
        name: &str,
        act: impl FnOnce(String) -> io::Result<T>,
    ) -> io::Result<T> {
        let folder = File::open(self.path.join("nodes"))?;
        act(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))
    }
}

fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::ConnectionRefused
}
