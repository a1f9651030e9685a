//! The classic exercise for a work queue: the `SuperHash` of seven words, by 1, 2 and 3 workers.
//!
//! `cargo run --release --example superhash [DATABASE]`, where the database is a `postgres://`
//! URL or a SQLite file, and by default a temporary one. `superhash --word WORD` prints one hash
//! and uses no queue, which makes it a command for `lancio map`.

use std::convert::Infallible;
use std::error::Error;
use std::time::Instant;

use lancio::queue::{Options, Queue};
use sha1::{Digest, Sha1};

const WORDS: [&str; 7] = [
    "ARQUIPELAGO",
    "AUTOMOVEL",
    "ONIBUS",
    "PARALELEPIPEDO",
    "BETERRABA",
    "PTERODACTILO",
    "CHEWBACCA",
];

/// SHA-1 applied 262,144 times, each time to the lower-case hex of the last.
fn superhash(word: &str) -> String {
    (0..262_144)
        .fold(word.to_owned(), |text, _| base16ct::lower::encode_string(&Sha1::digest(text)))
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [] => compare(&tempfile::tempdir()?.path().join("superhash.db").to_string_lossy()),
        [database] => compare(database),
        [flag, word] if flag == "--word" => {
            println!("{}", superhash(word));
            Ok(())
        }
        _ => Err("usage: superhash [DATABASE], or superhash --word WORD".into()),
    }
}

fn compare(database: &str) -> Result<(), Box<dyn Error>> {
    let queue = Queue::open(database, "default", &format!("superhash-{}", std::process::id()))?;
    let (mut entries, mut wall_times) = (Vec::new(), Vec::new());
    for workers in 1..=3 {
        let began = Instant::now();
        queue.add(WORDS)?;
        let options = Options::with_workers(workers);
        queue.work(&options, |word| Ok::<_, Infallible>(superhash(word.text())))?;
        entries = queue.entries().collect::<Result<_, _>>()?;
        queue.remove()?;
        wall_times.push((workers, began.elapsed().as_secs_f64()));
    }

    for entry in entries {
        let (hash, worker) = (entry.result.unwrap_or_default(), entry.worker.unwrap_or_default());
        println!("{:14}  {hash}  {worker}  {:.3} s", entry.item, entry.seconds.unwrap_or_default());
    }
    println!();
    for (workers, seconds) in wall_times {
        println!("{workers} at a time: {seconds:.3} s");
    }
    Ok(())
}
