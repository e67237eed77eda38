//! Files of client records: JSON lines, a JSON list, or CSV.

use std::fmt::Display;
use std::str::FromStr;

use csv::{ReaderBuilder, StringRecord, Trim};
use serde_json::value::RawValue;
use tidegate::rules::de::Parsed;
use tidegate::rules::nearest;

use super::record::Record;

/// An import is checked whole before any of it is stored, so it is held in memory.
pub(super) const MAX_BYTES: usize = 256 << 20;
const MAX_RECORDS: usize = 2_000_000;

/// The lines that a spreadsheet's title may take, above the column names.
const MAX_TITLE_LINES: usize = 20;

const COLUMNS: [&str; 10] = [
    "attribute",
    "value",
    "id",
    "tier",
    "label",
    "account",
    "anchor_day",
    "home",
    "expires_in",
    "expires_at",
];

type Outcome<T = ()> = Result<T, String>;

/// Gives each record to `accept`, and stops at the first mistake, naming its line.
pub(super) fn read(text: &str, mut accept: impl FnMut(Record) -> Outcome) -> Outcome {
    let mut count = 0;
    let mut take = |offset: usize, record: Outcome<Record>| {
        count += 1;
        if count > MAX_RECORDS {
            return Err(format!("one import takes at most {MAX_RECORDS} records; split the file"));
        }
        let before = || text.as_bytes().iter().take(offset).filter(|byte| **byte == b'\n').count();
        record.and_then(&mut accept).map_err(|reason| format!("line {}: {reason}", before() + 1))
    };
    let mut take_json = |json: serde_json::Result<&RawValue>| {
        let json = json.map_err(|error| error.to_string())?.get();
        take(json.as_ptr().addr() - text.as_ptr().addr(), from_json(json))
    };
    match text.trim_start().chars().next() {
        None => Err("the file is empty".into()),
        Some('{') => serde_json::Deserializer::from_str(text).into_iter().try_for_each(take_json),
        Some('[') => {
            let list: Vec<_> = serde_json::from_str(text).map_err(|error| error.to_string())?;
            list.into_iter().try_for_each(|json| take_json(Ok(json)))
        }
        Some(_) => read_table(text, take),
    }
}

fn from_json(json: &str) -> Outcome<Record> {
    if !json.starts_with('{') {
        return Err("a record is a JSON object".into());
    }
    serde_json::from_str(json).map_err(|error| {
        // The position counts from the start of the record, not of the file.
        let place = format!(" at line {} column {}", error.line(), error.column());
        error.to_string().replace(&place, "")
    })
}

fn read_table(text: &str, mut take: impl FnMut(usize, Outcome<Record>) -> Outcome) -> Outcome {
    let (start, separator, names) = find_header(text).ok_or(
        "expected JSON lines, a JSON list, or CSV whose first row has a `value` or an `id` column",
    )?;
    let mut reader = table(&text[start..], separator);
    let mut row = StringRecord::new();
    let mut next = |row: &mut _| reader.read_record(row).map_err(|error| error.to_string());
    next(&mut row)?;
    let is_repeated =
        |(at, name): &(usize, &String)| !name.is_empty() && names[..*at].contains(name);
    if let Some((_, name)) = names.iter().enumerate().find(is_repeated) {
        return Err(format!("there are two `{name}` columns"));
    }
    let header = row.clone();
    while next(&mut row)? {
        if row != header && row.iter().any(|cell| !cell.is_empty()) {
            let offset = start + row.position().map_or(0, |at| at.byte() as usize);
            let blank = text[offset..].len() - text[offset..].trim_start().len();
            take(offset + blank, from_row(&names, &row))?;
        }
    }
    Ok(())
}

fn table(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    builder.from_reader(text.as_bytes())
}

/// Where the row of column names starts, its separator, and the names.
fn find_header(text: &str) -> Option<(usize, u8, Vec<String>)> {
    let mut lines = text.split_inclusive(['\n', '\r']).filter(|line| !line.trim().is_empty());
    lines.by_ref().take(MAX_TITLE_LINES).find_map(|line| {
        b",;\t|".iter().find_map(|&separator| {
            let row = table(line, separator).into_records().next()?.ok()?;
            let names: Vec<_> = row.iter().map(column_name).collect();
            let start = line.as_ptr().addr() - text.as_ptr().addr();
            names
                .iter()
                .any(|name| name == "value" || name == "id")
                .then_some((start, separator, names))
        })
    })
}

/// `Anchor day` is `anchor_day`. A rule's name, after `limits.`, stays as it is.
fn column_name(cell: &str) -> String {
    match cell.split_once('.') {
        Some((field, rule)) => format!("{}.{rule}", field.to_lowercase()),
        None => cell.to_lowercase().replace([' ', '-'], "_"),
    }
}

fn from_row(names: &[String], row: &StringRecord) -> Outcome<Record> {
    if row.len() == 1 && names.len() > 1 {
        return Err(format!("expected {} cells, separated as in the first row", names.len()));
    }
    let mut record = Record::default();
    for (index, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        let name = names.get(index).map_or("", String::as_str);
        match name {
            "attribute" => record.attribute = Some(parse(name, cell)?),
            "value" => record.value = Some(Parsed(cell.into())),
            "id" => record.id = Some(parse(name, cell)?),
            "tier" => record.tier = Some(cell.into()),
            "label" => record.label = Some(cell.into()),
            "account" => record.account = Some(cell.into()),
            "anchor_day" => record.anchor_day = Some(parse(name, cell)?),
            "home" => record.home = Some(cell.into()),
            "expires_in" => record.expires_in = Some(parse(name, cell)?),
            "expires_at" => record.expires_at = Some(parse(name, cell)?),
            "" => return Err(format!("cell {} is under no column name", index + 1)),
            _ => {
                let rule = name.strip_prefix("limits.").ok_or_else(|| unknown_column(name))?;
                record.limits.insert(rule.into(), parse(name, cell)?);
            }
        }
    }
    Ok(record)
}

fn parse<T: FromStr<Err: Display>>(column: &str, cell: &str) -> Outcome<T> {
    cell.parse().map_err(|error| format!("`{cell}` under `{column}`: {error}"))
}

fn unknown_column(name: &str) -> String {
    match nearest(name, COLUMNS) {
        Some(near) => format!("unknown column `{name}`; did you mean `{near}`?"),
        None => format!("unknown column `{name}`; there are {}, limits.RULE", COLUMNS.join(", ")),
    }
}
