//! A job's definition as TOML: the file, `job export` and `job put` all have it in the same form.

use std::path::Path;

use serde_json::Value;
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table};

use super::ConfigErrors;
use super::document::TomlDocument;
use super::problem::Diagnostics;
use super::source::SourceFile;
use super::table::{TableReader, TomlValue};
use super::values;
use crate::model::JobDefinition;

/// Each `[[job]]` of the file, with its name.
pub fn read_definitions(
    file: &Path,
    called: &Path,
) -> Result<Vec<(String, JobDefinition)>, ConfigErrors> {
    let (source, diagnostics) = (SourceFile::read(file, called, 0)?, Diagnostics::default());
    let (document, mut found) = (TomlDocument::new(&source, 0, &diagnostics), Vec::new());
    for part in document.pieces().chain([document.rest()]) {
        let mut table = part.table();
        found.extend(table.tables("job").flatten().filter_map(definition_in));
        table.finish();
    }
    diagnostics.conclude(&[&source]).map(|_| found)
}

/// One `[[job]]` table.
pub fn definition_text(name: &str, definition: &JobDefinition) -> Result<String, String> {
    let mut table = Table::from_iter([("name", name)]);
    let mut keys = definition_table(definition)?;
    table.extend(
        keys.remove_entry("template")
            .into_iter()
            .chain(keys.into_iter().map(|(key, item)| (key.into(), item))),
    );
    let jobs = Item::from(ArrayOfTables::from_iter([table]));
    Ok(DocumentMut::from(Table::from_iter([("job", jobs)])).to_string())
}

pub(super) fn definition_in(mut table: TableReader) -> Option<(String, JobDefinition)> {
    let name = table.require("name", values::name)?;
    let keys = table.values().filter(|(key, _)| *key != "name");
    Some((name, JobDefinition(keys.map(|(key, value)| (key.to_owned(), as_json(value))).collect())))
}

pub(super) fn definition_table(definition: &JobDefinition) -> Result<Table, String> {
    let key = |(key, value): (&String, _)| {
        Ok((key.clone(), as_toml(value, 2).map_err(|error| format!("`{key}`: {error}"))?))
    };
    definition.0.iter().map(key).collect()
}

fn as_json(value: &TomlValue) -> Value {
    match value {
        TomlValue::Boolean(flag) => (*flag).into(),
        TomlValue::Integer(_) => values::integer(value).ok().into(),
        TomlValue::Array(items) => items.iter().map(|item| as_json(item.get_ref())).collect(),
        TomlValue::Table(table) => {
            table.iter().map(|(key, it)| (&**key.get_ref(), as_json(it.get_ref()))).collect()
        }
        _ => values::written(value).ok().into(),
    }
}

/// `levels` counts the value itself.
fn as_toml(value: &Value, levels: u8) -> Result<toml_edit::Value, String> {
    Ok(match value {
        Value::String(text) => text.into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) if number.is_i64() => number.as_i64().unwrap_or_default().into(),
        Value::Array(items) if levels > 1 => {
            items.iter().map(|it| as_toml(it, levels - 1)).collect::<Result<_, _>>()?
        }
        Value::Object(keys) if levels > 1 => {
            let keys = keys.iter().map(|(key, it)| Ok((key, as_toml(it, levels - 1)?)));
            keys.collect::<Result<InlineTable, String>>()?.into()
        }
        _ => return Err("expected text in quotes, a whole number, true or false".into()),
    })
}
