//! Kubernetes quantities such as `250m` and `1.5Gi`, as exact integers.
//!
//! Limits: the text is at most [`MAX_LENGTH`] bytes with at most 19 significant digits, and the
//! magnitude is at most 2^63 - 1. As in Kubernetes, anything finer than a billionth rounds away
//! from zero.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Add;
use std::str::FromStr;

pub use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;

pub const MAX_LENGTH: usize = 64;

/// Enough for any 64-bit integer, and few enough that scaling by 2^60 fits 128 bits.
const MAX_DIGITS: usize = 19;
const NANOS_PER_UNIT: i128 = 1_000_000_000;
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;
/// Each is 1000 times the last, starting from a billionth.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each is 1024 times the last, starting from one.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount. Two are equal when their values are, however they were written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    /// Whether to print with `Ki`, `Mi` and so on where that is exact.
    binary: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("a quantity has at most {MAX_LENGTH} characters")]
    TooLong,
    #[error("{0:?} is not a quantity such as 250m, 2 or 1.5Gi")]
    Malformed(String),
    #[error("{0:?} has more than {MAX_DIGITS} significant digits")]
    TooPrecise(String),
    #[error("{0:?} is beyond the largest quantity, 2^63 - 1")]
    TooLarge(String),
}

impl Quantity {
    pub fn from_units(units: i64) -> Self {
        Self::clamped(i128::from(units) * NANOS_PER_UNIT, false)
    }

    pub fn from_millis(millis: i64) -> Self {
        Self::clamped(i128::from(millis) * 1_000_000, false)
    }

    /// Like [`Self::from_units`], but printed with binary suffixes.
    pub fn from_bytes(bytes: i64) -> Self {
        Self::clamped(i128::from(bytes) * NANOS_PER_UNIT, true)
    }

    /// The value in whole units, rounded away from zero.
    pub fn units(self) -> i64 {
        self.in_steps_of(NANOS_PER_UNIT)
    }

    /// The value in thousandths, rounded away from zero. It saturates at the ends of `i64`.
    pub fn millis(self) -> i64 {
        self.in_steps_of(1_000_000)
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    fn in_steps_of(self, nanos: i128) -> i64 {
        let steps = (self.nanos.abs() + nanos - 1) / nanos;
        let steps = i64::try_from(steps).unwrap_or(i64::MAX);
        if self.is_negative() { -steps } else { steps }
    }

    fn clamped(nanos: i128, binary: bool) -> Self {
        Self { nanos: nanos.clamp(-MAX_NANOS, MAX_NANOS), binary }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.len() > MAX_LENGTH {
            return Err(QuantityError::TooLong);
        }
        let malformed = || QuantityError::Malformed(text.to_owned());
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(malformed());
        }
        let (power_of_ten, power_of_two) = scale_of(suffix).ok_or_else(malformed)?;

        let digits = format!("{whole}{fraction}");
        let without_zeros = digits.trim_end_matches('0');
        let significant = without_zeros.trim_start_matches('0');
        if significant.len() > MAX_DIGITS {
            return Err(QuantityError::TooPrecise(text.to_owned()));
        }
        let mantissa = significant.bytes().fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
        let exponent = power_of_ten + 9 + whole.len() as i64 - without_zeros.len() as i64;
        let nanos = times_power_of_ten(mantissa << power_of_two, exponent)
            .and_then(|nanos| i128::try_from(nanos).ok())
            .filter(|nanos| *nanos <= MAX_NANOS)
            .ok_or_else(|| QuantityError::TooLarge(text.to_owned()))?;
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, binary: power_of_two > 0 })
    }
}

/// The powers of ten and of two that a suffix stands for.
fn scale_of(suffix: &str) -> Option<(i64, usize)> {
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((3 * index as i64 - 9, 0));
    }
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((0, 10 * index));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((exponent.into(), 0))
}

/// Rounds up, and gives `None` on overflow.
fn times_power_of_ten(value: u128, exponent: i64) -> Option<u128> {
    let power = u32::try_from(exponent.unsigned_abs()).ok().and_then(|exponent| 10u128.checked_pow(exponent));
    match (value, exponent < 0) {
        (0, _) => Some(0),
        (_, true) => Some(power.map_or(1, |power| value.div_ceil(power))),
        (_, false) => value.checked_mul(power?),
    }
}

/// Kubernetes' canonical form: an integer, with the largest suffix that keeps it one.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.pad("0");
        }
        let (mut value, base, suffixes): (_, _, &[&str]) =
            if self.binary && self.nanos % (1024 * NANOS_PER_UNIT) == 0 {
                (self.nanos / NANOS_PER_UNIT, 1024, &BINARY_SUFFIXES)
            } else {
                (self.nanos, 1000, &DECIMAL_SUFFIXES)
            };
        let mut index = 0;
        while value % base == 0 && index + 1 < suffixes.len() {
            value /= base;
            index += 1;
        }
        f.pad(&format!("{value}{}", suffixes[index]))
    }
}

impl TryFrom<&QuantityText> for Quantity {
    type Error = QuantityError;

    fn try_from(text: &QuantityText) -> Result<Self, QuantityError> {
        text.0.parse()
    }
}

impl From<Quantity> for QuantityText {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string())
    }
}

/// Saturates at the largest quantity.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::clamped(self.nanos + other.nanos, self.binary || other.binary)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn every_notation_prints_in_canonical_form() {
        for (text, canonical) in [
            ("0.0", "0"),
            ("+1.5", "1500m"),
            (".25", "250m"),
            ("5.", "5"),
            ("1000", "1k"),
            ("1.5Gi", "1536Mi"),
            ("0.5Ki", "512"),
            ("-2048Ki", "-2Mi"),
            ("129e6", "129M"),
            ("1E", "1E"),
            ("1E-3", "1m"),
            ("1.1Gi", "1181116006400m"),
            ("9223372036854775807", "9223372036854775807"),
            ("0e2000000000", "0"),
        ] {
            assert_eq!(quantity(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn fractions_round_away_from_zero() {
        assert_eq!(quantity("0.1n"), quantity("1n"));
        assert_eq!(quantity("1e-2000000000"), quantity("1n"));
        assert_eq!(quantity("100u").millis(), 1);
        assert_eq!((quantity("1001m").units(), quantity("-1001m").units()), (2, -2));
        assert_eq!(quantity("1Ei").millis(), i64::MAX);
    }

    #[test]
    fn bad_text_is_refused_with_its_cause() {
        for text in ["", ".", "Gi", "1K", "1gi", "1 Gi", " 1", "1.2.3", "1e", "1e1.5", "--1", "1Gié"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed(text.to_owned())));
        }
        for text in ["8Ei", "9223372036854775808", "1e2000000000"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::TooLarge(text.to_owned())));
        }
        assert!(matches!("1.0000000000000000001".parse::<Quantity>(), Err(QuantityError::TooPrecise(_))));
        assert_eq!("0".repeat(65).parse::<Quantity>(), Err(QuantityError::TooLong));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn printing_and_parsing_gives_the_same_value(value in -i64::MAX..=i64::MAX, shift in 0..60u32) {
            let value = value / (1 << shift) * (1 << shift);
            for made in [Quantity::from_units(value), Quantity::from_millis(value), Quantity::from_bytes(value)] {
                prop_assert_eq!(quantity(&made.to_string()), made);
            }
            prop_assert_eq!(Quantity::from_millis(value).millis(), value);
        }

        #[test]
        fn suffixes_multiply_exactly(whole in 0..1_000_000i64, thousandths in 0..1000i64) {
            let millis = whole * 1000 + thousandths;
            prop_assert_eq!(quantity(&format!("{whole}.{thousandths:03}Mi")).millis(), millis << 20);
            prop_assert_eq!(quantity(&format!("{whole}.{thousandths:03}G")).units(), millis * 1_000_000);
        }

        #[test]
        fn no_text_panics(text in "[-+]?[0-9.]{0,24}([eE][-+]?[0-9]{1,11}|[KMGTPE]i|[numkMGTPE]|\\PC{0,2})") {
            if let Ok(parsed) = text.parse::<Quantity>() {
                prop_assert!(parsed.nanos.abs() <= MAX_NANOS);
            }
        }
    }

    #[test]
    fn fuzzed_text_is_refused_or_keeps_its_value_when_printed() {
        keelson_fuzz::fuzz(&["250m", "1.5Gi", "-129e6", "9223372036854775807", "0.1n"], 3000, |text| {
            if let Ok(Ok(again)) = text.parse::<Quantity>().map(|parsed| parsed.to_string().parse()) {
                assert_eq!(quantity(text), again);
            }
        });
    }
}
