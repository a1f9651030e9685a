//! Looks for files and users, where a mount or a directory service may never answer.
//!
//! The looking is done by a process of its own, since a thread that waits for some mounts keeps
//! its process from exiting, with its locks and pipes.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use nix::unistd::User;
use serde::{Deserialize, Serialize};

use crate::host;
use crate::variables::read_env_file;

/// How long nothing may be answered before the rest is given up.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// After so long without an answer, twice as many threads ask.
const STALL: Duration = Duration::from_millis(20);
const MOST_THREADS: usize = 256;

/// In the order in which they are asked: one silent directory service can take every thread.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum ProbeQuestion {
    /// Whether the folder's file system answers, which no cache can do for it.
    Answers(PathBuf),
    /// As text, since paths are equal that differ in a last `/`, which asks for a folder.
    Exists(OsString),
    IsExecutable(PathBuf),
    /// False if it is a file that no run could read.
    IsEnvFile(PathBuf),
    HasSendmail,
    HasUser(String),
}

/// Has only those that were answered.
pub(super) type ProbeAnswers = HashMap<ProbeQuestion, bool>;

impl ProbeQuestion {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Answers(path) | Self::IsExecutable(path) | Self::IsEnvFile(path) => Some(path),
            Self::Exists(path) => Some(path.as_ref()),
            Self::HasSendmail | Self::HasUser(_) => None,
        }
    }

    fn answer(&self) -> bool {
        match self {
            Self::Answers(folder) => rustix::fs::statfs(folder).is_ok(),
            Self::Exists(path) => Path::new(path).exists(),
            Self::IsExecutable(path) => host::is_executable(path),
            Self::IsEnvFile(path) => !path.is_file() || read_env_file(path, |_| None).is_ok(),
            Self::HasSendmail => host::sendmail().is_file(),
            Self::HasUser(name) => matches!(User::from_name(name), Ok(Some(_))),
        }
    }
}

pub(super) fn ask(questions: BTreeSet<ProbeQuestion>) -> ProbeAnswers {
    if questions.is_empty() {
        return ProbeAnswers::new();
    }
    let questions = Vec::from_iter(questions);
    let answers = ask_a_process(&questions).unwrap_or_else(|_| answer_all(&questions));
    questions.into_iter().zip(answers).filter_map(|(question, it)| Some((question, it?))).collect()
}

/// The process is not waited for. The daemon reaps all its children, and a command soon exits.
fn ask_a_process(questions: &[ProbeQuestion]) -> io::Result<Vec<Option<bool>>> {
    // This path works even after the binary on disk has been replaced.
    let mut command = Command::new("/proc/self/exe");
    host::remove_daemon_variables(&mut command).arg("probe");
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut input, output) = child.stdin.zip(child.stdout).ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all(&serde_json::to_vec(questions)?)?;
    drop(input);
    // Not to the end, which may never come.
    let mut line = String::new();
    BufReader::new(output).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// `lancio probe`: questions on standard input, and a line of answers on standard output.
pub fn serve() -> io::Result<()> {
    let questions: Vec<ProbeQuestion> = serde_json::from_reader(io::stdin().lock())?;
    writeln!(io::stdout(), "{}", serde_json::to_string(&answer_all(&questions))?)
}

/// Tries the folders first, from the root down, so that a silent mount takes one thread however
/// many paths lead into it.
fn answer_all(questions: &[ProbeQuestion]) -> Vec<Option<bool>> {
    let paths = questions.iter().filter_map(ProbeQuestion::path);
    let folders: BTreeSet<_> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
    let mut by_depth = Vec::from_iter(folders);
    by_depth.sort_by_cached_key(|folder| folder.components().count());

    let mut silent = BTreeSet::<&Path>::new();
    let is_under =
        |silent: &BTreeSet<&Path>, path: &Path| path.ancestors().any(|it| silent.contains(it));
    for level in by_depth.chunk_by(|a, b| a.components().count() == b.components().count()) {
        let level: Vec<_> = level.iter().copied().filter(|it| !is_under(&silent, it)).collect();
        let answers = on_threads(level.iter().map(|it| ProbeQuestion::Answers(it.into())));
        silent.extend(
            level
                .into_iter()
                .filter(|it| !answers.contains_key(&ProbeQuestion::Answers(it.into()))),
        );
    }
    let is_worth_asking =
        |it: &&ProbeQuestion| !it.path().is_some_and(|path| is_under(&silent, path));
    let answers = on_threads(questions.iter().filter(is_worth_asking).cloned());
    questions.iter().map(|question| answers.get(question).copied()).collect()
}

fn on_threads(questions: impl Iterator<Item = ProbeQuestion>) -> ProbeAnswers {
    let questions: Arc<[_]> = questions.collect();
    let (next, (answered, answers)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
    let add_thread = || {
        let (questions, next, answered) = (questions.clone(), next.clone(), answered.clone());
        let _ = std::thread::Builder::new().spawn(move || {
            while let Some(question) = questions.get(next.fetch_add(1, Ordering::Relaxed)) {
                let _ = answered.send((question.clone(), question.answer()));
            }
        });
    };
    add_thread();
    let (mut found, mut threads, mut last_answer) = (ProbeAnswers::new(), 1, Instant::now());
    while found.len() < questions.len() && last_answer.elapsed() < PATIENCE {
        if let Ok((question, answer)) = answers.recv_timeout(STALL) {
            found.insert(question, answer);
            last_answer = Instant::now();
        } else if next.load(Ordering::Relaxed) < questions.len() && threads < MOST_THREADS {
            (0..threads).for_each(|_| add_thread());
            threads *= 2;
        }
    }
    found
}
