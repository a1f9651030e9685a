//! Errors and warnings, each with its file, line and offending text.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::source::{SourceFile, SourceSpan};
use crate::secrets::has_secret_name;

/// How much of a long line is kept on each side of the offending text.
const CONTEXT_BYTES: usize = 200;
/// How far before the offending text a secret may begin. A webhook's URL is longer than the context.
const LONGEST_SECRET: usize = 4 << 10;
const KEY_ENDS: [char; 4] = ['=', ':', ' ', '\t'];
const MOST_ERRORS_WITH_SUGGESTIONS: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigProblem {
    pub message: String,
    excerpt: Option<SourceExcerpt>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct SourceExcerpt {
    path: String,
    line: usize,
    text: String,
    span: Range<usize>,
}

impl ConfigProblem {
    fn at(source: &SourceFile, place: &SourceSpan, message: String) -> Self {
        let (line, extent) = source.line_at(place.span.start);
        let within =
            |offset: usize| source.text.floor_char_boundary(offset.clamp(extent.start, extent.end));
        let (start, end) = (within(place.span.start), within(place.span.end));
        let searched = within(start.saturating_sub(LONGEST_SECRET))..within(start + CONTEXT_BYTES);
        let earlier = source.text.floor_char_boundary(start.saturating_sub(LONGEST_SECRET));
        let secret = if ends_in_secret(&source.text[earlier..searched.start]) {
            Some(searched.start)
        } else {
            secret_start(&source.text[searched.clone()]).map(|at| searched.start + at)
        };
        let (until, ellipsis) = secret.map_or((searched.end, ""), |secret| (secret, "…"));
        let from = within(start.min(until).saturating_sub(CONTEXT_BYTES)).max(searched.start);
        let text = format!("{}{ellipsis}", &source.text[from..until]);
        let mark = |offset: usize| text.floor_char_boundary(offset - from);
        let span = mark(start)..mark(end);
        let path = source.path.display().to_string();
        Self { message, excerpt: Some(SourceExcerpt { path, line, text, span }) }
    }

    pub fn render_as_warning(&self) -> String {
        self.render(Level::WARNING)
    }

    fn render(&self, level: Level<'static>) -> String {
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(SourceExcerpt { path, line, text, span }) = &self.excerpt {
            let snippet = Snippet::source(text).path(path).line_start(*line);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(span.clone())));
        }
        Renderer::plain().render(&[group])
    }
}

/// Where the line could go on to a secret, or to a URL that is one.
fn secret_start(line: &str) -> Option<usize> {
    let lowered = line.to_ascii_lowercase();
    let markers = ["postgres:", "postgresql:", "password"].into_iter();
    let ends = markers.filter_map(|marker| Some(lowered.find(marker)? + marker.len()));
    let value = lowered.match_indices(KEY_ENDS).find(|&(at, end)| match end {
        "=" | ":" => ends_in_secret_key(&lowered[..at]),
        // In a line that is not TOML, the value may follow its key with no sign.
        _ => !lowered[at + 1..].starts_with(KEY_ENDS) && last_key(&lowered[..at]).any(is_secret),
    });
    ends.chain(lowered.find("://")).chain(value.map(|(at, _)| at + 1)).min()
}

/// Whether the text ends within a secret that takes several lines.
fn ends_in_secret(text: &str) -> bool {
    let openings = ["\"\"\"", "'''"].into_iter().filter_map(|quotes| text.rsplit_once(quotes));
    openings.filter_map(|(before, _)| before.trim_end().strip_suffix('=')).any(ends_in_secret_key)
}

fn ends_in_secret_key(text: &str) -> bool {
    let is_url = |part: &str| ["webhook", "ping", "url"].iter().any(|url| part.ends_with(url));
    last_key(text).any(|part| is_url(part) || is_secret(part))
}

/// The parts of the dotted key in which the text ends.
fn last_key(text: &str) -> impl Iterator<Item = &str> {
    let ends_key = |c: char| !c.is_alphanumeric() && !"_.\"'".contains(c);
    text.trim_end().rsplit(ends_key).next().unwrap_or_default().split(['.', '"', '\''])
}

fn is_secret(name: &str) -> bool {
    // Those two list names.
    has_secret_name(name.as_bytes()) && !["secrets", "not_secret"].contains(&name)
}

impl From<String> for ConfigProblem {
    fn from(message: String) -> Self {
        Self { message, excerpt: None }
    }
}

/// One line, for logs and JSON.
impl fmt::Display for ConfigProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(SourceExcerpt { path, line, .. }) = &self.excerpt {
            write!(f, "{path}:{line}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Why a configuration is refused.
#[derive(Debug)]
pub struct ConfigErrors(pub Vec<ConfigProblem>);

impl ConfigErrors {
    /// For a terminal, with the offending text underlined.
    pub fn render(&self) -> String {
        let errors: Vec<_> = self.0.iter().map(|problem| problem.render(Level::ERROR)).collect();
        errors.join("\n\n")
    }
}

impl From<String> for ConfigErrors {
    fn from(message: String) -> Self {
        Self(vec![message.into()])
    }
}

impl fmt::Display for ConfigErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(ConfigProblem::to_string).collect();
        f.write_str(&lines.join("; "))
    }
}

/// What reading has turned up so far. Reading goes on past an error, to show all at once.
#[derive(Default)]
pub(super) struct Diagnostics {
    errors: RefCell<Vec<(SourceSpan, String)>>,
    warnings: RefCell<Vec<(SourceSpan, String)>>,
    /// By file and line. Whatever else is wrong on such a line is most likely a consequence.
    syntax_errors: RefCell<BTreeMap<(usize, usize), (SourceSpan, String)>>,
}

impl Diagnostics {
    pub fn error(&self, place: SourceSpan, message: impl Into<String>) {
        self.errors.borrow_mut().push((place, message.into()));
    }

    pub fn syntax_error(&self, source: &SourceFile, place: SourceSpan, message: &str) {
        let (number, extent) = source.line_at(place.span.start);
        self.syntax_errors.borrow_mut().entry((place.file, number)).or_insert_with(|| {
            let lookalike = lookalike_in(&source.text[extent]);
            (
                place,
                lookalike.map_or(message.to_owned(), |it| format!("{message}; this line has {it}")),
            )
        });
    }

    pub fn warn(&self, place: SourceSpan, message: impl Into<String>) {
        self.warnings.borrow_mut().push((place, message.into()));
    }

    pub fn error_count(&self) -> usize {
        self.errors.borrow().len()
    }

    /// As [`suggestion`], for names so many that a flood of errors cannot afford one each.
    pub fn suggestion<'a>(&self, word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
        if self.error_count() < MOST_ERRORS_WITH_SUGGESTIONS {
            suggestion(word, known)
        } else {
            String::new()
        }
    }

    /// The errors, for a text that is in no file.
    pub fn messages(&self) -> Vec<String> {
        self.errors.take().into_iter().map(|(_, message)| message).collect()
    }

    /// The warnings, or the errors if there are any; either in file order.
    pub fn conclude(&self, sources: &[&SourceFile]) -> Result<Vec<ConfigProblem>, ConfigErrors> {
        let locate = |mut found: Vec<(SourceSpan, String)>| -> Vec<ConfigProblem> {
            found.sort_by_key(|(place, _)| (place.file, place.span.start));
            found.dedup();
            found
                .into_iter()
                .map(|(place, text)| ConfigProblem::at(sources[place.file], &place, text))
                .collect()
        };
        let (mut errors, syntax_errors) = (self.errors.take(), self.syntax_errors.take());
        errors.retain(|(SourceSpan { file, span }, _)| {
            !syntax_errors.contains_key(&(*file, sources[*file].line_at(span.start).0))
        });
        // What follows a broken secret may be the rest of it, so the file's later errors wait.
        let mut last_shown = BTreeMap::new();
        for (place, message) in syntax_errors.into_values() {
            let source = sources[place.file];
            let (_, line) = source.line_at(place.span.start);
            // With a blank, since a key may lack all that should follow it.
            if secret_start(&format!("{} ", source.text[line.clone()].trim_end())).is_some() {
                last_shown.entry(place.file).or_insert(line.end);
            }
            errors.push((place, message));
        }
        errors.retain(|(at, _)| last_shown.get(&at.file).is_none_or(|end| at.span.start <= *end));
        if errors.is_empty() {
            Ok(locate(self.warnings.take()))
        } else {
            Err(ConfigErrors(locate(errors)))
        }
    }
}

/// "; did you mean …?", if one of `known` is close to `word`.
pub(super) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase();
    let typos = |name: &str| {
        let name = name.to_lowercase();
        let (typos, shorter) = (strsim::osa_distance(&word, &name), word.len().min(name.len()));
        let stem = word.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
        (typos <= (shorter / 3).max(1) || (stem >= 4 && stem + 1 >= shorter)).then_some(typos)
    };
    let nearest = known.into_iter().filter_map(|name| Some((typos(name)?, name))).min();
    nearest.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// Names a character that comes with text copied from a web page, and looks like a plain one.
pub fn lookalike_in(text: &str) -> Option<String> {
    text.chars().find_map(|c| {
        let (what, plain) = match c {
            '\u{200b}' | '\u{feff}' => ("an invisible character", "nothing"),
            '“' | '”' | '‘' | '’' => ("a curly quote", "a straight one"),
            _ if c.is_whitespace() && !c.is_ascii() => ("a no-break space", "a plain space"),
            _ => return None,
        };
        Some(format!("{what} (U+{:04X}): put {plain} in its place", u32::from(c)))
    })
}

#[cfg(test)]
mod tests {
    use crate::settings::{SettingsOverrides, load};

    #[test]
    fn an_error_at_the_end_of_a_long_url_does_not_show_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let url = format!("https://example.com/{}?sig=sesame", "é".repeat(200));
        std::fs::write(&file, format!("[[alert]]\nwebhook = \"{url}\n")).unwrap();
        let shown = load(file.path(), &SettingsOverrides::default(), None).err().unwrap().render();
        assert!(shown.contains("webhook =…") && !shown.contains("sesame"), "{shown}");
    }

    #[test]
    fn an_error_does_not_show_the_value_of_a_variable_with_a_secret_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for line in [
            "env.API_TOKEN = 'sesame",
            "env = { A = '1', 'db_pass' = 'sesame', B }",
            "env.API_TOKEN: 'sesame'",
            "env = { API_TOKEN: 'sesame' }",
            "  env.API_TOKEN 'sesame'",
            "env = { API_TOKEN 'sesame' }",
            "export API_TOKEN 'sesame'",
            "export API_TOKEN sesame",
            "env.API_TOKEN\n  'sesame'",
            "env.API_TOKEN = # new\n  'sesame'",
            "env.DB = 'postgres://u:open\nsesame@h/d'",
            "env.API_TOKEN =\n  'sesame'",
            "env.API_TOKEN = \"open\nplease\nsesame\"",
            "env.API_TOKEN.value = 'sesame",
            "env.API_TOKEN = \"\"\"\nopen\nsesame\\q\n\"\"\"",
        ] {
            std::fs::write(&file, format!("[[job]]\n{line}\n")).unwrap();
            let errors = load(file.path(), &SettingsOverrides::default(), None).err().unwrap();
            assert!(!errors.render().contains("sesame"), "{}", errors.render());
        }
    }

    #[test]
    fn the_line_after_a_secret_of_several_lines_is_shown() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "[[job]]\nenv.API_TOKEN = '''\nc2VzYW1l\n'''\nevery = often\n")
            .unwrap();
        let shown = load(file.path(), &SettingsOverrides::default(), None).err().unwrap().render();
        assert!(shown.contains("every = often"), "{shown}");
    }
}
