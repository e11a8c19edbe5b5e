//! Durations as Karpenter's manifests, flags and annotations write them: `90s`, `1h30m`, `Never`.

use std::time::Duration;

pub const NEVER: &str = "Never";

const MAX_LENGTH: usize = 64;
/// About 292 years, the most that a duration written by Go can hold.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 30s or 1h30m, of at most 292 years and {MAX_LENGTH} characters")]
pub struct InvalidDuration(pub String);

pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let total = Some(text).filter(|text| text.len() <= MAX_LENGTH).and_then(sum_of_parts);
    total
        .filter(|total| *total <= LONGEST)
        .ok_or_else(|| InvalidDuration(text.chars().take(MAX_LENGTH).collect()))
}

/// `None` stands for `Never`.
pub fn parse_or_never(text: &str) -> Result<Option<Duration>, InvalidDuration> {
    if text == NEVER { Ok(None) } else { parse(text).map(Some) }
}

fn sum_of_parts(text: &str) -> Option<Duration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut total, mut rest) = (Duration::ZERO, text);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let seconds = match unit {
            "ns" => 1e-9,
            "us" | "µs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        total =
            total.checked_add(Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?)?;
        rest = tail;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_in_any_order() {
        for (text, millis) in [("0s", 0), ("720h0m0s", 2_592_000_000), ("30m1h", 5_400_000), ("1.5s", 1500)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(parse_or_never("Never"), Ok(None));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in
            ["", "5", "h", "-1s", "1d", "1 s", "1..2s", "Never", "99999999999999999999999h", "2562048h"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzzed_text_adds_up_or_gets_a_short_error() {
        keelson_fuzz::fuzz(&["720h0m0s", "1.5s", "30m1h", "7µs", "Never"], 3000, |text| match parse(text) {
            Ok(once) => assert!(parse(&text.repeat(2)).ok().is_none_or(|twice| twice == 2 * once)),
            Err(error) => assert!(error.to_string().len() < 1000),
        });
    }
}
