//! Reads a file that people wrote: up to a limit, and as text.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::Encoding;

/// Bytes that the encoding has no character for.
pub struct MalformedText {
    /// From 1.
    pub line: usize,
    pub encoding: &'static Encoding,
}

/// None if there is more than `most_bytes`, of which the rest is left unread.
pub fn read_at_most(source: impl Read, most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(most_bytes + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= most_bytes).then_some(bytes))
}

/// A byte-order mark overrules `encoding`.
pub fn decode<'a>(
    bytes: &'a [u8],
    encoding: &'static Encoding,
) -> Result<Cow<'a, str>, MalformedText> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    if is_malformed {
        let text = with_unix_line_ends(&text);
        let sound_lines = text.lines().take_while(|line| !line.contains('\u{fffd}'));
        return Err(MalformedText { line: sound_lines.count() + 1, encoding });
    }
    Ok(text)
}

pub fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
