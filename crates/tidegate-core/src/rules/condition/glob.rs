//! Wildcard matching, for the bytes of a value and for the segments of a path.

/// Whether `text` fits `pattern`, where `*` stands for any run of bytes and `?` for one.
pub(super) fn fits(pattern: &[u8], text: &[u8], same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
    wildcard(
        pattern,
        text.iter(),
        |&token| token == b'*',
        |&token, &byte| token == b'?' || same(&[token], &[byte]),
    )
}

/// Whether `items` fit `pattern`, in which each token fits one item or is a run of any.
///
/// Only the latest run is ever lengthened, so the time is at most the product of the lengths.
#[inline]
pub(super) fn wildcard<Token, Items: Iterator + Clone>(
    mut pattern: &[Token],
    mut items: Items,
    is_run: impl Fn(&Token) -> bool,
    mut fits: impl FnMut(&Token, Items::Item) -> bool,
) -> bool {
    let mut retry = None;
    loop {
        if let [token, rest @ ..] = pattern
            && is_run(token)
        {
            if rest.is_empty() {
                return true;
            }
            pattern = rest;
            retry = Some((rest, items.clone()));
            continue;
        }
        let Some(item) = items.next() else { return pattern.is_empty() };
        if let [token, rest @ ..] = pattern
            && fits(token, item)
        {
            pattern = rest;
            continue;
        }
        let Some((after_run, resume)) = &mut retry else { return false };
        resume.next();
        (pattern, items) = (*after_run, resume.clone());
    }
}
