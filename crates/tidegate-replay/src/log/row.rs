//! Collects the fields of one line and makes a request of them.

use std::net::IpAddr;
use std::time::Duration;

use smallvec::SmallVec;
use tidegate::Timestamp;
use tidegate::rules::parse_address;

use super::columns::{Column, Columns, Meaning, Target};
use super::time::{self, TimeReader};
use super::{Flaw, Format};

/// One logged request, with only the columns that the rules need.
#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub(crate) at: Timestamp,
    /// `None` when the log has no client, or a name in place of an address.
    pub(crate) peer: Option<IpAddr>,
    pub(crate) status: Option<u16>,
    pub(crate) duration: Option<Duration>,
    pub(super) source: u32,
    pub(super) line: u64,
    text: String,
    /// Each column in `text`, and where it ends.
    ends: SmallVec<[(u32, u32); 3]>,
}

impl Record {
    pub(crate) fn get(&self, column: Column) -> Option<&str> {
        let index = self.ends.iter().position(|&(held, _)| held as usize == column.0)?;
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous].1);
        Some(&self.text[start as usize..self.ends[index].1 as usize])
    }

    fn push(&mut self, column: Column, parts: &[&str]) {
        self.text.extend(parts.iter().copied());
        self.ends.push((column.0 as u32, self.text.len() as u32));
    }
}

/// How much a log tells of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) enum Logged {
    #[default]
    Never,
    AsDigest,
    Plainly,
}

#[derive(Debug, Clone, Default)]
struct Cell {
    text: String,
    /// The field that `text` came from; `None` while the line has given no value.
    origin: Option<Target>,
    /// Over all the lines so far.
    logged: Logged,
}

/// The line being read, and what the lines so far have shown of the log.
pub(super) struct Row {
    cells: Vec<Cell>,
    pub(super) times: TimeReader,
}

impl Row {
    pub(super) fn new(columns: &Columns, times: TimeReader) -> Self {
        Self { cells: vec![Cell::default(); columns.len()], times }
    }

    pub(super) fn clear(&mut self) {
        self.cells.iter_mut().for_each(|cell| cell.origin = None);
    }

    pub(super) fn logged(&self, column: Column) -> Logged {
        self.cells[column.0].logged
    }

    pub(super) fn set(&mut self, targets: &[Target], value: &str) {
        let value = value.trim();
        for target in targets {
            let cell = &mut self.cells[target.column.0];
            match target.meaning {
                Meaning::Digest => cell.logged = cell.logged.max(Logged::AsDigest),
                // A bare number of unknown unit tells nothing: `finish` decides.
                Meaning::Plain if target.column == Column::DURATION => {}
                _ => cell.logged = Logged::Plainly,
            }
            match cell.origin {
                _ if value.is_empty() || value == "-" => {}
                Some(held)
                    if held.meaning == Meaning::Addend && target.meaning == Meaning::Addend =>
                {
                    // What is not a number is kept, so that the engine refuses it as a cost.
                    cell.text = match (cell.text.parse::<f64>(), value.parse::<f64>()) {
                        (Ok(sum), Ok(number)) => (sum + number).to_string(),
                        _ => format!("{}+{value}", cell.text),
                    };
                }
                Some(held) if held.rank <= target.rank => {}
                _ => {
                    value.clone_into(&mut cell.text);
                    cell.origin = Some(*target);
                }
            }
        }
    }

    pub(super) fn finish(
        &mut self,
        columns: &Columns,
        format: Format,
        source: u32,
        line: u64,
    ) -> Result<Box<Record>, Flaw> {
        let has_request_line =
            self.value(Column::REQUEST_LINE).is_some_and(|line| line.contains(' '));
        let describes_request = self.cells[Column::IP.0..].iter().any(|cell| cell.origin.is_some());
        if !describes_request && !has_request_line && format != Format::Csv {
            return Err(Flaw::NotARequest);
        }
        let mut record = Box::new(Record {
            at: self.time()?,
            peer: None,
            status: self.value(Column::STATUS).and_then(|status| status.parse().ok()),
            duration: None,
            source,
            line,
            text: String::new(),
            ends: SmallVec::new(),
        });
        self.client(&mut record);
        if columns.keeps(Column::DURATION) {
            self.duration(format, &mut record);
        }
        if has_request_line
            || self.value(Column::PATH).is_some()
            || self.value(Column::METHOD).is_some()
        {
            self.request(columns, &mut record);
        }
        let others = [Column::HOST, Column::FORWARDED]
            .into_iter()
            .chain(columns.extra().map(|(column, _)| column));
        for column in others.filter(|&column| columns.keeps(column)) {
            if let Some(value) = self.value(column) {
                record.push(column, &[value]);
            }
        }
        Ok(record)
    }

    fn value(&self, column: Column) -> Option<&str> {
        self.cells[column.0].value()
    }

    fn mark_logged(&mut self, column: Column) {
        self.cells[column.0].logged = Logged::Plainly;
    }

    fn time(&mut self) -> Result<Timestamp, Flaw> {
        match (self.cells[Column::DATE.0].value(), self.cells[Column::TIME.0].value()) {
            (Some(date), Some(time)) => {
                self.times.read(time).or_else(|_| self.times.read(&format!("{date} {time}")))
            }
            (Some(time), None) | (None, Some(time)) => self.times.read(time),
            (None, None) => Err(Flaw::NoTime),
        }
    }

    fn client(&mut self, record: &mut Record) {
        // Envoy's usual format has no peer but the one that it appends to the forwarded header.
        let Some(hops) = self.value(Column::IP).or_else(|| self.value(Column::FORWARDED)) else {
            return;
        };
        let peer =
            hops.bytes().rposition(|byte| byte == b',').map_or(hops, |comma| &hops[comma + 1..]);
        record.peer = parse_address(peer.as_bytes());
        if record.peer.is_none() {
            record.push(Column::IP, &[peer.trim()]);
        }
        self.mark_logged(Column::IP);
    }

    fn duration(&mut self, format: Format, record: &mut Record) {
        let cell = &self.cells[Column::DURATION.0];
        let unit = match cell.origin.map(|origin| origin.meaning) {
            Some(Meaning::CountOf(unit)) => Some(unit),
            _ => format.duration_unit(),
        };
        let Some(duration) = cell.value().and_then(|text| time::duration(text, unit)) else {
            return;
        };
        if self.cells[Column::TIME.0]
            .origin
            .is_some_and(|origin| origin.meaning == Meaning::EndTime)
        {
            record.at = record.at - duration;
        }
        record.duration = Some(duration);
        self.mark_logged(Column::DURATION);
    }

    /// The method and the target, from their own fields or from `GET /path?query HTTP/1.1`.
    fn request(&mut self, columns: &Columns, record: &mut Record) {
        let line = self.value(Column::REQUEST_LINE).and_then(|line| line.split_once(' '));
        let line = line.map(|(method, rest)| match rest.rsplit_once(' ') {
            Some((target, protocol)) if protocol.starts_with("HTTP/") => (method, target),
            _ => (method, rest),
        });
        let method = self.value(Column::METHOD).or(line.map(|(method, _)| method));
        let target =
            line.map(|(_, target)| target).or(self.value(Column::PATH)).map(without_origin);
        if let Some(method) = method.filter(|_| columns.keeps(Column::METHOD)) {
            record.push(Column::METHOD, &[method]);
        }
        if let Some(target) = target.filter(|_| columns.keeps(Column::PATH)) {
            match self.value(Column::QUERY).filter(|_| !target.contains('?')) {
                Some(query) => {
                    record.push(Column::PATH, &[target, "?", query.trim_start_matches('?')])
                }
                None => record.push(Column::PATH, &[target]),
            }
        }
        // Some logs cut the query off the path, so only a sighting shows that this one does not.
        let (whole_line, has_query) =
            (line.is_some(), target.is_some_and(|target| target.contains('?')));
        if whole_line {
            self.mark_logged(Column::METHOD);
            self.mark_logged(Column::PATH);
        }
        if whole_line || has_query {
            self.mark_logged(Column::QUERY);
        }
    }
}

impl Cell {
    fn value(&self) -> Option<&str> {
        self.origin.map(|_| self.text.as_str())
    }
}

/// The path and query of what may be a whole URL.
fn without_origin(target: &str) -> &str {
    match target.strip_prefix("http://").or_else(|| target.strip_prefix("https://")) {
        Some(rest) => rest.find('/').map_or("/", |slash| &rest[slash..]),
        None => target,
    }
}
