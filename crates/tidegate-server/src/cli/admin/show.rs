//! The API's answers, for a terminal.

use crate::admin::bans::Ban;
use crate::admin::record::Record;

/// Aligned columns under their titles, and a blank line. Nothing, if there are no rows.
pub(super) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = std::iter::once(titles.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return String::new();
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, w)| format!("{cell:w$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect::<String>() + "\n"
}

pub(super) fn time(unix_seconds: u64) -> String {
    let time = jiff::Timestamp::from_second(unix_seconds.cast_signed());
    time.map_or_else(|_| unix_seconds.to_string(), |time| time.to_string())
}

pub(super) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// `1 ban`, `2 bans`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn bans(bans: &[Ban]) -> String {
    let row = |ban: &Ban| {
        let by = ban.attribute.clone().or(ban.rule.as_ref().map(|rule| format!("rule {rule}")));
        [ban.who.to_string(), or_dash(by), time(ban.until), or_dash(ban.reason.as_ref())]
    };
    table(["BANNED", "BY", "UNTIL", "REASON"], bans.iter().map(row))
}

pub(super) fn record(record: &Record) -> String {
    let name = format!("{} {}", or_dash(record.attribute.as_ref()), or_dash(record.id));
    let mut text = format!("record of {name}\n{}", fields(record));
    if let Some(end) = record.expires_at {
        text += &match &record.lasting {
            Some(lasting) => format!("until {}, and then\n{}", time(end), fields(lasting)),
            None => format!("until {}\n", time(end)),
        };
    }
    text + "\n"
}

fn fields(record: &Record) -> String {
    let Record { tier, label, account, home, .. } = record;
    let anchor_day = &record.anchor_day.map(|day| day.0.to_string());
    let plain = [
        ("label", label),
        ("tier", tier),
        ("account", account),
        ("anchor day", anchor_day),
        ("home", home),
    ];
    let plain = plain
        .into_iter()
        .filter_map(|(name, text)| Some(format!("  {name}: {}\n", text.as_ref()?)));
    let limits = record.limits.iter().map(|(rule, limit)| format!("  limit for {rule}: {limit}\n"));
    plain.chain(limits).collect()
}
