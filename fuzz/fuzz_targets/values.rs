//! Rates and the other values of a rules file: whatever is read prints as text that reads the same.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use tidegate::rules::{
    Allowance, Attribute, Cidrs, Count, Key, Percent, Quota, Rate, Size, Span, Statuses,
};
use tidegate::settings::store::StoreConfig;

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        let printed = value.to_string();
        assert_eq!(printed.parse().ok(), Some(value), "{text:?} was printed as {printed:?}");
    }
}

/// For values that print as prose, or with their secrets masked.
fn print<T: FromStr + Display>(text: &str) -> Option<String> {
    text.parse::<T>().ok().map(|value| value.to_string())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<Allowance>(text);
    round_trip::<Attribute>(text);
    round_trip::<Count>(text);
    round_trip::<Percent>(text);
    round_trip::<Quota>(text);
    round_trip::<Rate>(text);
    round_trip::<Size>(text);
    round_trip::<Span>(text);
    print::<Cidrs>(text);
    print::<Key>(text);
    print::<Statuses>(text);
    print::<StoreConfig>(text);
});
