//! Names for jobs whose source has none that would do.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

/// Leaves room for suffixes within a name's 200 bytes.
const LONGEST: usize = 80;

/// The text in lower case, changed no further than a name requires.
pub(super) fn lower_case(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(LONGEST)];
    start.trim().to_lowercase().replace(char::is_control, "-")
}

/// ASCII words joined by `-`, which need no quotes on a command line.
pub(super) fn slug(text: &str) -> String {
    lower_case(&slug::slugify(text))
}

/// A name for each `(name, suffix)`. All that share a name get their suffix, so none depends on their order.
pub(super) fn distinct(wanted: &[(String, impl Display)]) -> Vec<String> {
    let (mut seen, mut allocator) = (HashSet::new(), JobNameAllocator::default());
    let shared: HashSet<_> =
        wanted.iter().map(|(name, _)| name).filter(|name| !seen.insert(*name)).collect();
    let names = wanted.iter().map(|(name, suffix)| {
        if shared.contains(name) { format!("{name}-{suffix}") } else { name.clone() }
    });
    names.map(|name| allocator.claim(name)).collect()
}

/// The names that are taken, each with the last number that was added to it.
#[derive(Default)]
pub(super) struct JobNameAllocator(HashMap<String, usize>);

impl JobNameAllocator {
    /// The name itself if it is free, or else with `-2`, `-3` and so on.
    pub fn claim(&mut self, wanted: String) -> String {
        let mut number = self.0.get(&wanted).copied().unwrap_or(1);
        let mut name = wanted.clone();
        while self.0.contains_key(&name) {
            number += 1;
            name = format!("{wanted}-{number}");
        }
        self.0.insert(name.clone(), 1);
        self.0.insert(wanted, number);
        name
    }
}
