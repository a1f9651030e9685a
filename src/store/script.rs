//! SQL on its way to the database.

use std::fmt::Write;

use super::dialect::Dialect;
use super::values::Param;

/// Many rows go in several statements, each of about this size.
pub(super) const BYTES_PER_STATEMENT: usize = 256 << 10;

/// Statements that go in one exchange. `$1` is the company in each, and is not among `params`.
pub(super) struct Script {
    pub sql: String,
    pub params: Vec<Param>,
    /// SQLite's planner looks at the value of a bare parameter, and then prepares the statement
    /// anew each time. It does not look past a `+`.
    sign: &'static str,
}

impl Script {
    pub fn new(dialect: Dialect) -> Self {
        let sign = if dialect == Dialect::Sqlite { "+" } else { "" };
        Self { sql: String::new(), params: Vec::new(), sign }
    }

    /// Its own parameters begin at `$2`, and are renumbered to follow those already there.
    pub fn push(&mut self, sql: &str, params: impl IntoIterator<Item = Param>) {
        let (mut pieces, sign) = (sql.split('$'), self.sign);
        self.sql += if self.sql.is_empty() { "" } else { ";\n" };
        self.sql.extend(pieces.next());
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            let _ = match piece[..piece.len() - rest.len()].parse::<usize>() {
                Ok(1) => write!(self.sql, "{sign}${piece}"),
                Ok(number) => write!(self.sql, "{sign}${}{rest}", number + self.params.len()),
                Err(_) => write!(self.sql, "${piece}"),
            };
        }
        self.params.extend(params);
    }
}

/// A statement for some rows. They go as one JSON text, so that it is the same for any number.
pub(super) struct RowBatch {
    pub sql: String,
    /// Its `$2`.
    pub rows: Param,
    pub is_last: bool,
}

/// Each has `sql` with a query of its rows in place of `{rows}`.
pub(super) fn batches<const N: usize>(
    dialect: Dialect,
    sql: &str,
    rows: impl IntoIterator<Item = [Param; N]>,
) -> impl Iterator<Item = RowBatch> {
    let mut rows = rows.into_iter().peekable();
    std::iter::from_fn(move || {
        let sql = sql.replace("{rows}", &query_of_rows(dialect, rows.peek()?));
        let mut json = Vec::new();
        while let Some(row) = rows.next_if(|_| json.len() < BYTES_PER_STATEMENT) {
            json.push(if json.is_empty() { b'[' } else { b',' });
            serde_json::to_writer(&mut json, &row[..]).expect("numbers and text are JSON");
        }
        json.push(b']');
        json.shrink_to_fit();
        Some(RowBatch {
            sql,
            rows: Param::Text(String::from_utf8(json).ok()),
            is_last: rows.peek().is_none(),
        })
    })
}

/// The company comes first in each row.
pub(super) fn query_of_rows(dialect: Dialect, example: &[Param]) -> String {
    let mut query = String::from("select $1");
    for (index, param) in example.iter().enumerate() {
        let _ = match (dialect, param) {
            (Dialect::Sqlite, _) => write!(query, ", jsonb_extract(value, '$[{index}]')"),
            (Dialect::Postgres, Param::Integer(_)) => write!(query, ", (value->>{index})::bigint"),
            (Dialect::Postgres, Param::Text(_)) => write!(query, ", value->>{index}"),
        };
    }
    // The `offset` has SQLite copy a row once, not once for each column. Without a `where`, it
    // would take an `on conflict` for a join's `on`.
    query
        + match dialect {
            Dialect::Sqlite => {
                " from (select value from jsonb_each($2) limit -1 offset 0) where true"
            }
            Dialect::Postgres => " from jsonb_array_elements($2::jsonb)",
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::values::params;

    #[test]
    fn later_statements_keep_their_own_parameters_and_share_the_company() {
        let mut script = Script::new(Dialect::Sqlite);
        script.push("a $1 $2 $3", params![2, 3]);
        script.push("b $1, '$[0]', $2*$10", params![4]);
        assert_eq!(script.sql, "a +$1 +$2 +$3;\nb +$1, '$[0]', +$4*+$12");
        assert_eq!(serde_json::to_string(&script.params).unwrap(), "[2,3,4]");
    }
}
