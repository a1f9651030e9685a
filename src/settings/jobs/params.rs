//! `params.NAME = { … }`

use crate::model::{Parameter, ValueRule, WholePattern};
use crate::settings::table::TableReader;
use crate::settings::values;

#[derive(Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum ValueType {
    Text,
    Integer,
    Bool,
    Date,
}

/// Sorted by name.
#[expect(clippy::needless_pass_by_value, reason = "it is the table's last use")]
pub(super) fn read(table: TableReader) -> Vec<Parameter> {
    let mut params: Vec<_> = table
        .named_tables(r#"{ pattern = "[a-z]+", default = "abc" }"#)
        .filter_map(|(name, table)| parameter(name, table))
        .collect();
    params.sort_by(|a, b| a.name.cmp(&b.name));
    params
}

fn parameter(name: &str, mut table: TableReader) -> Option<Parameter> {
    if let Err(error) = values::check_value_name(name, "a parameter") {
        table.header_error(error);
    }
    let (description, rule) = (table.get("description", values::text), rule(name, &mut table));
    let mut parameter =
        rule.map(|rule| Parameter { name: name.into(), description, default: None, rule });
    let default = table.get("default", |value| {
        let text = values::parameter_value(value)?;
        parameter
            .as_ref()
            .map_or(Ok(String::new()), |it| it.read(&text).map_err(|rule| format!("it {rule}")))
    });
    table.finish();
    if let Some(parameter) = &mut parameter {
        parameter.default = default;
    }
    parameter
}

fn rule(name: &str, table: &mut TableReader) -> Option<ValueRule> {
    let kind =
        if table.has("type") { table.get("type", values::choice) } else { Some(ValueType::Text) };
    let Some(kind) = kind else {
        table.pass_over(&["choices", "pattern", "min", "max"]);
        return None;
    };
    if !matches!(kind, ValueType::Text) {
        table.forbid(&["choices", "pattern"], "is for a parameter of the type `text`");
    }
    if !matches!(kind, ValueType::Integer) {
        table.forbid(&["min", "max"], "is for a parameter of the type `integer`");
    }
    match kind {
        ValueType::Bool => Some(ValueRule::Bool),
        ValueType::Date => Some(ValueRule::Date),
        ValueType::Integer => {
            let (min, max) = (table.get("min", values::integer), table.get("max", values::integer));
            if min.zip(max).is_some_and(|(min, max)| min > max) {
                table.error("max", "`max` is below `min`");
            }
            Some(ValueRule::Integer { min, max })
        }
        ValueType::Text => {
            if table.has("choices") == table.has("pattern") {
                table.error(
                    "pattern",
                    format!("the text parameter `{name}` needs either `choices` or a `pattern`"),
                );
            }
            let choices =
                table.filled_list("choices", values::parameter_value, "no value could be given");
            let pattern = table.get("pattern", |value| WholePattern::new(values::text(value)?));
            choices.map(ValueRule::Choices).or(pattern.map(ValueRule::Pattern))
        }
    }
}
