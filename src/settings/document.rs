//! Parses one file. That takes forty times the text's size in memory, so long runs of `[[job]]`
//! tables are cut out and parsed a piece at a time.

use std::borrow::Cow;
use std::ops::Range;

use toml::de::DeTable;
use toml_parser::lexer::TokenKind;

use super::problem::Diagnostics;
use super::source::{SourceFile, SourceSpan};
use super::table::TableReader;

const PIECE_BYTES: usize = 32 << 10;

pub(super) struct TomlDocument<'a> {
    source: &'a SourceFile,
    file: usize,
    diagnostics: &'a Diagnostics,
    pieces: Vec<Range<usize>>,
    /// With blanks for the pieces, so that all else keeps its place.
    rest: Cow<'a, str>,
}

pub(super) struct ParsedToml<'a> {
    root: DeTable<'a>,
    place: SourceSpan,
    diagnostics: &'a Diagnostics,
}

impl<'a> TomlDocument<'a> {
    pub fn new(source: &'a SourceFile, file: usize, diagnostics: &'a Diagnostics) -> Self {
        let (pieces, mut rest) = (find_pieces(&source.text), Cow::Borrowed(&*source.text));
        for piece in &pieces {
            rest.to_mut().replace_range(piece.clone(), &" ".repeat(piece.len()));
        }
        Self { source, file, diagnostics, pieces, rest }
    }

    /// All but the pieces.
    pub fn rest(&self) -> ParsedToml<'_> {
        self.parse(&self.rest, 0)
    }

    /// Each has nothing but jobs.
    pub fn pieces(&self) -> impl Iterator<Item = ParsedToml<'_>> {
        self.pieces.iter().map(|piece| self.parse(&self.source.text[piece.clone()], piece.start))
    }

    fn parse<'t>(&'t self, text: &'t str, offset: usize) -> ParsedToml<'t> {
        let (file, diagnostics) = (self.file, self.diagnostics);
        let (root, errors) = DeTable::parse_recoverable(text);
        for error in errors {
            let place = SourceSpan::shifted(file, error.span().unwrap_or_default(), offset);
            diagnostics.syntax_error(self.source, place, error.message());
        }
        ParsedToml {
            root: root.into_inner(),
            place: SourceSpan::shifted(file, 0..0, offset),
            diagnostics,
        }
    }
}

impl ParsedToml<'_> {
    pub fn table(&self) -> TableReader<'_> {
        TableReader::root(&self.root, self.place.clone(), self.diagnostics)
    }
}

/// Another job's header follows each, so nothing later in the file can add to its tables.
fn find_pieces(text: &str) -> Vec<Range<usize>> {
    let (mut pieces, mut first) = (Vec::new(), None);
    for header in headers(text) {
        if text[header..].starts_with("[[job]]") {
            let piece = *first.get_or_insert(header)..header;
            if piece.len() >= PIECE_BYTES {
                pieces.push(piece);
                first = Some(header);
            }
        } else if !text[header..].starts_with("[job.") {
            first = None;
        }
    }
    pieces
}

/// Where each table's header begins.
fn headers(text: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut is_line_start) = (0_usize, true);
    toml_parser::Source::new(text).lex().filter_map(move |token| {
        let is_header = token.kind() == TokenKind::LeftSquareBracket && is_line_start && depth == 0;
        match token.kind() {
            TokenKind::Whitespace => return None,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
        is_line_start = token.kind() == TokenKind::Newline;
        is_header.then_some(token.span().start())
    })
}
