//! `[pools]`, and a job's `uses`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::problem::suggestion;
use super::table::{TableReader, TomlValue};
use super::values;
use crate::model::PoolUse;

/// The size of each.
pub(super) type Pools = BTreeMap<String, u32>;

pub(super) fn read(main: &mut TableReader) -> Pools {
    let pool = |name: &str, size: &TomlValue| {
        values::check_value_name(name, "a pool")?;
        Ok((name.to_owned(), places(size).map_err(|error| format!("the pool `{name}`: {error}"))?))
    };
    main.table("pools").into_iter().flat_map(|table| table.pairs(pool)).collect()
}

/// A pool's name, a list of names, or a table with the places of each.
pub(super) fn uses(value: &TomlValue, pools: &Pools) -> Result<Arc<[PoolUse]>, String> {
    let mut wanted: Vec<_> = match value {
        TomlValue::Table(table) => {
            let pairs = table
                .iter()
                .map(|(name, count)| Ok((name.get_ref().to_string(), places(count.get_ref())?)));
            pairs.collect::<Result<_, String>>()?
        }
        TomlValue::Array(names) => names
            .iter()
            .map(|name| Ok((values::text(name.get_ref())?, 1)))
            .collect::<Result<_, String>>()?,
        _ if value
            .as_str()
            .is_some_and(|name| name.eq_ignore_ascii_case("none") && !pools.contains_key(name)) =>
        {
            Vec::new()
        }
        _ => vec![(values::text(value)?, 1)],
    };
    wanted.sort();
    if let Some([(pool, _), _]) = wanted.array_windows().find(|[a, b]| a.0 == b.0) {
        return Err(format!("{pool:?} is named twice; for two places, write {{ {pool} = 2 }}"));
    }
    let declared = |(pool, places): (String, u32)| match pools.get(&pool) {
        Some(&size) if places <= size => Ok(PoolUse { pool, places, size }),
        Some(size) => {
            Err(format!("it needs {places} places of the pool {pool:?}, which has only {size}"))
        }
        None => Err(format!(
            "[pools] has no pool {pool:?}{}",
            suggestion(&pool, pools.keys().map(String::as_str))
        )),
    };
    wanted.into_iter().map(declared).collect()
}

fn places(value: &TomlValue) -> Result<u32, String> {
    values::count(value)
        .ok()
        .filter(|count| *count > 0)
        .ok_or("expected a whole number from 1".into())
}
