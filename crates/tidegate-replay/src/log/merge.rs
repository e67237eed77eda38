//! Merges logs, and puts their lines in order of time, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::time::Duration;

use tidegate::Timestamp;

use super::source::Source;
use super::time::TimeReader;
use super::{Column, Columns, Flaw, Format, Log, Logged, Record};
use crate::report::{LogReport, SkippedLine, counted};
use crate::{Error, Options};

/// Requests read from one log at a turn. Its place in time is the earliest of them, so that one
/// line with a wild date does not hold back the rest of its log.
const BATCH: usize = 64;
/// A line that the sorting misses by no more than this is replayed at once; an older one is skipped.
const MAX_LATENESS: Duration = Duration::from_secs(60);

pub(crate) struct Merge<'a> {
    columns: &'a Columns,
    sources: Vec<Source>,
    /// The logs that have more, by their place in time.
    unfinished: BinaryHeap<Reverse<(Timestamp, usize)>>,
    /// Requests read ahead, in order. All but the last `held_back` may be given out.
    /// Boxed, and with their times beside them, so that sorting moves and reads little.
    ahead: VecDeque<(Timestamp, Box<Record>)>,
    held_back: usize,
    buffer: Vec<u8>,
    now: Timestamp,
    late: u64,
    out_of_order: u64,
}

impl<'a> Merge<'a> {
    /// Opens the logs and reads ahead, so that [`Self::logged`] can answer.
    pub(crate) fn open(
        logs: Vec<Log>,
        columns: &'a Columns,
        options: &Options,
    ) -> Result<Self, Error> {
        let open = |(log, index): (Log, u32)| {
            let times = TimeReader::new(options.timezone.clone(), options.time_format.clone());
            let name = log.name.clone();
            Source::open(log, index, columns, times).map_err(|source| Error::Read { name, source })
        };
        let sources = logs.into_iter().zip(0..).map(open).collect::<Result<Vec<_>, _>>()?;
        let start = Timestamp::from_micros(0);
        let mut merge = Self {
            columns,
            unfinished: (0..sources.len()).map(|index| Reverse((start, index))).collect(),
            ahead: VecDeque::new(),
            held_back: options.reorder.saturating_add(2 * BATCH * sources.len()),
            sources,
            buffer: Vec::new(),
            now: start,
            late: 0,
            out_of_order: 0,
        };
        merge.read_ahead()?;
        if merge.ahead.is_empty() {
            let names: Vec<_> = merge.sources.iter().map(|source| source.name.as_str()).collect();
            return Err(Error::Unreadable { name: names.join(", "), cause: "it is empty".into() });
        }
        Ok(merge)
    }

    /// The next request. Time never goes back.
    pub(crate) fn next(&mut self) -> Result<Option<Box<Record>>, Error> {
        loop {
            if self.ahead.len() <= self.held_back && !self.unfinished.is_empty() {
                self.read_ahead()?;
            }
            let Some((_, mut record)) = self.ahead.pop_front() else { return Ok(None) };
            if self.now.saturating_since(record.at) > MAX_LATENESS {
                let source = &mut self.sources[record.source as usize];
                source.requests -= 1;
                source.skips.add(record.line, Flaw::OutOfOrder);
                self.out_of_order += 1;
                continue;
            }
            self.late += u64::from(record.at < self.now);
            self.now = self.now.max(record.at);
            record.at = self.now;
            return Ok(Some(record));
        }
    }

    /// How much every format among the logs has told so far, through any of these columns. Of one
    /// format any log may tell, since a field can be rare. An `implied` format tells without showing.
    pub(crate) fn logged(&self, any_of: &[Column], implied: impl Fn(Format) -> bool) -> Logged {
        let of_format = |format| {
            let sources = self.sources.iter().filter(|source| source.format == Some(format));
            let seen =
                sources.flat_map(|source| any_of.iter().map(|&column| source.logged(column))).max();
            if implied(format) { Logged::Plainly } else { seen.unwrap_or_default() }
        };
        let formats: BTreeSet<_> = self.sources.iter().filter_map(|source| source.format).collect();
        formats.into_iter().map(of_format).min().unwrap_or_default()
    }

    /// The most that any log has told of `column` so far.
    pub(crate) fn seen(&self, column: Column) -> Logged {
        self.sources.iter().map(|source| source.logged(column)).max().unwrap_or_default()
    }

    /// Whether any time so far had a fraction of a second.
    pub(crate) fn has_fractions(&self) -> bool {
        self.sources.iter().any(Source::has_fractions)
    }

    /// What became of the lines that could not be put in order.
    pub(crate) fn notes(&self) -> Vec<String> {
        let fates = [(self.late, "replayed up to a minute late"), (self.out_of_order, "skipped")];
        let note =
            |(count, fate)| format!("{} {fate}: {}", counted(count, "request"), Flaw::OutOfOrder);
        fates.into_iter().filter(|&(count, _)| count > 0).map(note).collect()
    }

    pub(crate) fn into_reports(self) -> Vec<LogReport> {
        let report = |Source { name, format, requests, skips, .. }| {
            let lines = skips
                .first
                .into_iter()
                .map(|(line, flaw)| SkippedLine { line, reason: flaw.to_string() });
            LogReport {
                name,
                format,
                requests,
                skipped: skips.count,
                skipped_lines: lines.collect(),
            }
        };
        self.sources.into_iter().map(report).collect()
    }

    fn read_ahead(&mut self) -> Result<(), Error> {
        while self.ahead.len() < self.held_back.saturating_mul(2)
            && let Some(Reverse((_, index))) = self.unfinished.pop()
        {
            if let Some(place) = self.read_batch(index)? {
                self.unfinished.push(Reverse((place, index)));
            }
        }
        // Stable, so equal times keep the log's order, and linear when little is out of place.
        if !self.ahead.iter().is_sorted_by_key(|&(at, _)| at) {
            self.ahead.make_contiguous().sort_by_key(|&(at, _)| at);
        }
        Ok(())
    }

    /// The log's place in time, or `None` at its end.
    fn read_batch(&mut self, index: usize) -> Result<Option<Timestamp>, Error> {
        let source = &mut self.sources[index];
        let mut earliest = Timestamp::from_micros(u64::MAX);
        for _ in 0..BATCH {
            let next = source.next(self.columns, &mut self.buffer);
            let Some(record) =
                next.map_err(|error| Error::Read { name: source.name.clone(), source: error })?
            else {
                // The first flaw that has a fix says more than a stray line before it.
                let flaws = source.skips.first.iter();
                return match flaws
                    .min_by_key(|(_, flaw)| *flaw == Flaw::NotARequest)
                    .filter(|_| source.format.is_none())
                {
                    Some((line, flaw)) => Err(Error::Unreadable {
                        name: source.name.clone(),
                        cause: format!("line {line}: {flaw}"),
                    }),
                    None => Ok(None),
                };
            };
            earliest = earliest.min(record.at);
            self.ahead.push_back((record.at, record));
        }
        Ok(Some(earliest))
    }
}
