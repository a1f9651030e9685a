//! A write that is worked out in full before it is sent, and goes as one message.
//!
//! The database runs it to its commit without waiting for the client. So it takes one round trip,
//! and a node that freezes at any moment holds no lock on PostgreSQL. Whatever the writer read beforehand, it
//! states with [`Transaction::require`].

use super::dialect::Dialect;
use super::script::{RowBatch, batches};
use super::values::Param;

pub(super) struct Transaction {
    pub dialect: Dialect,
    pub statements: Vec<Statement>,
    /// Asked after the commit, so that no lock is held while its rows are on their way.
    pub query: Option<Statement>,
}

/// `$1` is the company, and is not among `params`.
pub(super) struct Statement {
    pub sql: String,
    pub params: Vec<Param>,
    /// It had no room for all the rows, so another follows.
    pub is_full: bool,
}

impl Statement {
    fn new(sql: &str, params: impl IntoIterator<Item = Param>) -> Self {
        Self { sql: sql.into(), params: params.into_iter().collect(), is_full: false }
    }
}

impl Transaction {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, statements: Vec::new(), query: None }
    }

    /// For a statement that returns nothing. `sql` is built from literals alone.
    pub fn push(&mut self, sql: &str, params: impl IntoIterator<Item = Param>) {
        self.statements.push(Statement::new(sql, params));
    }

    /// With a query of the rows in place of `{rows}`, the company first in each. `params` begin at `$3`.
    pub fn push_rows<const N: usize>(
        &mut self,
        sql: &str,
        params: &[Param],
        rows: impl IntoIterator<Item = [Param; N]>,
    ) {
        for RowBatch { sql, rows, is_last } in batches(self.dialect, sql, rows) {
            let params = std::iter::once(rows).chain(params.iter().cloned()).collect();
            self.statements.push(Statement { sql, params, is_full: !is_last });
        }
    }

    /// Unless the condition holds, nothing is written and the result is `StoreError::Superseded`.
    pub fn require(&mut self, condition: &str, params: impl IntoIterator<Item = Param>) {
        self.push(&format!("{FAIL} where not ({condition})"), params);
    }

    /// As [`Self::require`], for each of the rows. The condition has one as `given`, with `columns`.
    pub fn require_of_each<const N: usize>(
        &mut self,
        columns: &str,
        condition: &str,
        params: &[Param],
        rows: impl IntoIterator<Item = [Param; N]>,
    ) {
        let sql = format!("{} {FAIL} from given where not ({condition})", given(columns));
        self.push_rows(&sql, params, rows);
    }

    /// Updates the row of `runs` whose id is `id`, for each of the rows. They are kept apart from
    /// the statement's constants, or SQLite might search the whole history for them.
    pub fn update_runs<const N: usize>(
        &mut self,
        (columns, id): (&str, &str),
        (changes, condition): (&str, &str),
        rows: impl IntoIterator<Item = [Param; N]>,
    ) {
        let update = format!(
            "{}, found as materialized (select *, {id} as run from given)
             update lancio_stored_runs as runs set {changes}
             from found where runs.company = found.company and runs.id = found.run and {condition}",
            given(columns)
        );
        self.push_rows(&update, &[], rows);
    }

    pub fn then_ask(&mut self, sql: &str, params: impl IntoIterator<Item = Param>) {
        self.query = Some(Statement::new(sql, params));
    }

    /// Locks are taken in one order everywhere: the company, its instances by id, then the rest.
    pub fn lock_company(&mut self) {
        let lock = self.dialect.for_update();
        self.require(&format!("exists (select 1 from {COMPANY} {lock})"), []);
    }

    /// Waits for each of the company's instances, and ends their holders' fences.
    pub fn raise_every_epoch(&mut self) {
        self.raise_epochs_where("true", []);
    }

    /// The instances then read the store again before they decide anything more.
    pub fn raise_epochs_where(&mut self, condition: &str, params: impl IntoIterator<Item = Param>) {
        self.update_instances("epoch = epoch + 1", condition, params);
    }

    pub fn update_instances(
        &mut self,
        changes: &str,
        condition: &str,
        params: impl IntoIterator<Item = Param>,
    ) {
        let update = format!(
            "update lancio_stored_instances set {changes} where company = $1 and id in (
                 select id from lancio_stored_instances where company = $1 and {condition} order by id {})",
            self.dialect.for_update()
        );
        self.push(&update, params);
    }

    /// Nodes of the first release take the company's lock for every write, and no other. So while
    /// one of them may be alive, whoever writes an instance takes it too.
    pub fn exclude_first_release(&mut self) {
        if self.dialect == Dialect::Postgres {
            let lock = format!(
                "case when exists (select 1 from lancio_schema where version < 0)
                 then exists (select 1 from {COMPANY} for update) else true end"
            );
            self.require(&lock, []);
        }
    }
}

const FAIL: &str = "insert into lancio_stored_requirements (is_met) select 0";
const COMPANY: &str = "lancio_stored_companies where company = $1";

/// The id of the latest run of `given.job`. As in `history`, the range keeps PostgreSQL to the index by job.
pub(super) const LATEST_RUN: &str = "coalesce((select id from lancio_stored_runs
     where company = $1 and job between given.job and given.job order by job desc, id desc limit 1), 0)";

/// The beginning of a statement that has its rows as the table `given`.
pub(super) fn given(columns: &str) -> String {
    format!("with given (company, {columns}) as ({{rows}})")
}
