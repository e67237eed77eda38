//! No text is a ticket unless the limiter issued it.
#![no_main]

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::FutureExt;
use tidegate::{Limiter, UnsealError};
use tidegate_fuzz::{limiter, settings};

/// The limiter, and the JSON inside a ticket that is still open.
static ISSUED: LazyLock<(Limiter, Vec<u8>)> = LazyLock::new(|| {
    let limiter = limiter(&settings("rules: [{ name: slots, key: user, concurrent: 1 }]"));
    let ticket = limiter.check_rule("slots", "alice", 1).unwrap().now().ok().unwrap().ticket;
    let text = ticket.unwrap().seal().now_or_never().unwrap();
    (limiter, URL_SAFE_NO_PAD.decode(text).unwrap())
});

libfuzzer_sys::fuzz_target!(|change: (u8, u8, &str)| {
    let ((limiter, json), (at, removed, inserted)) = (&*ISSUED, change);
    let (before, after) = json.split_at(usize::from(at).min(json.len()));
    let altered =
        [before, inserted.as_bytes(), after.get(usize::from(removed)..).unwrap_or_default()]
            .concat();
    if altered != *json {
        for text in [&URL_SAFE_NO_PAD.encode(altered), inserted] {
            let outcome = limiter.unseal(text).now_or_never().unwrap();
            assert_eq!(outcome.err(), Some(UnsealError::Invalid));
        }
    }
});
