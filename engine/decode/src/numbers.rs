//! Numbers in any of JSON's spellings, read exactly or not at all.

use std::fmt::LowerExp;
use std::str::FromStr;

pub(crate) const OUT_OF_RANGE: Refusal = "is outside the column's range";
pub(crate) const TOO_PRECISE: Refusal = "has more digits than the column keeps";
pub(crate) const NOT_A_NUMBER: Refusal = "is not a number";

fn split_sign(text: &[u8]) -> (i128, &[u8]) {
    match text {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] => (1, rest),
        _ => (1, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// The number times ten to the power of `scale`, if that is whole.
#[inline]
pub(crate) fn scaled(text: &[u8], scale: u8) -> Result<i128, Refusal> {
    let (sign, unsigned) = split_sign(text);
    let (whole, rest) = split_digits(unsigned);
    if rest.is_empty() && scale == 0 && (1..=19).contains(&whole.len()) {
        return Ok(sign
            * i128::from(
                whole.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0')),
            ));
    }
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', rest @ ..]
            if let (sign, rest) = split_sign(rest)
                && let (digits @ [_, ..], []) = split_digits(rest) =>
        {
            sign as i64
                * digits.iter().fold(0, |number: i64, digit| {
                    (10 * number + i64::from(digit - b'0')).min(1 << 40)
                })
        }
        _ => return Err(NOT_A_NUMBER),
    };
    if whole.is_empty() && fraction.is_empty() {
        return Err(NOT_A_NUMBER);
    }
    // How many of the digits stand before the point once the number is scaled.
    let point = whole.len() as i64 + exponent + i64::from(scale);
    let mut number = 0i128;
    for (digit, place) in
        whole.iter().chain(fraction).map(|digit| i128::from(digit - b'0')).zip(0..)
    {
        if place < point {
            number = number
                .checked_mul(10)
                .and_then(|number| number.checked_add(digit))
                .ok_or(OUT_OF_RANGE)?;
        } else if digit != 0 {
            return Err(if scale == 0 { "is not a whole number" } else { TOO_PRECISE });
        }
    }
    let zeros =
        if number == 0 { 0 } else { (point - (whole.len() + fraction.len()) as i64).clamp(0, 64) };
    10i128
        .checked_pow(zeros as u32)
        .and_then(|power| number.checked_mul(sign * power))
        .ok_or(OUT_OF_RANGE)
}

/// The same, but a number that only a float's rounding keeps from being whole is taken for what it stands for.
#[inline]
pub(crate) fn nearly_scaled(text: &[u8], scale: u8) -> Result<i128, Refusal> {
    scaled(text, scale).or_else(|refusal| without_rounding_error(text, scale).ok_or(refusal))
}

#[cold]
fn without_rounding_error(text: &[u8], scale: u8) -> Option<i128> {
    let number = exact_float(text)?;
    let nearest = format!("{number:.*}", usize::from(scale));
    let meant: f64 = nearest.parse().ok()?;
    let error = (meant - number).abs();
    // A float of 32 bits is often written with the digits of one of 64.
    let is_rounding = error <= number.abs() * 1e-15 || f64::from(meant as f32) == number;
    scaled(nearest.as_bytes(), scale)
        .ok()
        .filter(|_| is_rounding && error * 10f64.powi(scale.into()) < 0.01)
}

/// The digits from the first to the last that is not a zero.
pub(crate) fn significant_digits(text: &[u8]) -> Vec<u8> {
    let mantissa = text.iter().take_while(|byte| !matches!(byte, b'e' | b'E'));
    let mut digits = Vec::from_iter(
        mantissa.copied().filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0'),
    );
    digits.truncate(digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1));
    digits
}

/// The float that a program wrote as this text, if a float has all of its digits.
pub(crate) fn exact_float(text: &[u8]) -> Option<f64> {
    let number: f64 = float(text).ok()?;
    let is_written_so = || {
        let digits = significant_digits(text);
        let forms = [format!("{number:e}"), format!("{number:.*e}", digits.len().clamp(1, 20) - 1)];
        forms.iter().any(|form| significant_digits(form.as_bytes()) == digits)
    };
    (text.len() <= 15 || is_written_so()).then_some(number)
}

/// A fraction is rounded, as every float is. A whole number, which may be an ID, is not.
#[inline]
pub(crate) fn float<F: FromStr + Copy + Into<f64> + LowerExp>(text: &[u8]) -> Result<F, Refusal> {
    let number: F =
        std::str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(NOT_A_NUMBER)?;
    let (wide, (_, unsigned)) = (number.into(), split_sign(text));
    let mut mantissa = unsigned.iter().take_while(|byte| !byte.is_ascii_alphabetic());
    if !wide.is_normal()
        && (wide == 0.0 || wide.is_infinite())
        && mantissa.any(|byte| matches!(byte, b'1'..=b'9'))
    {
        return Err(OUT_OF_RANGE);
    }
    if unsigned.len() > 7
        && unsigned.iter().all(u8::is_ascii_digit)
        && let Ok(exact) = scaled(text, 0)
        && exact != wide as i128
        // JavaScript writes a large float as the shortest digits that name it, and then zeros.
        && scaled(format!("{number:e}").as_bytes(), 0) != Ok(exact)
    {
        return Err(TOO_PRECISE);
    }
    Ok(number)
}

/// Completes a sentence that begins with the value.
pub(crate) type Refusal = &'static str;
