//! What may be a queue's name, an item and a result.

use crate::store::queue::NewItem;

pub const MOST_ITEM_BYTES: usize = 64 << 10;
pub const MOST_RESULT_BYTES: usize = 1 << 20;
const MOST_NAME_BYTES: usize = 200;
/// How much of a refused item is kept, to know it by.
const EXCERPT_CHARS: usize = 60;

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > MOST_NAME_BYTES || name.contains(char::is_control) {
        return Err("a queue's name has 1 to 200 bytes, and no control characters".into());
    }
    Ok(())
}

pub fn new_item(bytes: Vec<u8>) -> NewItem {
    let checked = if bytes.len() > MOST_ITEM_BYTES {
        Err((bytes, "is longer than the limit of 64 KiB"))
    } else {
        as_text(bytes)
    };
    match checked {
        Ok(text) => NewItem { text, refusal: None },
        Err((bytes, fault)) => NewItem {
            text: excerpt(&String::from_utf8_lossy(&bytes)),
            refusal: Some(format!("the item {fault}")),
        },
    }
}

pub(super) fn result(bytes: Vec<u8>) -> Result<String, String> {
    if bytes.len() > MOST_RESULT_BYTES {
        return Err("its result is longer than the limit of 1 MiB".into());
    }
    as_text(bytes).map_err(|(_, fault)| format!("its result {fault}"))
}

/// Neither a command's argument nor PostgreSQL's text can hold a NUL.
fn as_text(bytes: Vec<u8>) -> Result<String, (Vec<u8>, &'static str)> {
    if bytes.contains(&0) {
        return Err((bytes, "is not text: it holds a NUL byte"));
    }
    String::from_utf8(bytes).map_err(|error| (error.into_bytes(), "is not UTF-8 text"))
}

/// Enough of an item to know it by in a message.
pub(crate) fn excerpt(text: &str) -> String {
    shortened(text, EXCERPT_CHARS)
}

/// The start of any text, in a form that both databases can hold.
pub(crate) fn shortened(text: &str, most_chars: usize) -> String {
    let cut = text.char_indices().nth(most_chars);
    cut.map_or(text.into(), |(end, _)| format!("{}…", &text[..end])).replace('\0', "\u{fffd}")
}
