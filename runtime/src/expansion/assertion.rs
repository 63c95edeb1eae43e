//! Extent arithmetic on Rust consts, and its checks, all evaluated by rustc.

/// The floor quotient. A zero divisor has an assertion of its own, and must not fail twice.
#[must_use]
pub const fn quotient(over: i128, under: i128) -> i128 {
    if under > 0 { over.div_euclid(under) } else { 0 }
}

/// `Ord::min` is not const.
#[must_use]
pub const fn min(a: i128, b: i128) -> i128 {
    if a < b { a } else { b }
}

#[must_use]
pub const fn max(a: i128, b: i128) -> i128 {
    if a < b { b } else { a }
}

/// An extent for a handle's type. A negative one has an assertion of its own.
#[must_use]
pub const fn length(extent: i128) -> usize {
    if extent > 0 { extent as usize } else { 0 }
}

/// Fails the build unless `left` equals `right`, or without `is_equality` is at most `right`.
///
/// # Panics
///
/// With `mistake` and the value of each of `consts`.
#[track_caller]
pub const fn require(
    left: i128,
    right: i128,
    is_equality: bool,
    mistake: &str,
    consts: &[(&str, usize)],
) {
    if left == right || (left < right && !is_equality) {
        return;
    }
    let mut text = Text {
        bytes: [0; CAPACITY],
        len: 0,
    };
    text.push(mistake);
    let mut position = 0;
    while position < consts.len() {
        text.push(if position == 0 { "\n`" } else { ", `" });
        text.push(consts[position].0);
        text.push("` is ");
        text.push_number(consts[position].1 as i128);
        position += 1;
    }
    text.push(if is_equality {
        ", so that is "
    } else {
        ", so that needs "
    });
    text.push_number(left);
    text.push(if is_equality {
        " against "
    } else {
        " to be at most "
    });
    text.push_number(right);
    match str::from_utf8(text.bytes.split_at(text.len).0) {
        Ok(text) => panic!("{}", text),
        Err(_) => panic!("{}", mistake),
    }
}

/// Fails the build if the consts make a program ambiguous.
///
/// # Panics
///
/// With `mistake`.
#[track_caller]
pub const fn refuse_if(is_ambiguous: bool, mistake: &str) {
    assert!(!is_ambiguous, "{}", mistake);
}

const CAPACITY: usize = 2048;

/// A message under construction, since `format!` is not const. What does not fit is dropped.
struct Text {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl Text {
    const fn push(&mut self, text: &str) {
        let mut position = 0;
        while position < text.len() {
            self.push_byte(text.as_bytes()[position]);
            position += 1;
        }
    }

    const fn push_number(&mut self, number: i128) {
        if number < 0 {
            self.push_byte(b'-');
        }
        if number.unsigned_abs() >= 10 {
            self.push_number((number / 10).abs());
        }
        self.push_byte(b'0' + (number.unsigned_abs() % 10) as u8);
    }

    const fn push_byte(&mut self, byte: u8) {
        if self.len < CAPACITY {
            self.bytes[self.len] = byte;
            self.len += 1;
        }
    }
}
