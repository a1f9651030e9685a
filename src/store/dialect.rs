//! The pieces of SQL that the two databases spell differently.

use super::values::Param;
use crate::model::InstanceId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// An expression for the database's clock, in microseconds.
    pub fn clock(self) -> &'static str {
        match self {
            Self::Sqlite => "cast((julianday('now') - 2440587.5) * 86400e6 as bigint)",
            Self::Postgres => "cast(extract(epoch from clock_timestamp()) * 1000000 as bigint)",
        }
    }

    /// For the times of `lancio_commands`, which are of each database's own type.
    pub fn timestamp_now(self) -> &'static str {
        match self {
            Self::Sqlite => "strftime('%Y-%m-%d %H:%M:%f', 'now')",
            Self::Postgres => "clock_timestamp()",
        }
    }

    /// Such a time in microseconds, or null if a client has stored something else.
    pub fn microseconds(self, column: &str) -> String {
        match self {
            Self::Sqlite => format!("cast(unixepoch({column}, 'subsec') * 1000000 as bigint)"),
            Self::Postgres => format!(
                "case when isfinite({column}) then cast(extract(epoch from {column}) * 1000000 as bigint) end"
            ),
        }
    }

    pub fn is_older_than_hours(self, column: &str, hours: u32) -> String {
        match self {
            Self::Sqlite => format!("julianday('now') - julianday({column}) >= {hours} / 24.0"),
            Self::Postgres => format!("{column} <= now() - interval '{hours} hours'"),
        }
    }

    /// Selects the beginning of a column that clients write, for [`super::values::Row::foreign_text`].
    pub fn foreign_text(self, column: &str, length: usize) -> String {
        match self {
            Self::Sqlite => format!("cast(substr({column}, 1, {length}) as blob) as {column}"),
            Self::Postgres => {
                format!("convert_to(substr({column}, 1, {length}), 'UTF8') as {column}")
            }
        }
    }

    /// SQLite has one writer at a time, so there is nothing to lock.
    pub fn for_update(self) -> &'static str {
        if self == Self::Postgres { "for update" } else { "" }
    }

    pub fn skip_locked(self) -> &'static str {
        if self == Self::Postgres { "for update skip locked" } else { "" }
    }

    /// A condition: the column is among the numbers that [`Self::ids`] made into `$2`.
    pub fn is_among_ids(self, column: &str) -> String {
        self.is_among_ids_in(column, "$2")
    }

    pub fn is_among_ids_in(self, column: &str, parameter: &str) -> String {
        match self {
            Self::Sqlite => format!("{column} in (select value from json_each({parameter}))"),
            Self::Postgres => format!("{column} = any({parameter}::bigint[])"),
        }
    }

    /// A condition: the column is among the query's results. Given a list, PostgreSQL looks each up.
    pub fn is_among_rows(self, column: &str, query: &str) -> String {
        match self {
            Self::Sqlite => format!("{column} in ({query})"),
            Self::Postgres => format!("{column} = any(array({query}))"),
        }
    }

    /// Having no statistics, SQLite may take an index that leads it through a job's whole history.
    pub fn indexed_by(self, index: &str) -> String {
        match self {
            Self::Sqlite => format!("indexed by {index}"),
            Self::Postgres => String::new(),
        }
    }

    /// From a column that holds a JSON object as text. `key` is an expression.
    pub fn json_integer(self, column: &str, key: &str) -> String {
        match self {
            Self::Sqlite => format!("{column} ->> {key}"),
            Self::Postgres => format!("({column}::json ->> {key})::bigint"),
        }
    }

    /// Joins each row so far to the one of `table` that meets the condition. Neither database may scan it instead.
    pub fn join_by_index(self, table: &str, alias: &str, condition: &str) -> String {
        match self {
            Self::Sqlite => format!("cross join {table} as {alias} on {condition}"),
            Self::Postgres => format!(
                "cross join lateral (select * from {table} as {alias} where {condition} limit 1) as {alias}"
            ),
        }
    }

    /// Likewise, and keeps a row that has none.
    pub fn left_join_by_index(self, table: &str, alias: &str, condition: &str) -> String {
        let end = if self == Self::Postgres { " on true" } else { "" };
        self.join_by_index(table, alias, condition).replacen("cross", "left", 1) + end
    }

    pub fn ids(self, ids: impl IntoIterator<Item = i64>) -> Param {
        let list = ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(",");
        Param::from(match self {
            Self::Sqlite => format!("[{list}]"),
            Self::Postgres => format!("{{{list}}}"),
        })
    }

    pub fn instance_ids<'a>(self, ids: impl IntoIterator<Item = &'a InstanceId>) -> Param {
        self.ids(ids.into_iter().map(|id| id.number().into()))
    }
}
