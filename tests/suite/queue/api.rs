//! The queue as Rust programs use it.

use std::sync::atomic::{AtomicUsize, Ordering};

use lancio::queue::{Entry, Item, Options, Queue, State, Tally};

use super::sequence;
use crate::support::*;

fn open(site: &Site) -> Queue {
    let file = || site.path("work.db").display().to_string();
    Queue::open(&site.database.clone().unwrap_or_else(file), "default", "q").unwrap()
}

fn entries(queue: &Queue) -> Vec<Entry> {
    queue.entries().map(Result::unwrap).collect()
}

fn rival_workers_call_the_function_once_for_each_item(db: Db) {
    let (site, items, calls) = (Site::on(db, ""), sequence(6000), AtomicUsize::new(0));
    let queue = open(&site);
    queue.add(&items).unwrap();
    let echo = |item: &Item| {
        calls.fetch_add(1, Ordering::Relaxed);
        Ok::<_, String>(item.text().to_owned())
    };
    let tallies = std::thread::scope(|scope| {
        let work = || open(&site).work(&Options::default(), echo).unwrap().succeeded;
        [(); 3].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap())
    });
    assert_eq!((tallies.iter().sum::<u64>(), calls.into_inner()), (6000, 6000));
    assert!(entries(&queue).into_iter().map(|entry| entry.result.unwrap()).eq(items));
}

fn an_error_a_panic_or_a_bad_result_fails_one_item(db: Db) {
    let site = Site::on(db, "");
    let queue = open(&site);
    queue.add(["error", "panic", "nul", "fine"]).unwrap();
    let tally = queue.work(&Options::default(), |item| match item.text() {
        "error" => Err("no\0way"),
        "panic" => panic!("a test asked for this panic"),
        other => Ok(other.replace("nul", "\0")),
    });
    assert_eq!(tally, Ok(Tally { succeeded: 1, failed: 3 }));
    let errors: Vec<_> = entries(&queue).into_iter().filter_map(|entry| entry.error).collect();
    assert_eq!(
        errors,
        ["no\u{fffd}way", "its function panicked", "its result is not text: it holds a NUL byte"]
    );
}

fn a_follower_takes_new_items_until_it_is_told_to_abandon_them(db: Db) {
    let site = Site::on(db, "");
    let (queue, options) = (open(&site), Options { follow: true, ..Options::default() });
    let give_up = |item: &Item| {
        options.control.abandon();
        if item.is_held() { Ok("carried on".to_owned()) } else { Err("gave up") }
    };
    std::thread::scope(|scope| {
        let follower = scope.spawn(|| queue.work(&options, give_up));
        queue.add(["late"]).unwrap();
        assert_eq!(follower.join().unwrap(), Ok(Tally::default()));
    });
    let [entry] = &entries(&queue)[..] else { panic!() };
    assert_eq!((entry.outcome, entry.attempts), (State::Waiting, 0));
}

on_both_databases!(
    rival_workers_call_the_function_once_for_each_item,
    an_error_a_panic_or_a_bad_result_fails_one_item,
    a_follower_takes_new_items_until_it_is_told_to_abandon_them,
);

#[tokio::test]
async fn async_code_may_drop_the_last_clone_of_a_queue() {
    let site = Site::on(Db::Sqlite, "");
    let database = site.path("work.db").display().to_string();
    let opened = tokio::task::spawn_blocking(move || Queue::open(&database, "default", "q"));
    drop(opened.await.unwrap().unwrap());
}
