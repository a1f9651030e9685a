//! `sync TABLE DESTINATION`: an incremental sync, as a job under lancio would do it.
//!
//! It copies the rows of `erp.db` that changed since its last successful run began into
//! `mirror.db`, and reports how many. Afterwards it edits a few rows, standing in for the
//! people who use the ERP, so that the next run has something to find.

use std::env;
use std::error::Error;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SCHEMA: &str = "
    create table if not exists rows (
        source text, id integer, revision integer, changed integer, primary key (source, id));
    create table if not exists mirror.rows (
        destination text, source text, id integer, revision integer,
        primary key (destination, source, id))";

const INVENT_ROWS: &str = "
    with recursive numbers (id) as (select 1 union all select id + 1 from numbers where id < 200)
    insert or ignore into main.rows select $1, id, 1, 0 from numbers";

const COPY_CHANGES: &str = "
    insert or replace into mirror.rows
    select $2, source, id, revision from main.rows where source = $1 and changed >= $3";

const EDIT_SOME_ROWS: &str = "
    update main.rows set revision = revision + 1, changed = $2
    where source = $1 and id in (select id from main.rows where source = $1 order by random() limit 3)";

fn main() -> Result<()> {
    let [table, destination] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: sync TABLE DESTINATION".into());
    };
    let since = changed_since()?;
    let records = actix_rt::System::new().block_on(sync(table, destination, since))?;

    let since = since.map_or("the beginning".into(), |time| time.to_string());
    println!("copied {records} rows of {table} to {destination}, changed since {since}");
    if let Some(result_file) = env::var_os("LANCIO_RESULT") {
        std::fs::write(result_file, format!("records={records}\n"))?;
    }
    Ok(())
}

/// None for everything: on a first run, and when an operator asks for a full export.
fn changed_since() -> Result<Option<DateTime<Utc>>> {
    let watermark = env::var("LANCIO_LAST_SUCCESS").unwrap_or_default();
    if watermark.is_empty() || env::var("LANCIO_EXPORT_ALL").is_ok_and(|all| all == "1") {
        return Ok(None);
    }
    Ok(Some(watermark.parse()?))
}

async fn sync(table: &str, destination: &str, since: Option<DateTime<Utc>>) -> Result<u64> {
    let mut erp = connect().await?;
    let mut work = erp.begin_with("begin immediate").await?;
    sqlx::raw_sql(SCHEMA).execute(&mut *work).await?;
    sqlx::query(INVENT_ROWS).bind(table).execute(&mut *work).await?;

    let since = since.map_or(0, |time| time.timestamp_micros());
    let copy = sqlx::query(COPY_CHANGES).bind(table).bind(destination).bind(since);
    let records = copy.execute(&mut *work).await?.rows_affected();

    let edit = sqlx::query(EDIT_SOME_ROWS).bind(table).bind(Utc::now().timestamp_micros());
    edit.execute(&mut *work).await?;
    work.commit().await?;
    erp.close().await?;
    Ok(records)
}

async fn connect() -> Result<SqliteConnection> {
    let options = SqliteConnectOptions::new().filename("erp.db").create_if_missing(true);
    let mut erp = options.busy_timeout(Duration::from_secs(30)).connect().await?;
    sqlx::raw_sql("attach 'mirror.db' as mirror").execute(&mut erp).await?;
    Ok(erp)
}
