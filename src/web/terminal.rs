//! Output as a terminal would show it: colours kept, and what was written over gone.

use std::borrow::Cow;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use crate::log::printable;

/// A move of the cursor goes no further, since the gap must be filled.
const WIDEST_MOVE: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct TextStyle {
    /// From 1 for red to 6 for cyan. Black and white are left to the page's theme.
    pub colour: Option<u8>,
    pub is_bold: bool,
}

#[derive(Default)]
struct Screen {
    lines: Vec<Vec<(char, TextStyle)>>,
    row: usize,
    column: usize,
    style: TextStyle,
}

/// In pieces of one style, without a line break at the end.
pub(super) fn render(bytes: &[u8]) -> Vec<(TextStyle, String)> {
    let mut screen = Screen { lines: vec![Vec::new()], ..Screen::default() };
    for line in String::from_utf8_lossy(bytes).split_inclusive('\n') {
        // Afresh for each line, so that an escape that never ends hides no more than that.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        line.trim_end_matches('\n').bytes().for_each(|byte| parser.advance(&mut screen, byte));
        if line.ends_with('\n') {
            screen.execute(b'\n');
        }
    }
    screen.lines.pop_if(|line| line.is_empty());
    let cells = screen.lines.join(&('\n', TextStyle::default()));
    let pieces = cells.chunk_by(|a, b| a.1 == b.1);
    pieces.map(|piece| (piece[0].1, piece.iter().map(|cell| cell.0).collect())).collect()
}

/// Of one line.
pub(super) fn plain_text(line: &[u8]) -> Cow<'_, str> {
    match line.trim_ascii_end() {
        line if line.iter().all(|byte| *byte >= b' ') => String::from_utf8_lossy(line),
        _ => render(line).into_iter().map(|(_, text)| text).collect::<String>().into(),
    }
}

impl Screen {
    fn put(&mut self, character: char) {
        let line = &mut self.lines[self.row];
        line.resize(line.len().max(self.column + 1), (' ', TextStyle::default()));
        line[self.column] = (character, self.style);
        self.column += 1;
    }

    fn set_style(&mut self, params: &Params) {
        let basic = |number: u16| {
            u8::try_from(number % 8).ok().filter(|it| number < 16 && (1..7).contains(it))
        };
        let mut codes = params.iter().flatten().copied();
        while let Some(code) = codes.next() {
            match code {
                0 => self.style = TextStyle::default(),
                1 | 22 => self.style.is_bold = code == 1,
                30..=37 | 90..=97 => self.style.colour = basic(code % 10),
                39 => self.style.colour = None,
                // One of 256, or three numbers for red, green and blue.
                38 | 48 => {
                    let number =
                        if codes.next() == Some(5) { codes.next() } else { codes.nth(2).and(None) };
                    if code == 38 {
                        self.style.colour = number.and_then(basic);
                    }
                }
                _ => {}
            }
        }
    }
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        printable(character.encode_utf8(&mut [0; 4])).chars().for_each(|it| self.put(it));
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => {
                (self.row, self.column) = (self.row + 1, 0);
                self.lines.resize(self.lines.len().max(self.row + 1), Vec::new());
            }
            b'\r' => self.column = 0,
            b'\t' => self.put('\t'),
            0x08 => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: u8) {
        let number = usize::from(params.iter().flatten().next().copied().unwrap_or(0));
        match (action, number) {
            (b'm', _) => self.set_style(params),
            (b'K', 0) => self.lines[self.row].truncate(self.column),
            (b'K', 2) => self.lines[self.row].clear(),
            (b'A', _) => self.row = self.row.saturating_sub(number.max(1)),
            (b'G', _) => self.column = number.saturating_sub(1),
            _ => {}
        }
        self.column = self.column.min(self.lines[self.row].len().max(WIDEST_MOVE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_written_over_is_gone_and_no_escape_shows() {
        for (output, shown) in [
            ("10%\r50%\r100%\ndone\r\n", "100%\ndone"),
            ("a long line\r\x1b[Kshort", "short"),
            ("one\ntwo\n\x1b[2A\x1b[2K1\n", "1\ntwo"),
            ("ab\x08c\x07 \x1b]0;title\x07é", "ac é"),
            ("\x1b]never ends\nnext", "\nnext"),
            ("\u{202e}x", "\\u{202e}x"),
        ] {
            let pieces = render(output.as_bytes());
            assert_eq!(pieces.into_iter().map(|it| it.1).collect::<String>(), shown);
        }
    }

    #[test]
    fn colours_last_until_they_are_reset() {
        let pieces = render(b"a\x1b[1;31mb\x1b[48;2;0;32;0;38;5;10mc\x1b[md");
        let styles: Vec<_> = pieces.iter().map(|(it, _)| (it.colour, it.is_bold)).collect();
        assert_eq!(styles, [(None, false), (Some(1), true), (Some(2), true), (None, false)]);
    }
}
