//! What the parsers share: their error, and suggestions for a misspelt word.

/// Why a piece of text is not a valid value, worded for the person who typed it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(super) String);

/// Returns early with a formatted [`ParseError`].
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::rules::ParseError(format!($($message)*)))
    };
}
pub(super) use refuse;

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No name is this long, and the distance takes quadratic time.
    if word.len() > 64 {
        return None;
    }
    let word = word.to_lowercase();
    let distance = |candidate: &str| strsim::osa_distance(&word, &candidate.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (distance(candidate), candidate))
        .filter(|(distance, candidate)| *distance <= word.len().max(candidate.len()).div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Whether `word` is so like `name` that it can hardly be a name of its own: it differs only in case,
/// in `_` for `-`, or by one keystroke.
pub fn is_slip(word: &str, name: &str) -> bool {
    let [word, name] = [word, name].map(|text| text.to_lowercase().replace('_', "-"));
    // Siblings differ in a number or a sign, or in their last letter: `tier2`, `pro+`, `plan-b`.
    let marks = |text: &str| text.replace(|c: char| c.is_alphabetic() || c == '-', "");
    let is_sibling =
        marks(&word) != marks(&name) || word.chars().rev().skip(1).eq(name.chars().rev().skip(1));
    word == name || (name.len() > 2 && !is_sibling && strsim::osa_distance(&word, &name) == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_close() {
        let keys = ["limit", "quota", "key", "on_store_error"];
        assert_eq!(nearest("limt", keys), Some("limit"));
        assert_eq!(nearest("Qouta", keys), Some("quota"));
        assert_eq!(nearest("onStoreError", keys), Some("on_store_error"));
        assert_eq!(nearest("banana", keys), None);
    }

    #[test]
    fn tells_a_slip_from_a_sibling() {
        for pair in ["Pro pro", "por pro", "partnr partner", "teir1 tier1", "x_api_key x-api-key"] {
            let (word, name) = pair.split_once(' ').unwrap();
            assert!(is_slip(word, name), "{pair}");
        }
        for pair in ["tier2 tier1", "pro2 pro", "pro+ pro", "plan-b plan-a", "xl l", "base basic"] {
            let (word, name) = pair.split_once(' ').unwrap();
            assert!(!is_slip(word, name), "{pair}");
        }
    }
}
