//! Results as Markdown, readable in a terminal too.

use std::fmt;

/// What a figure should be.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// A measured figure that has a target.
pub(crate) struct Finding {
    pub(crate) what: String,
    /// `None` where a peer was absent.
    pub(crate) figure: Option<f64>,
    pub(crate) unit: &'static str,
    pub(crate) target: Target,
}

impl Finding {
    pub(crate) const HEADINGS: [&str; 5] = ["Work", "", "Measured", "Target", ""];

    pub(crate) fn cells(&self, work: &str) -> [String; 5] {
        let (sign, bound, is_met) = match self.target {
            Target::AtLeast(bound) => ('≥', bound, self.figure.map(|figure| figure >= bound)),
            Target::AtMost(bound) => ('≤', bound, self.figure.map(|figure| figure <= bound)),
        };
        let verdict =
            is_met.map_or("not measured", |is_met| if is_met { "met" } else { "**short**" });
        let figure = self.figure.map(|figure| number(figure) + self.unit).unwrap_or_default();
        [
            work.to_owned(),
            self.what.clone(),
            figure,
            format!("{sign} {bound}{}", self.unit),
            verdict.to_owned(),
        ]
    }
}

/// Three significant digits, with k or M.
pub(crate) fn number(value: f64) -> String {
    let (value, suffix) = match value {
        1e6.. => (value / 1e6, "M"),
        1e3.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let decimals = match value {
        100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}{suffix}")
}

pub(crate) struct Table<const COLUMNS: usize> {
    headings: [String; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(
        headings: [&str; COLUMNS],
        rows: impl IntoIterator<Item = [String; COLUMNS]>,
    ) -> Self {
        Self { headings: headings.map(str::to_owned), rows: rows.into_iter().collect() }
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows
                .iter()
                .chain([&self.headings])
                .map(|row| row[column].chars().count())
                .fold(3, usize::max)
        });
        let rule = widths.map(|width| "-".repeat(width));
        for row in [&self.headings, &rule].into_iter().chain(&self.rows) {
            for (cell, width) in row.iter().zip(widths) {
                write!(out, "| {cell:width$} ")?;
            }
            writeln!(out, "|")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_judged_before_it_is_rounded() {
        let cells =
            |figure, target| Finding { what: String::new(), figure, unit: "×", target }.cells("");
        assert_eq!(cells(Some(1.999), Target::AtLeast(2.0))[2..], ["2.00×", "≥ 2×", "**short**"]);
        assert_eq!(cells(Some(64.0), Target::AtMost(64.0))[4], "met");
        assert_eq!(cells(None, Target::AtLeast(2.0))[4], "not measured");
    }
}
