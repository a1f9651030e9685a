//! What may be a queue's name, an item and a result.

use std::borrow::Cow;

use crate::store::queue::NewItem;

pub const MOST_ITEM_BYTES: usize = 64 << 10;
pub const MOST_RESULT_BYTES: usize = 1 << 20;
/// The last 256 characters of Unicode, which are for private use, stand for bytes. This is stored.
const FIRST_STAND_IN: u32 = 0x10_ff00;
const MOST_NAME_BYTES: usize = 200;
/// How much of a refused item is kept, to know it by.
const EXCERPT_CHARS: usize = 60;

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > MOST_NAME_BYTES || name.contains(char::is_control) {
        return Err("a queue's name has 1 to 200 bytes, and no control characters".into());
    }
    Ok(())
}

pub fn new_item(bytes: &[u8]) -> NewItem {
    checked_item(escape(bytes), bytes)
}

/// For an item that is stored already, or comes as text.
pub(super) fn stored_item(bytes: Vec<u8>) -> NewItem {
    match String::from_utf8(bytes) {
        Ok(text) => checked_item(text.clone(), &unescape(&text)),
        Err(error) => new_item(error.as_bytes()),
    }
}

fn checked_item(text: String, bytes: &[u8]) -> NewItem {
    let fault = match bytes {
        _ if bytes.len() > MOST_ITEM_BYTES => "is longer than the limit of 64 KiB",
        _ if bytes.contains(&0) => {
            "holds a NUL byte, which no argument can; if NUL separates the items, give -0"
        }
        _ => return NewItem { text, refusal: None },
    };
    NewItem { text: excerpt(&text), refusal: Some(format!("the item {fault}")) }
}

pub(super) fn result(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MOST_RESULT_BYTES {
        return Err("its result is longer than the limit of 1 MiB".into());
    }
    Ok(escape(bytes))
}

/// Any bytes as text that both databases can hold. Text without a NUL stays as it is.
pub(crate) fn escape(bytes: &[u8]) -> String {
    let stand_in = |byte: u8| char::from_u32(FIRST_STAND_IN + u32::from(byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c == '\0' || byte_of(c).is_some() {
                text.extend(c.to_string().bytes().filter_map(stand_in));
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(stand_in));
    }
    text
}

pub(crate) fn unescape(text: &str) -> Cow<'_, [u8]> {
    if is_plain(text) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match byte_of(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

/// Whether it has no escaped bytes.
pub(crate) fn is_plain(text: &str) -> bool {
    text.is_ascii() || text.chars().all(|c| byte_of(c).is_none())
}

/// With each byte that is no text spelled as `\xe9`.
pub(crate) fn readable(text: &str) -> Cow<'_, str> {
    let spell = |c| byte_of(c).map_or(c.to_string(), |byte| format!("\\x{byte:02x}"));
    if is_plain(text) { text.into() } else { text.chars().map(spell).collect() }
}

fn byte_of(c: char) -> Option<u8> {
    u32::from(c).checked_sub(FIRST_STAND_IN)?.try_into().ok()
}

/// Enough of an item to know it by in a message.
pub(crate) fn excerpt(text: &str) -> String {
    readable(&shortened(text, EXCERPT_CHARS)).into()
}

/// The start of any text, in a form that both databases can hold.
pub(crate) fn shortened(text: &str, most_chars: usize) -> String {
    let cut = text.char_indices().nth(most_chars);
    cut.map_or(text.into(), |(end, _)| format!("{}…", &text[..end])).replace('\0', "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; 6] =
            [b"a", b"\0", b"\xe9", b"\xf4\x8f", "è".as_bytes(), "\u{10ffe9}".as_bytes()];
        for _ in 0..2000 {
            let bytes: Vec<_> =
                (0..random.usize(..6)).flat_map(|_| pieces[random.usize(..6)]).copied().collect();
            let text = escape(&bytes);
            assert_eq!((&*unescape(&text), text.contains('\0')), (&*bytes, false));
        }
        assert_eq!(readable(&escape(b"caff\xe8 \xc3\xa8")), "caff\\xe8 è");
    }
}
