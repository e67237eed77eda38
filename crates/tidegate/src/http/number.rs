//! Numbers as header values, without the two allocations of `HeaderValue::from`.

use std::cell::RefCell;

use http::HeaderValue;

const WIDTH: usize = 4;
const SMALL: usize = 10usize.pow(WIDTH as u32);

/// "000000010002…9999": values that borrow from it cost nothing to make or to drop.
static DIGITS: &str = match str::from_utf8(&const { digits() }) {
    Ok(digits) => digits,
    Err(_) => unreachable!(),
};

/// Enough for a thread's few limits and the seconds at which their clients are about to reset.
const RECENT: usize = 64;

thread_local! {
    static CACHE: RefCell<[Option<(u64, HeaderValue)>; RECENT]> =
        const { RefCell::new([const { None }; RECENT]) };
}

const fn digits() -> [u8; SMALL * WIDTH] {
    let mut digits = [0; SMALL * WIDTH];
    let mut at = 0;
    while at < digits.len() {
        let place = 10usize.pow((WIDTH - 1 - at % WIDTH) as u32);
        digits[at] = b'0' + (at / WIDTH / place % 10) as u8;
        at += 1;
    }
    digits
}

#[inline]
pub(super) fn value_of(number: u64) -> HeaderValue {
    if number < SMALL as u64 {
        let end = (number as usize + 1) * WIDTH;
        let length = number.checked_ilog10().unwrap_or(0) as usize + 1;
        return HeaderValue::from_static(&DIGITS[end - length..end]);
    }
    CACHE.with_borrow_mut(|cache| match &mut cache[number as usize % RECENT] {
        Some((cached, value)) if *cached == number => value.clone(),
        entry => entry.insert((number, number.into())).1.clone(),
    })
}

pub(super) fn read(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_reads_back() {
        for number in (0..10_200).chain(9_990..10_200).rev().chain([1_800_000_000, u64::MAX]) {
            assert_eq!(value_of(number), number.to_string());
        }
    }
}
