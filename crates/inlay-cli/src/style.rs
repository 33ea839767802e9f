//! What the terminal can show.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal};

#[derive(Clone, Copy)]
pub(crate) enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Magenta = 35,
    Grey = 90,
}

/// Whether a stream takes colours.
#[derive(Clone, Copy)]
pub(crate) struct Style(bool);

impl Style {
    pub(crate) fn of_terminal() -> Self {
        Self(env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && !is_dumb())
    }

    pub(crate) fn of(stream: impl IsTerminal) -> Self {
        Self(stream.is_terminal() && Self::of_terminal().0)
    }

    pub(crate) fn has_colour(self) -> bool {
        self.0
    }

    pub(crate) fn paint(self, colour: Colour, text: impl Display) -> String {
        match self.0 {
            true => format!("\x1b[{}m{text}\x1b[0m", colour as u8),
            false => text.to_string(),
        }
    }
}

pub(crate) fn is_dumb() -> bool {
    env::var_os("TERM").is_some_and(|name| name == "dumb")
}

/// The columns of standard output, if it is a terminal.
pub(crate) fn width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// The lines of standard output, if it is a terminal.
pub(crate) fn height() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(_, height)| height.0.into())
}

/// Control characters in data would move the cursor or recolour the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}
