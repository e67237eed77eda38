//! Reads CSV, a line at a time, so that a stray quote cannot swallow the rest of a log.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::Flaw;
use super::columns::{Column, Columns, Target, fold};
use super::row::Row;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Excel's own limit.
const MAX_FIELDS: usize = 16_384;

/// A table whose header has been read.
pub(super) struct Table {
    splitter: Splitter,
    /// For each field of the header, where it goes.
    targets: Vec<Vec<Target>>,
}

impl Table {
    /// The table that `line` heads, if one of its fields names a time.
    pub(super) fn headed_by(line: &str, columns: &Columns) -> Option<Self> {
        let tables = SEPARATORS.into_iter().filter_map(|separator| {
            let mut splitter = Splitter::new(separator);
            let targets: Vec<_> =
                splitter.split(line)?.map(|name| columns.targets(&fold(name)).to_vec()).collect();
            let is_time = |target: &Target| [Column::TIME, Column::DATE].contains(&target.column);
            targets.iter().flatten().any(is_time).then_some(Self { splitter, targets })
        });
        tables.max_by_key(|table| table.targets.len())
    }

    /// How many of the header's fields are understood.
    pub(super) fn known_fields(&self) -> usize {
        self.targets.iter().filter(|targets| !targets.is_empty()).count()
    }

    /// Gives `row` the line's fields. False if they are all empty.
    pub(super) fn read(
        &mut self,
        line: &str,
        columns: &Columns,
        row: &mut Row,
    ) -> Result<bool, Flaw> {
        let mut has_value = false;
        for (value, targets) in self.splitter.split(line).ok_or(Flaw::OpenQuote)?.zip(&self.targets)
        {
            has_value |= !value.trim().is_empty();
            if targets.iter().any(|target| columns.is_cost(target.column))
                && is_grouped(value.trim())
            {
                return Err(Flaw::GroupedNumber(value.into()));
            }
            row.set(targets, value);
        }
        Ok(has_value)
    }
}

/// Whether a spreadsheet may have written this for a whole number: `1,200`, `1.200` or `1 200`.
fn is_grouped(text: &str) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let is_separator = |c: char| ",.'".contains(c) || c.is_whitespace();
    text.split_once(is_separator).is_some_and(|(first, rest)| {
        matches!(first.parse(), Ok(1..1000))
            && rest.split(is_separator).all(|group| group.len() == 3 && is_digits(group))
    })
}

struct Splitter {
    reader: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { reader, text: Vec::new(), ends: vec![0; MAX_FIELDS] }
    }

    /// The fields of `line`, or `None` if it ends inside quotes.
    fn split(&mut self, line: &str) -> Option<impl Iterator<Item = &str>> {
        self.reader.reset();
        self.text.resize(line.len() + 1, 0);
        let (_, _, written, ended) =
            self.reader.read_record(line.as_bytes(), &mut self.text, &mut self.ends);
        let (result, _, _, last) =
            self.reader.read_record(b"\n", &mut self.text[written..], &mut self.ends[ended..]);
        let text = str::from_utf8(&self.text[..written])
            .ok()
            .filter(|_| result == ReadRecordResult::Record)?;
        let mut start = 0;
        Some(
            self.ends[..ended + last]
                .iter()
                .map(move |&end| &text[std::mem::replace(&mut start, end)..end]),
        )
    }
}
