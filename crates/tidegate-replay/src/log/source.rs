//! Reads the requests of one log, whatever its format.

use std::borrow::Cow;
use std::io;

use super::columns::{Column, Columns, Target, fold};
use super::lines::{self, Lines, MAX_LINE, Reader};
use super::row::{Logged, Record, Row};
use super::table::Table;
use super::time::TimeReader;
use super::{Flaw, Format, Log, Skips, combined, json};

/// A CSV header is looked for in this much of a log's start.
const HEAD_BYTES: usize = 64 << 10;
const HEAD_LINES: u64 = 50;

pub(super) struct Source {
    pub(super) name: String,
    /// Of the last request read.
    pub(super) format: Option<Format>,
    pub(super) requests: u64,
    pub(super) skips: Skips,
    index: u32,
    lines: Lines<Reader>,
    row: Row,
    layout: Layout,
    /// The lines so far of a CSV row that has a line break inside quotes, and the first one's number.
    unfinished: Option<(String, u64)>,
}

enum Layout {
    /// Combined or JSON, line by line. Holds where Combined's fields go, up to the last one needed.
    Lines(Vec<Vec<Target>>),
    Table(Box<Table>),
}

impl Source {
    pub(super) fn open(
        log: Log,
        index: u32,
        columns: &Columns,
        times: TimeReader,
    ) -> io::Result<Self> {
        let (head, input) = lines::peek(lines::decode(log.input)?, HEAD_BYTES)?;
        let mut lines = Lines::new(input);
        let layout = match find_table(&head, columns)? {
            Some((table, header_line)) => {
                while lines.number() < header_line && lines.read(&mut Vec::new())? {}
                Layout::Table(Box::new(table))
            }
            None => Layout::Lines(combined_targets(columns)),
        };
        let (name, row) = (log.name, Row::new(columns, times));
        Ok(Self {
            name,
            format: None,
            requests: 0,
            skips: Skips::default(),
            index,
            lines,
            row,
            layout,
            unfinished: None,
        })
    }

    pub(super) fn logged(&self, column: Column) -> Logged {
        self.row.logged(column)
    }

    pub(super) fn has_fractions(&self) -> bool {
        self.row.times.has_fractions
    }

    /// The next request, passing over blank lines and counting unreadable ones.
    pub(super) fn next(
        &mut self,
        columns: &Columns,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<Box<Record>>> {
        loop {
            buffer.clear();
            if !self.lines.read(buffer)? {
                self.abandon_unfinished(self.lines.number() + 1);
                return Ok(None);
            }
            let number = self.lines.number();
            let line = text_of(buffer);
            let outcome = match self.parse(&line, number, columns) {
                _ if buffer.len() >= MAX_LINE => Err(Flaw::TooLong),
                Ok(None) => continue,
                Ok(Some(record)) => Ok(record),
                Err(flaw) => match self.continue_row(&line, number, flaw, columns).transpose() {
                    Some(outcome) => outcome,
                    None => continue,
                },
            };
            match outcome {
                Ok(record) => {
                    self.abandon_unfinished(number);
                    self.requests += 1;
                    return Ok(Some(record));
                }
                Err(flaw) => self.skips.add(number, flaw),
            }
        }
    }

    fn parse(
        &mut self,
        line: &str,
        number: u64,
        columns: &Columns,
    ) -> Result<Option<Box<Record>>, Flaw> {
        // Files that were joined keep their byte-order marks.
        let line = line.strip_prefix('\u{feff}').unwrap_or(line);
        if line.trim_ascii_start().is_empty() {
            return Ok(None);
        }
        self.row.clear();
        let format = match &mut self.layout {
            Layout::Table(table) => match table.read(line, columns, &mut self.row)? {
                true => Format::Csv,
                false => return Ok(None),
            },
            Layout::Lines(_) if is_json(line) => json::read(line, columns, &mut self.row)?,
            Layout::Lines(_) if line.trim() == "[" || line.starts_with("[{") => {
                return Err(Flaw::JsonArray);
            }
            Layout::Lines(targets) => {
                let fields = combined::split(line, targets.len()).ok_or(Flaw::NotARequest)?;
                for (field, targets) in
                    fields.iter().zip(targets.iter()).filter(|(_, targets)| !targets.is_empty())
                {
                    if let Some(value) = field {
                        self.row.set(targets, value);
                    }
                }
                Format::Combined
            }
        };
        let record = self.row.finish(columns, format, self.index, number)?;
        self.format = Some(format);
        Ok(Some(record))
    }

    /// Tries a line that is no row by itself as a part of one.
    fn continue_row(
        &mut self,
        line: &str,
        number: u64,
        flaw: Flaw,
        columns: &Columns,
    ) -> Result<Option<Box<Record>>, Flaw> {
        let Some((mut text, first)) = self.unfinished.take() else {
            if flaw != Flaw::OpenQuote {
                return Err(flaw);
            }
            self.unfinished = Some((line.into(), number));
            return Ok(None);
        };
        text.extend(["\n", line]);
        let outcome = self.parse(&text, first, columns);
        if let Err(flaw) = &outcome {
            let may_go_on =
                *flaw == Flaw::OpenQuote && text.len() < MAX_LINE && number - first < HEAD_LINES;
            self.unfinished = Some((text, first));
            if may_go_on {
                return Ok(None);
            }
            self.abandon_unfinished(number);
        }
        outcome
    }

    fn abandon_unfinished(&mut self, before: u64) {
        if let Some((_, first)) = self.unfinished.take() {
            (first..before).for_each(|number| self.skips.add(number, Flaw::OpenQuote));
        }
    }
}

/// `from_utf8` is several times faster on the usual, valid line.
fn text_of(line: &[u8]) -> Cow<'_, str> {
    str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed)
}

fn is_json(line: &str) -> bool {
    line.trim_ascii_start().starts_with('{')
}

/// The best CSV header before the first line in another format, and its number. A title such as
/// `Date,12 May` names a time too, but fewer known fields than the header below it.
fn find_table(head: &[u8], columns: &Columns) -> io::Result<Option<(Table, u64)>> {
    let (mut lines, mut buffer) = (Lines::new(head), Vec::new());
    let mut best: Option<(Table, u64)> = None;
    while lines.number() < HEAD_LINES && lines.read(&mut buffer)? {
        let line = text_of(&buffer);
        if is_json(&line) || combined::split(&line, 0).is_some() {
            return Ok(best.filter(|(table, _)| table.known_fields() > 1));
        }
        if let Some(table) = Table::headed_by(&line, columns)
            && best.as_ref().is_none_or(|(held, _)| table.known_fields() > held.known_fields())
        {
            best = Some((table, lines.number()));
        }
        buffer.clear();
    }
    Ok(best)
}

/// Leaves out the fields that no rule needs: this is the format that must be fastest.
fn combined_targets(columns: &Columns) -> Vec<Vec<Target>> {
    let kept = |field| {
        columns
            .targets(&fold(field))
            .iter()
            .filter(|target| columns.keeps(target.column))
            .copied()
            .collect()
    };
    let mut targets: Vec<Vec<Target>> = combined::FIELDS.into_iter().map(kept).collect();
    while targets.pop_if(|targets| targets.is_empty()).is_some() {}
    targets
}
