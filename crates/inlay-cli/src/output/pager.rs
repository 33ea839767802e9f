//! Shows a result that is longer than the terminal in the user's pager.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use tokio::sync::mpsc;
use unicode_width::UnicodeWidthStr;

use super::write;
use crate::failure::Failure;
use crate::{progress, status, style};

/// What a shell exits with if it cannot run a command, or finds none.
const NOT_RUN: [i32; 2] = [126, 127];

/// The lines that the summary and the next prompt take.
const LINES_BELOW: usize = 2;

pub(crate) struct Pager {
    /// Whether a person reads along.
    is_possible: bool,
    pub(crate) is_on: Cell<bool>,
    /// It may outlast a cancelled statement, and has the terminal until the user leaves it.
    running: RefCell<Option<Child>>,
}

/// Where the text of one result goes.
pub(super) enum Sink<'a> {
    Direct,
    /// It may yet fit the terminal, of which so many lines are left.
    Held(&'a Pager, String, usize),
    Paged(&'a Pager, mpsc::Sender<String>),
}

impl Pager {
    pub(crate) fn new(is_at_prompt: bool, is_on: bool) -> Self {
        let is_refused = env::var_os("PAGER").is_some_and(|command| command.is_empty());
        Self {
            is_possible: is_at_prompt && !is_refused && !style::is_dumb(),
            is_on: Cell::new(is_on),
            running: RefCell::default(),
        }
    }

    pub(super) fn sink(&self) -> Sink<'_> {
        match style::height().filter(|_| self.is_possible && self.is_on.get()) {
            Some(height) => Sink::Held(self, String::new(), height.saturating_sub(LINES_BELOW)),
            None => Sink::Direct,
        }
    }

    /// A thread of its own feeds it, since it takes text only as the user asks for more.
    fn start(&self) -> io::Result<mpsc::Sender<String>> {
        let mut command = match env::var_os("PAGER") {
            Some(own) => {
                let mut shell = Command::new("sh");
                shell.arg("-c").arg(own);
                shell
            }
            None => Command::new("less"),
        };
        // As in Git: less then leaves its text on the screen.
        command.env("LESS", env::var_os("LESS").unwrap_or("FRX".into()));
        progress::lend_terminal(true);
        let mut child = command
            .stdin(Stdio::piped())
            .spawn()
            .inspect_err(|_| progress::lend_terminal(false))?;
        let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        self.running.replace(Some(child));
        let (sender, mut texts) = mpsc::channel::<String>(1);
        thread::Builder::new().spawn(move || {
            while texts
                .blocking_recv()
                .is_some_and(|text| input.write_all(text.as_bytes()).is_ok())
            {}
        })?;
        Ok(sender)
    }

    /// Waits until the user has left the pager, if one is running. Fails if it could not be run.
    pub(crate) async fn wait(&self) -> Result<(), Failure> {
        let code = loop {
            let status = self.running.borrow_mut().as_mut().map(Child::try_wait);
            match status {
                None => return Ok(()),
                Some(Ok(None)) => tokio::time::sleep(Duration::from_millis(10)).await,
                Some(ended) => break ended.ok().flatten().and_then(|status| status.code()),
            }
        };
        self.running.take();
        progress::lend_terminal(false);
        match code.is_some_and(|code| NOT_RUN.contains(&code)) {
            true => Err(Failure::new(
                "the command in PAGER could not be run; .pager off prints results without it",
            )),
            false => Ok(()),
        }
    }

    /// Ends the pager, if one is running.
    pub(crate) fn kill(&self) {
        if let Some(mut child) = self.running.take() {
            drop(child.kill().and_then(|()| child.wait()));
        }
    }
}

impl Sink<'_> {
    /// Returns whether there is still a reader.
    pub(super) async fn write(&mut self, text: &str) -> Result<bool, Failure> {
        let (pager, held, left) = match self {
            Self::Direct => return write(text),
            Self::Paged(_, sender) => return Ok(sender.send(text.into()).await.is_ok()),
            Self::Held(pager, held, left) => (*pager, held, left),
        };
        let width = style::width().unwrap_or(usize::MAX);
        let lines = text
            .lines()
            .take(*left + 1)
            .map(|line| line.width().div_ceil(width).max(1));
        held.push_str(text);
        if let Some(rest) = left.checked_sub(lines.sum()) {
            *left = rest;
            return Ok(true);
        }
        let held = std::mem::take(held);
        *self = match pager.start() {
            Ok(sender) => Self::Paged(pager, sender),
            Err(cause) => {
                status::warning(format_args!(
                    "cannot start a pager, so it is off: {cause}; PAGER names one"
                ));
                pager.is_on.set(false);
                Self::Direct
            }
        };
        Box::pin(self.write(&held)).await
    }

    /// Prints what is held, or waits for the user to leave the pager.
    pub(super) async fn close(self) -> Result<(), Failure> {
        match self {
            Self::Direct => Ok(()),
            Self::Held(_, held, _) => write(&held).map(drop),
            Self::Paged(pager, sender) => {
                drop(sender);
                pager.wait().await
            }
        }
    }
}
