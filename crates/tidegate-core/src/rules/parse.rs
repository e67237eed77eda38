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
}
