//! The access log: a JSON line for each request, written by a thread of its own.

mod entry;

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use anyhow::Context;
use tidegate::config::serving;
use tokio::sync::oneshot;

pub(super) use self::entry::{Entry, Logged};
use crate::serve::{Node, Seldom};

/// Past this, lines are dropped and counted, so that a slow disk never holds up a request.
const MOST_QUEUED_BYTES: usize = 16 << 20;
const BYTES_PER_WRITE: usize = 64 << 10;

pub(super) struct AccessLog {
    node: Arc<Node>,
    queue: mpsc::Sender<Message>,
    queued_bytes: Arc<AtomicUsize>,
}

enum Message {
    Line(Vec<u8>),
    /// Dropped once all before it is written.
    Flush(oneshot::Sender<()>),
}

impl AccessLog {
    pub(super) fn open(to: &serving::AccessLog, node: Arc<Node>) -> anyhow::Result<Arc<Self>> {
        let output: Box<dyn Write + Send> = match to {
            serving::AccessLog::Stdout => Box::new(io::stdout()),
            serving::AccessLog::File(path) => {
                let file = File::options().create(true).append(true).open(path);
                Box::new(file.context(format!("cannot open the access log {}", path.display()))?)
            }
        };
        let (queue, messages) = mpsc::channel();
        let log = Self { node: node.clone(), queue, queued_bytes: Arc::default() };
        let queued_bytes = log.queued_bytes.clone();
        let thread = std::thread::Builder::new().name("access-log".into());
        thread.spawn(move || write_lines(output, &messages, &queued_bytes, &node))?;
        Ok(Arc::new(log))
    }

    pub(super) async fn flush(&self) {
        let (done, written) = oneshot::channel();
        let _ = self.queue.send(Message::Flush(done));
        let _ = written.await;
    }

    fn write(&self, line: Vec<u8>) {
        if self.queued_bytes.load(Relaxed) < MOST_QUEUED_BYTES {
            self.queued_bytes.fetch_add(line.len(), Relaxed);
            // The thread runs for as long as the queue is open.
            let _ = self.queue.send(Message::Line(line));
        } else {
            self.node.stats.access_log_lines_dropped.fetch_add(1, Relaxed);
        }
    }
}

/// Each write holds whole lines, so that two writers, as during a reload, never mix theirs.
fn write_lines(
    mut output: impl Write,
    messages: &mpsc::Receiver<Message>,
    queued_bytes: &AtomicUsize,
    node: &Node,
) {
    let (mut batch, warning) = (Vec::new(), Seldom::new());
    for first in messages {
        let (mut lines, mut waiting) = (0, Vec::new());
        for message in std::iter::once(first).chain(messages.try_iter()) {
            match message {
                Message::Line(mut line) => {
                    batch.append(&mut line);
                    lines += 1;
                }
                Message::Flush(done) => waiting.push(done),
            }
            if batch.len() >= BYTES_PER_WRITE {
                break;
            }
        }
        if let Err(error) = output.write_all(&batch).and_then(|()| output.flush()) {
            node.stats.access_log_lines_dropped.fetch_add(lines, Relaxed);
            if warning.is_due() {
                tracing::warn!("cannot write the access log: {error}");
            }
        }
        queued_bytes.fetch_sub(batch.len(), Relaxed);
        batch.clear();
    }
}
