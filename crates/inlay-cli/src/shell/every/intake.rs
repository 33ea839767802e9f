//! Reads standard input into batches, and can stop between any two reads.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use inlay_datafusion::LineBatcher;
use tokio::time::{Instant, sleep_until, timeout};

use crate::interrupt::{self, Signals};
use crate::period::Period;

/// No less than a pipe holds, so that one read empties it.
const CHUNK_BYTES: usize = 1 << 20;

/// How long a stop waits for the rest of a row that has begun to arrive.
const PATIENCE: Duration = Duration::from_secs(2);

/// How long a stop looks for lines that are waiting in the pipe.
const GLANCE: Duration = Duration::from_millis(50);

/// How long after the end of the input a signal is taken to be its cause.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

pub(super) struct Intake {
    /// Without a buffer, so that what is not in the batcher is still there for the next reader.
    input: File,
    chunk: Vec<u8>,
    pub(super) batcher: LineBatcher,
    time: Option<Duration>,
    /// When the next batch has waited long enough, once it has a row.
    due: Option<Instant>,
    signals: Signals,
    /// Whether nothing more will be read.
    pub(super) is_closed: bool,
    pub(super) failure: Option<io::Error>,
}

impl Intake {
    pub(super) fn new(period: Period, signals: Signals) -> io::Result<Self> {
        Ok(Self {
            input: unbuffered()?,
            chunk: vec![0; CHUNK_BYTES],
            batcher: LineBatcher::new(period.rows),
            time: period.time,
            due: None,
            signals,
            is_closed: false,
            failure: None,
        })
    }

    /// Returns once a batch is due, or the input is closed.
    pub(super) async fn wait(&mut self) {
        // The script may have found a CSV dialect in which the rows that were read ahead end elsewhere.
        self.push(0);
        while !self.is_closed && !self.batcher.is_full() && !self.signals.has_had(1) {
            let (due, signals) = (self.due, self.signals.clone());
            tokio::select! {
                biased;
                () = signals.wait_for(1) => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => break,
                () = self.read(CHUNK_BYTES) => {}
            }
        }
        if self.signals.has_had(1) {
            self.batcher.set_most_rows(None);
            if !self.is_closed {
                let _ = timeout(GLANCE, self.read(CHUNK_BYTES)).await;
            }
            self.close().await;
        }
        self.due = None;
    }

    /// Reads the next batch while the last one is applied, until `stop` ends.
    ///
    /// It never reads further. The pipe then fills, and holds the producer up.
    pub(super) async fn read_ahead(mut self, stop: impl Future) -> Self {
        self.push(0);
        let signals = self.signals.clone();
        let fill = async {
            while !self.is_closed && !self.batcher.is_full() {
                self.read(CHUNK_BYTES).await;
            }
        };
        tokio::select! {
            biased;
            _ = stop => {}
            () = signals.wait_for(1) => {}
            () = fill => {}
        }
        self
    }

    /// Reads to the end of the row that has begun, and not a byte further.
    pub(super) async fn close(&mut self) {
        self.batcher.set_most_rows(None);
        let finish = async {
            while !self.is_closed && self.batcher.is_within_row() {
                self.read(1).await;
            }
        };
        let _ = timeout(PATIENCE, finish).await;
        if !self.batcher.is_within_row() {
            self.batcher.end();
        }
        self.is_closed = true;
    }

    /// Dropping it loses nothing, since it waits first and reads only what is there.
    async fn read(&mut self, most: usize) {
        interrupt::checkpoint().await;
        readable(&self.input).await;
        match self.input.read(&mut self.chunk[..most]) {
            Ok(0) => {
                // A signal may have ended the producer in the middle of a row, and be on its way here.
                if self.batcher.is_within_row() {
                    let _ = timeout(SIGNAL_DELAY, self.signals.wait_for(1)).await;
                }
                self.is_closed = true;
                if !self.signals.has_had(1) {
                    self.batcher.end();
                }
            }
            Ok(count) => self.push(count),
            Err(cause)
                if matches!(cause.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            Err(cause) => (self.is_closed, self.failure) = (true, Some(cause)),
        }
    }

    fn push(&mut self, count: usize) {
        self.batcher.push(&self.chunk[..count]);
        if self.due.is_none() && self.batcher.has_rows() {
            self.due = self.time.map(|time| Instant::now() + time);
        }
    }
}

#[cfg(unix)]
fn unbuffered() -> io::Result<File> {
    use std::os::fd::AsFd;
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// The descriptor stays blocking, since other processes share it. A new registration tells whether
/// bytes are there now, where an old one would tell only of new ones. A regular file cannot be
/// registered, and never keeps a read waiting.
#[cfg(unix)]
async fn readable(input: &File) {
    use tokio::net::unix::pipe::Receiver;
    if let Ok(registered) = input.try_clone().and_then(Receiver::from_file_unchecked) {
        let _ = registered.readable().await;
    }
}

#[cfg(not(unix))]
fn unbuffered() -> io::Result<File> {
    Err(io::Error::other("--every needs Linux or another Unix"))
}

#[cfg(not(unix))]
async fn readable(_: &File) {}
