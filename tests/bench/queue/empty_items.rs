//! Items that take no time, so that only the queue is measured. The server commits to disk.

use std::convert::Infallible;

use lancio::queue::{Options, Queue};

use crate::graphile::Graphile;
use crate::support::{Postgres, Site};
use crate::{judge, race, seconds};

const ITEMS: u32 = 200_000;

pub fn beside_graphile() {
    let (server, graphile) = (Postgres::with_fsync(true), Graphile::install());
    let [alone, together, peers @ ..] = race(
        "200,000 empty items on PostgreSQL",
        3,
        [
            ("lancio, Queue::work with 2 workers", &|| drain(&server, ITEMS, 1)),
            ("lancio, two of those at once", &|| drain(&server, ITEMS, 2)),
            ("graphile-worker, 1 process, batches of 500", &|| {
                graphile.drain(&server, ITEMS, 1, 500)
            }),
            ("graphile-worker, 2 processes, batches of 500", &|| {
                graphile.drain(&server, ITEMS, 2, 500)
            }),
            ("graphile-worker, 1 process, batches of 2,000", &|| {
                graphile.drain(&server, ITEMS, 1, 2000)
            }),
            ("graphile-worker, 2 processes, batches of 2,000", &|| {
                graphile.drain(&server, ITEMS, 2, 2000)
            }),
        ],
    );
    judge("best against best", alone.max(together) / peers.into_iter().fold(0.0, f64::max), 1.0);
}

pub fn short_and_long() {
    let server = Postgres::with_fsync(true);
    let [short, long] = race(
        "A short and a long queue on PostgreSQL",
        3,
        [
            ("lancio, 10,000 items waiting", &|| drain(&server, 10_000, 1)),
            ("lancio, 1,000,000 items waiting", &|| drain(&server, 1_000_000, 1)),
        ],
    );
    judge("long against short", long / short, 0.8);
}

/// Each crew has its own connections, as a process would.
fn drain(server: &Postgres, items: u32, crews: usize) -> f64 {
    let url = server.create_database();
    let queues: Vec<_> = (0..crews).map(|_| Queue::open(&url, "default", "q").unwrap()).collect();
    let site = Site::with_database(Some(url), "");
    site.sql(&format!(
        "insert into lancio_queue_items (company, queue, item)
         select 'default', 'q', '' from generate_series(1, {items})"
    ));
    site.sql("checkpoint");
    let work = |queue: &Queue| {
        queue.work(&Options::with_workers(2), |_| Ok::<_, Infallible>(String::new())).unwrap();
    };
    let took = seconds(|| {
        std::thread::scope(|scope| {
            for queue in &queues {
                scope.spawn(|| work(queue));
            }
        });
    });
    assert_eq!(queues[0].summary().unwrap().succeeded, u64::from(items));
    // Or autovacuum would tidy up during the next contender's turn.
    site.sql("drop schema public cascade");
    f64::from(items) / took
}
