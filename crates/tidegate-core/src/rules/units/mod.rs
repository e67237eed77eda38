//! Numbers with units, read as people type them.

mod count;
mod percent;
mod quota;
mod rate;
mod size;
mod span;

pub use count::Count;
pub use percent::Percent;
pub use quota::{Period, Quota};
pub use rate::Rate;
pub(super) use rate::split_rate;
pub use size::Size;
pub use span::Span;

/// Splits `1.5 hours` into `1.5` and `hours`.
fn split_number(text: &str) -> (&str, &str) {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim(), unit.trim())
}

/// `decimal` times `scale` in exact arithmetic, if that is a whole number that fits.
pub(super) fn scaled(decimal: &str, scale: u64) -> Option<u64> {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    let digits = [whole, fraction].concat();
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let product = digits.parse::<u128>().ok()?.checked_mul(scale.into())?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    product.is_multiple_of(divisor).then(|| (product / divisor).try_into().ok())?
}

/// Writes `value / 10^places` without trailing zeros.
pub(super) fn decimal(value: u64, places: usize) -> String {
    let digits = format!("{value:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    }
}
