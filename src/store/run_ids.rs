//! Gives out run ids. SQLite has one writer, and counts in the company's row. PostgreSQL has a
//! sequence, so that no instance waits for another; `migrations/2/run_ids_postgres.sql` has the rest.

use super::dialect::Dialect;
use super::transaction::Transaction;
use super::values::params;
use crate::model::RunId;

const COUNTER: &str = "(select last_run from lancio_stored_companies where company = $1)";

/// An expression for the highest id that has been given out.
pub(super) fn highest_run_id(dialect: Dialect) -> String {
    match dialect {
        Dialect::Sqlite => COUNTER.into(),
        Dialect::Postgres => {
            format!("greatest({COUNTER}, (select last_value from lancio_run_ids))")
        }
    }
}

/// An expression for a new id in each row of an insert, which must end with [`count_run_ids`].
pub(super) fn next_run_id(dialect: Dialect) -> String {
    match dialect {
        Dialect::Sqlite => format!("{COUNTER} + row_number() over ()"),
        Dialect::Postgres => "lancio_next_run_id($1)".into(),
    }
}

pub(super) fn count_run_ids(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Sqlite => {
            "; update lancio_stored_companies
             set last_run = max(last_run, coalesce((select max(id) from lancio_stored_runs where company = $1), 0))
             where company = $1"
        }
        Dialect::Postgres => "",
    }
}

/// No id up to `run` is given out again.
pub(super) fn skip_past(transaction: &mut Transaction, run: RunId) {
    let update =
        "update lancio_stored_companies set last_run = $2 where company = $1 and last_run < $2";
    transaction.push(update, params![run]);
    if transaction.dialect == Dialect::Postgres {
        let skip = "case when (select last_value from lancio_run_ids) < $2
             then setval('lancio_run_ids', $2) > 0 else true end";
        transaction.require(skip, params![run]);
    }
}
