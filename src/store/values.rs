//! How the model's types go into columns and come back. Both databases hold only integers and
//! text: times and durations are microseconds, and flags are 0 or 1.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row as _;
use sqlx::any::AnyRow;

use super::{Result, StoreError};
use crate::model::{InstanceId, JobKey, Outcome, RequestQueue, RunId, Trigger};
use crate::time::{Duration, Time};

/// A null has a type too, since PostgreSQL insists.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(super) enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
}

impl Param {
    pub fn sql_type(&self) -> &'static str {
        match self {
            Self::Integer(_) => "bigint",
            Self::Text(_) => "text",
        }
    }

    /// For PostgreSQL, which reads an `E` string alike whatever its settings.
    pub fn write_literal(&self, sql: &mut String) {
        match self {
            Self::Integer(None) | Self::Text(None) => sql.push_str("null"),
            Self::Integer(Some(number)) => sql.push_str(&number.to_string()),
            Self::Text(Some(text)) => {
                let text = escape_nul(text).replace('\\', "\\\\").replace('\'', "''");
                sql.extend(["E'", &text, "'"]);
            }
        }
    }
}

/// PostgreSQL can hold no NUL. Text from outside gets this on SQLite too, so that both show the same.
pub(super) fn escape_nul(text: &str) -> String {
    text.replace('\0', "\\0")
}

/// An array of [`Param`] from values of any stored types.
macro_rules! params {
    ($($value:expr),* $(,)?) => { [$($crate::store::values::Param::from($value)),*] };
}
pub(super) use params;

pub(super) struct Row(pub AnyRow);

impl Row {
    pub fn get<T: ColumnValue>(&self, name: &str) -> Result<T> {
        self.maybe(name)?.ok_or_else(|| StoreError::unreadable(format_args!("{name} is null")))
    }

    pub fn maybe<T: ColumnValue>(&self, name: &str) -> Result<Option<T>> {
        T::read(&self.0, name)
    }

    /// For a column that a migration added, and so a database not yet upgraded lacks.
    pub fn added<T: ColumnValue>(&self, name: &str) -> Result<Option<T>> {
        if self.0.try_column(name).is_ok() { self.maybe(name) } else { Ok(None) }
    }

    /// Text that others wrote, selected as bytes since it need not be valid.
    pub fn foreign_text(&self, name: &str) -> Result<Option<String>> {
        let bytes: Option<Vec<u8>> = self.0.try_get(name).map_err(StoreError::unreadable)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Where one damaged value must not hide all the others.
    pub fn json_or_default<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        self.json(name).ok().flatten().unwrap_or_default()
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let text: Option<String> = self.maybe(name)?;
        text.map(|text| serde_json::from_str(&text).map_err(StoreError::unreadable)).transpose()
    }
}

pub(super) trait ColumnValue: Sized {
    fn write(value: Option<Self>) -> Param;
    fn read(row: &AnyRow, name: &str) -> Result<Option<Self>>;
}

impl<T: ColumnValue> From<T> for Param {
    fn from(value: T) -> Self {
        T::write(Some(value))
    }
}

impl<T: ColumnValue> From<Option<T>> for Param {
    fn from(value: Option<T>) -> Self {
        T::write(value)
    }
}

impl From<&str> for Param {
    fn from(text: &str) -> Self {
        Self::Text(Some(text.to_owned()))
    }
}

/// Stores `$type` as `$raw`, through a function each way. The one back may refuse.
macro_rules! column {
    ($type:ty, $variant:ident($raw:ty), $to:expr, $from:expr) => {
        impl ColumnValue for $type {
            fn write(value: Option<Self>) -> Param {
                Param::$variant(value.map($to))
            }

            fn read(row: &AnyRow, name: &str) -> Result<Option<Self>> {
                let raw: Option<$raw> = row.try_get(name).map_err(StoreError::unreadable)?;
                raw.map($from)
                    .map(|value| value.ok_or_else(|| StoreError::unreadable(name)))
                    .transpose()
            }
        }
    };
}

column!(i64, Integer(i64), i64::from, Some);
column!(i32, Integer(i64), i64::from, |raw| raw.try_into().ok());
column!(u32, Integer(i64), i64::from, |raw| raw.try_into().ok());
column!(u64, Integer(i64), u64::cast_signed, |raw| raw.try_into().ok());
column!(bool, Integer(i64), i64::from, |raw| Some(raw != 0));
column!(RunId, Integer(i64), |run| run.0, |raw| Some(RunId(raw)));
column!(JobKey, Integer(i64), |key| key.0, |raw| Some(JobKey(raw)));
column!(InstanceId, Integer(i64), |id| id.number().into(), |raw| raw.try_into().ok());
column!(Time, Integer(i64), |time| time.timestamp_micros(), Time::from_timestamp_micros);
column!(
    Duration,
    Integer(i64),
    |length| length.num_microseconds().unwrap_or(i64::MAX),
    |raw| Some(Duration::microseconds(raw))
);
column!(String, Text(String), String::from, Some);
column!(Outcome, Text(String), |outcome| outcome.to_string(), |raw| raw.parse().ok());
column!(Trigger, Text(String), |trigger| trigger.to_string(), |raw| raw.parse().ok());
column!(RequestQueue, Text(String), |queue| queue.to_string(), |raw| raw.parse().ok());
column!(chrono::NaiveDate, Text(String), |day| day.to_string(), |raw| raw.parse().ok());

pub(super) fn to_json(value: &impl Serialize) -> Param {
    Param::Text(serde_json::to_string(value).ok())
}
