//! Reads one TOML table key by key. The keys asked for are the keys it may have.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::declarations::MAIN_ONLY;
use super::problem::{Diagnostics, suggestion};
use super::source::SourceSpan;

pub(super) type TomlValue<'a> = DeValue<'a>;

/// What other schedulers call one of lancio's keys.
struct ForeignKey {
    names: &'static [&'static str],
    /// The advice is right only for a table that takes this key.
    in_table_with: &'static str,
    instead: &'static str,
}

const FOREIGN_KEYS: [ForeignKey; 6] = [
    ForeignKey {
        names: &["on_failure", "on_error", "mailto", "notify"],
        in_table_with: "retries",
        instead: "an [[alert]], or a job with `after` and when = \"failure\"",
    },
    ForeignKey {
        names: &["schedule", "interval"],
        in_table_with: "every",
        instead: "`every`, `cooldown`, `at` or `cron`",
    },
    ForeignKey {
        names: &["depends", "depends_on", "needs"],
        in_table_with: "after",
        instead: "`after`",
    },
    ForeignKey {
        names: &["cmd", "run", "exec", "script"],
        in_table_with: "command",
        instead: "`command`",
    },
    ForeignKey {
        names: &["cwd", "workdir", "working_dir", "directory"],
        in_table_with: "dir",
        instead: "`dir`",
    },
    ForeignKey { names: &["environment"], in_table_with: "env", instead: "`env`" },
];

/// Room for all the keys that a job is asked for.
const JOB_KEYS_CAPACITY: usize = 80;

pub(super) struct TableReader<'a> {
    entries: &'a DeTable<'a>,
    pub place: SourceSpan,
    /// Where in the file its spans count from.
    offset: usize,
    pub diagnostics: &'a Diagnostics,
    known: Vec<&'static str>,
}

impl<'a> TableReader<'a> {
    /// `place` is where the text that was parsed begins.
    pub fn root(entries: &'a DeTable<'a>, place: SourceSpan, diagnostics: &'a Diagnostics) -> Self {
        Self { entries, offset: place.span.start, place, diagnostics, known: Vec::new() }
    }

    /// A copy for reading one job of the table, with room to note its keys.
    pub fn for_member(&self) -> Self {
        let mut known = Vec::with_capacity(JOB_KEYS_CAPACITY);
        known.extend(&self.known);
        Self { known, place: self.place.clone(), ..*self }
    }

    pub fn has(&self, key: &'static str) -> bool {
        self.value_of(key).is_some()
    }

    /// Where the key's value stands, or else the table's header.
    pub fn place_of(&self, key: &str) -> SourceSpan {
        self.entries.get(key).map_or_else(|| self.place.clone(), |value| self.locate(value))
    }

    /// Where `name` stands in the table that is the key's value. It is not the value, which may be a secret.
    pub fn place_within(&self, key: &str, name: &str) -> SourceSpan {
        let table = self.entries.get(key).and_then(|value| value.get_ref().as_table());
        let entry = table.and_then(|table| table.get_key_value(name));
        entry.map_or_else(|| self.place_of(key), |(name, _)| self.locate(name))
    }

    pub fn error(&self, key: &str, message: impl Into<String>) {
        self.diagnostics.error(self.place_of(key), message);
    }

    /// For the table as a whole.
    pub fn header_error(&self, message: impl Into<String>) {
        self.diagnostics.error(self.place.clone(), message);
    }

    /// Warns of a key that is given, and does nothing. `when` ends the sentence.
    pub fn warn_unless(&self, has_effect: bool, key: &'static str, when: &str) {
        if !has_effect && self.has(key) {
            self.diagnostics.warn(self.place_of(key), format!("`{key}` has no effect {when}"));
        }
    }

    /// None if the key is absent, or wrong and reported.
    pub fn get<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&TomlValue) -> Result<T, String>,
    ) -> Option<T> {
        let value = self.entry(key)?;
        self.reported(key, value, read(value.get_ref()))
    }

    pub fn require<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&TomlValue) -> Result<T, String>,
    ) -> Option<T> {
        if !self.has(key) {
            self.error(key, format!("this table has no `{key}`"));
        }
        self.get(key, read)
    }

    /// Overwrites `field` if the key is given.
    pub fn set<T>(
        &mut self,
        field: &mut T,
        key: &'static str,
        read: impl FnOnce(&TomlValue) -> Result<T, String>,
    ) {
        if let Some(value) = self.get(key, read) {
            *field = value;
        }
    }

    /// As [`Self::set`], for a field that may stay empty. `"none"` empties it.
    pub fn set_optional<T>(
        &mut self,
        field: &mut Option<T>,
        key: &'static str,
        read: impl FnOnce(&TomlValue) -> Result<T, String>,
    ) {
        self.set(field, key, |value| match value.as_str() {
            Some(text) if text.eq_ignore_ascii_case("none") => Ok(None),
            _ => read(value).map(Some),
        });
    }

    /// One value or a list of them.
    pub fn list<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&TomlValue) -> Result<T, String>,
    ) -> Option<Vec<T>> {
        let items = items(self.entry(key)?).iter();
        let read: Vec<_> =
            items.map(|item| self.reported(key, item, read(item.get_ref()))).collect();
        read.into_iter().collect()
    }

    /// As [`Self::list`], and refuses an empty one with the `consequence` that it would have.
    pub fn filled_list<T>(
        &mut self,
        key: &'static str,
        read: impl FnMut(&TomlValue) -> Result<T, String>,
        consequence: &str,
    ) -> Option<Vec<T>> {
        let items = self.list(key, read)?;
        if items.is_empty() {
            self.error(key, format!("`{key}` is an empty list, so {consequence}"));
            return None;
        }
        Some(items)
    }

    /// `[key]`
    pub fn table(&mut self, key: &'static str) -> Option<Self> {
        let value = self.entry(key)?;
        self.open(value, key, format_args!("a [{key}] table, or {key} = {{ NAME = VALUE }}"))
    }

    /// Each `[[key]]`.
    pub fn tables(
        &mut self,
        key: &'static str,
    ) -> impl ExactSizeIterator<Item = Option<Self>> + '_ {
        let tables = match self.entry(key).map(Spanned::get_ref) {
            Some(TomlValue::Array(tables)) => &tables[..],
            Some(_) => {
                self.error(key, format!("write [[{key}]], with two brackets on each side"));
                &[]
            }
            None => &[],
        };
        tables.iter().map(move |table| self.open(table, key, format_args!("a [[{key}]] table")))
    }

    /// Every key and value, for a table whose keys are the user's own.
    pub fn pairs<T>(self, read: impl Fn(&str, &TomlValue) -> Result<T, String>) -> Vec<T> {
        let pairs = self.entries.iter().filter_map(|(key, value)| {
            let read = read(key.get_ref(), value.get_ref());
            // The key is shown and not the value, which may be a secret.
            read.map_err(|error| self.diagnostics.error(self.locate(key), error)).ok()
        });
        pairs.collect()
    }

    /// For a table that is checked elsewhere.
    pub fn values(&self) -> impl Iterator<Item = (&str, &TomlValue<'a>)> {
        self.entries.iter().map(|(key, value)| (&**key.get_ref(), value.get_ref()))
    }

    /// Each table within one whose keys are the user's own.
    pub fn named_tables(&self, example: &'static str) -> impl Iterator<Item = (&'a str, Self)> {
        self.entries.iter().filter_map(move |(key, value)| {
            let name: &str = key.get_ref();
            let table = value
                .get_ref()
                .as_table()
                .ok_or_else(|| format!("expected a table, such as {example}"));
            let (entries, place) = (self.reported(name, value, table)?, self.locate(key));
            Some((name, Self { entries, place, known: Vec::new(), ..*self }))
        })
    }

    /// Refuses keys that are right elsewhere.
    pub fn forbid(&mut self, keys: &[&'static str], why: &str) {
        for key in keys {
            if self.has(key) {
                self.known.push(key);
                self.error(key, format!("`{key}` {why}"));
            }
        }
    }

    /// For keys that cannot be judged until another error is mended.
    pub fn pass_over(&mut self, keys: &[&'static str]) {
        self.known.extend(keys);
    }

    /// Reports every key that nobody asked for.
    pub fn finish(self) {
        for key in self.entries.keys().filter(|key| !self.known.contains(&key.get_ref().as_ref())) {
            let name = key.get_ref();
            let advice = if MAIN_ONLY.contains(&name.as_ref()) {
                " in this table: a top-level key stands above the first table".into()
            } else if let Some(ForeignKey { instead, .. }) = FOREIGN_KEYS
                .iter()
                .find(|it| it.names.contains(&&**name) && self.known.contains(&it.in_table_with))
            {
                format!("; use {instead}")
            } else {
                suggestion(name, self.known.iter().copied())
            };
            self.diagnostics.error(self.locate(key), format!("unknown key `{name}`{advice}"));
        }
    }

    fn entry(&mut self, key: &'static str) -> Option<&'a Spanned<TomlValue<'a>>> {
        self.known.push(key);
        self.value_of(key)
    }

    /// A table has few keys and is asked for many, so comparing is quicker than hashing.
    /// That holds only for lancio's own keys, whose number is fixed.
    fn value_of(&self, key: &'static str) -> Option<&'a Spanned<TomlValue<'a>>> {
        self.entries.iter().find(|(name, _)| name.get_ref() == key).map(|(_, value)| value)
    }

    fn open(
        &self,
        value: &'a Spanned<TomlValue<'a>>,
        key: &str,
        expected: std::fmt::Arguments,
    ) -> Option<Self> {
        let table = value.get_ref().as_table().ok_or_else(|| format!("expected {expected}"));
        let (entries, place) = (self.reported(key, value, table)?, self.locate(value));
        Some(Self { entries, place, known: Vec::new(), ..*self })
    }

    fn reported<T>(
        &self,
        key: &str,
        value: &Spanned<TomlValue>,
        read: Result<T, String>,
    ) -> Option<T> {
        read.map_err(|error| {
            self.diagnostics.error(self.locate(value), format!("`{key}`: {error}"))
        })
        .ok()
    }

    fn locate<T>(&self, item: &Spanned<T>) -> SourceSpan {
        SourceSpan::shifted(self.place.file, item.span(), self.offset)
    }
}

fn items<'v, 'a>(value: &'v Spanned<TomlValue<'a>>) -> &'v [Spanned<TomlValue<'a>>] {
    match value.get_ref() {
        TomlValue::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}
