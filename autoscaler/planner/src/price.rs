//! Hourly prices, as integers so that sums and comparisons are exact.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;
use std::str::FromStr;

const NANOS_PER_DOLLAR: u64 = 1_000_000_000;
const DECIMALS: usize = 9;

/// US dollars an hour, in billionths. It parses from and prints as a plain decimal: `0.096`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Price(u64);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a price such as 0.096, below 18 billion")]
pub struct PriceError(String);

impl Price {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanodollars(nanodollars: u64) -> Self {
        Self(nanodollars)
    }

    pub const fn nanodollars(self) -> u64 {
        self.0
    }

    /// For an estimate. One that is negative or not a number gives zero.
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * NANOS_PER_DOLLAR as f64).round() as u64)
    }

    /// Zero if the other is more.
    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// For metrics and reports. Decisions compare prices themselves.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR as f64
    }
}

/// Decimals after the ninth are dropped: the Pricing API writes ten.
impl FromStr for Price {
    type Err = PriceError;

    fn from_str(text: &str) -> Result<Self, PriceError> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let is_number =
            !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|c| c.is_ascii_digit());
        let nanos = is_number.then(|| format!("{whole}{fraction:0<DECIMALS$.DECIMALS$}").parse().ok());
        nanos.flatten().map(Self).ok_or_else(|| PriceError(text.to_owned()))
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:0DECIMALS$}", self.0 / NANOS_PER_DOLLAR, self.0 % NANOS_PER_DOLLAR);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl Add for Price {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_are_exact_decimals() {
        let price = |text: &str| text.parse::<Price>().unwrap();
        assert_eq!(price("0.1") + price("0.2"), price("0.3"));
        for (text, printed) in [("0.0960000000", "0.096"), ("10", "10"), ("0", "0"), ("46.40391", "46.40391")]
        {
            assert_eq!(price(text).to_string(), printed);
        }
        for text in ["", ".", "-1", "+1", "1e3", "1.2.3", "99999999999", "0.é"] {
            assert!(text.parse::<Price>().is_err(), "{text}");
        }
    }
}
