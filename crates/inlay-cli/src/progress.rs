//! The bar that shows long work.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use inlay_datafusion::Progress;
use parking_lot::{Mutex, MutexGuard};

use crate::style;

const TICK: Duration = Duration::from_millis(100);

/// The time without any output after which the bar appears.
const QUIET: Duration = Duration::from_secs(1);

struct Screen {
    bar: Option<ProgressBar>,
    last_output: Option<Instant>,
    /// Whether another program has the terminal.
    is_lent: bool,
}

fn screen() -> MutexGuard<'static, Screen> {
    static SCREEN: Mutex<Screen> = Mutex::new(Screen {
        bar: None,
        last_output: None,
        is_lent: false,
    });
    SCREEN.lock()
}

/// Takes the bar off the terminal, and keeps it off while `write` runs.
pub(crate) fn aside<T>(write: impl FnOnce() -> T) -> T {
    let mut screen = screen();
    screen
        .bar
        .take()
        .iter()
        .for_each(ProgressBar::finish_and_clear);
    let written = write();
    screen.last_output = Some(Instant::now());
    written
}

/// Keeps the bar off the terminal while another program has it, or lets it come back.
pub(crate) fn lend_terminal(is_lent: bool) {
    screen().is_lent = is_lent;
    aside(|| ());
}

/// Shows the bar for as long as it lives.
pub(crate) struct Watch(Option<(mpsc::Sender<()>, thread::JoinHandle<()>)>);

impl Watch {
    /// It has a thread of its own, since the statement may keep all others busy.
    pub(crate) fn start(progress: Progress) -> Self {
        if !io::stderr().is_terminal() || style::is_dumb() {
            return Self(None);
        }
        let ((stop, stopped), started) = (mpsc::channel(), Instant::now());
        let thread = thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let mut screen = screen();
                if !screen.is_lent
                    && screen.last_output.unwrap_or(started).max(started).elapsed() > QUIET
                {
                    let bar = screen.bar.get_or_insert_with(ProgressBar::new_spinner);
                    draw(bar, progress.bytes(), started);
                }
            }
        });
        Self(thread.ok().map(|thread| (stop, thread)))
    }
}

fn draw(bar: &ProgressBar, (done, total): (u64, u64), started: Instant) {
    // Work on rows that are already read has no measure.
    let template = if done < total {
        "{spinner} {bar:30} {percent}% · {msg}"
    } else {
        "{spinner} working · {msg}"
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    bar.update(|state| {
        state.set_len(total);
        state.set_pos(done);
    });
    bar.set_message(format!("{} s", started.elapsed().as_secs()));
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            drop(thread.join());
            aside(|| ());
        }
    }
}
