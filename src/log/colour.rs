//! Colour for a terminal. `NO_COLOR`, a pipe or a dumb terminal gets none.

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

pub fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// For a level, an outcome or a state. One that calls for no attention has none.
pub fn colour_of(word: &str) -> Option<AnsiColor> {
    Some(match word {
        "ERROR" | "error" | "failed" | "timed_out" | "lost" | "unavailable" | "stuck"
        | "refused" | "silent" | "node_lost" | "no_daemon" => AnsiColor::Red,
        "WARN" | "warning" | "blocked" | "retrying" | "waiting" | "paused" | "off" | "stopped"
        | "pending" => AnsiColor::Yellow,
        "succeeded" => AnsiColor::Green,
        "running" => AnsiColor::Cyan,
        _ => return None,
    })
}

/// The word in its colour. It may be padded with spaces at the end.
pub fn coloured(word: &str) -> String {
    let style = Style::new().fg_color(colour_of(word.trim_end()).map(Into::into));
    format!("{style}{word}{style:#}")
}
