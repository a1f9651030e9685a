//! One schedule's JSON object, with its place in the file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::import::input::{ImportLocation, quoted, without_nul};
use crate::import::{ImportFile, Result};
use crate::log::some_of;
use crate::settings::lookalike_in;

const MOST_WRAPPERS: usize = 4;

pub(super) struct DataCouplerRecord<'a> {
    /// Where the object begins.
    pub place: ImportLocation<'a>,
    /// Those that are neither null nor blank.
    fields: Vec<RecordField<'a>>,
}

/// Numbers and booleans are kept as text too, since a dump of the database quotes them freely.
pub(super) struct RecordField<'a> {
    pub place: ImportLocation<'a>,
    pub key: String,
    pub text: String,
    is_nested: bool,
}

/// One object, a list of them, or an object with such a list in it.
pub(super) fn records(input: &ImportFile) -> Result<Vec<DataCouplerRecord<'_>>> {
    let line_ends: Vec<_> = input.text.match_indices('\n').map(|(offset, _)| offset).collect();
    // A raw value borrows from the text, so its address tells its line.
    let place_of = |raw: &RawValue| {
        let offset = raw.get().as_ptr().addr() - input.text.as_ptr().addr();
        input.line(line_ends.partition_point(|end| *end < offset) + 1)
    };
    let root: &RawValue = serde_json::from_str(&input.text).map_err(|error| {
        let line = input.text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let lookalike =
            lookalike_in(line).map(|it| format!("; this line has {it}")).unwrap_or_default();
        input.line(error.line()).error(format!("this is not JSON: {error}{lookalike}"))
    })?;
    let objects = schedules_in(root, MOST_WRAPPERS).map_err(|cause| place_of(root).error(cause))?;
    let records = objects.into_iter().map(|object: &RawValue| {
        let place = place_of(object);
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object.get())
            .map_err(|_| place.error("expected a schedule, as an object in { }"))?;
        let fields = fields.into_iter().map(|(key, raw)| RecordField::new(place_of(raw), key, raw));
        let mut fields: Vec<_> = fields.collect::<Result<_>>()?;
        fields.retain(|field| !field.text.is_empty());
        Ok(DataCouplerRecord { place, fields })
    });
    records.collect()
}

fn schedules_in(json: &RawValue, depth: usize) -> Result<Vec<&RawValue>> {
    let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()) else {
        return Ok(serde_json::from_str(json.get()).unwrap_or_else(|_| vec![json]));
    };
    let plain = |key: &str| key.replace('_', "").to_lowercase();
    let is_schedule =
        fields.keys().any(|key| ["profileid", "scheduletype"].contains(&&*plain(key)));
    let mut inner: Vec<_> =
        fields.iter().filter(|(_, value)| value.get().starts_with(['[', '{'])).collect();
    if inner.iter().any(|(key, _)| plain(key).ends_with("schedules")) {
        inner.retain(|(key, _)| plain(key).ends_with("schedules"));
    }
    match inner[..] {
        _ if is_schedule || inner.is_empty() || depth == 0 => Ok(vec![json]),
        [(_, only)] => schedules_in(only, depth - 1),
        _ => {
            let keys: Vec<_> = inner.iter().map(|(key, _)| quoted(key)).collect();
            Err(format!("the schedules could be in {}: keep just their list", some_of(&keys, 5)))
        }
    }
}

impl DataCouplerRecord<'_> {
    pub fn fields(&self) -> &[RecordField<'_>] {
        &self.fields
    }

    pub fn get(&self, key: &str) -> Result<Option<&RecordField<'_>>> {
        let mut matches = self.fields.iter().filter(|field| field.is(key));
        match (matches.next(), matches.next()) {
            (_, Some(again)) => Err(again.place.error(format_args!("{key} is given twice"))),
            (Some(field), _) if field.is_nested => Err(field.refusal("one plain value")),
            (field, _) => Ok(field),
        }
    }

    pub fn require(&self, key: &str) -> Result<&RecordField<'_>> {
        self.get(key)?.ok_or_else(|| self.place.error(format_args!("this schedule has no {key}")))
    }
}

impl<'a> RecordField<'a> {
    fn new(place: ImportLocation<'a>, key: String, raw: &RawValue) -> Result<Self> {
        let refusal = |cause: String| place.error(format_args!("{key}: {cause}"));
        let text = match serde_json::from_str(raw.get()).map_err(|e| refusal(e.to_string()))? {
            Value::Null => String::new(),
            Value::String(text) => without_nul(text.trim()).map_err(refusal)?.to_owned(),
            _ => raw.get().to_owned(),
        };
        Ok(Self { place, key, text, is_nested: raw.get().starts_with(['{', '[']) })
    }

    /// `ProfileId` is also `profileId` and `profile_id`, depending on what wrote the file.
    pub fn is(&self, key: &str) -> bool {
        self.key.replace('_', "").eq_ignore_ascii_case(key)
    }

    pub fn refusal(&self, expected: &str) -> String {
        self.place.error(format_args!(
            "{} is {}: expected {expected}",
            self.key,
            quoted(&self.text)
        ))
    }

    /// Text as it is, and a number without decimals that are zero.
    pub fn identifier(&self) -> &str {
        let whole = self.text.strip_suffix(".0").filter(|whole| whole.parse::<u64>().is_ok());
        whole.unwrap_or(&self.text)
    }

    pub fn number(&self, allowed: RangeInclusive<u32>) -> Result<u32> {
        self.identifier().parse().ok().filter(|number| allowed.contains(number)).ok_or_else(|| {
            self.refusal(&format!("a whole number from {} to {}", allowed.start(), allowed.end()))
        })
    }

    pub fn flag(&self) -> Result<bool> {
        match self.text.to_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(self.refusal("true or false")),
        }
    }
}
