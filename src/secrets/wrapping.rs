//! Finds the line breaks that `base64` and mail put into a long run of base64.

/// Encoders break their lines at 60, 64 or 76.
const SHORTEST_LINE: usize = 60;

/// How far into a line of base64 a stream is.
#[derive(Clone, Copy, Default)]
pub(super) struct Base64Wrapping {
    column: usize,
    is_after_return: bool,
}

impl Base64Wrapping {
    /// Takes in the next byte, and returns whether it is part of such a break.
    pub fn is_break(&mut self, byte: u8) -> bool {
        let Self { column, is_after_return } = std::mem::take(self);
        match byte {
            b'\n' => return is_after_return || column >= SHORTEST_LINE,
            b'\r' => self.is_after_return = column >= SHORTEST_LINE,
            b'+' | b'/' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
                self.column = column + 1
            }
            _ => {}
        }
        self.is_after_return
    }
}
