//! Counters and control entries as they are stored: what is read survives being written again.
#![no_main]
// The two decoders are private to the library, so their source is compiled here too.
#![allow(dead_code, unexpected_cfgs)]

#[path = "../../crates/tidegate/src/control/entry.rs"]
mod entry;
#[path = "../../crates/tidegate/src/store/embedded/saved.rs"]
mod saved;

use tidegate::control::{Ban, ClientRecord, Publication, Switch};

use self::entry::Decoder;

const KEY: &str = "c000000000000000000000001";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(written) = saved::decode(bytes).as_ref().map(saved::encode) {
        assert_eq!(saved::decode(&written).as_ref().map(saved::encode), Some(written));
    }

    let Ok(text) = str::from_utf8(bytes) else { return };
    let decode =
        |key, text: &str| Decoder::default().decode(key, text).ok().map(|(_, entry)| entry);
    decode(text, text);
    // With the right checksum, so that the rest is read.
    let checksum = u32::from_be_bytes(*blake3::hash(bytes).as_bytes().first_chunk().unwrap());
    if let Some(entry) = decode(KEY, &format!("1 {checksum} {text}")) {
        assert_eq!(decode(KEY, &entry.encode()).unwrap().body.value, entry.body.value);
    }
});
