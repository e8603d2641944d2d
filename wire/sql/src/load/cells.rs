//! Numbers and dates as spreadsheets and people write them. Each reader gives the spelling that JSON has.

use std::borrow::Cow;
use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveTime};
use regex::Regex;

/// In a column that is not text.
pub(super) const NULLS: [&str; 10] =
    ["NULL", "NA", "N/A", "#N/A", "\\N", "None", "nil", "-", "–", "—"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `mark` is the decimal mark. The other of `.` and `,` may stand between thousands, as may a space.
pub(super) fn number(text: &str, mark: char) -> Option<Cow<'_, str>> {
    let negative = text
        .strip_prefix(['-', '−'])
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')').filter(|inner| !is_digits(inner)));
    let unsigned = negative.or(text.strip_prefix('+')).unwrap_or(text);
    if !unsigned.is_empty() && is_digits(unsigned) && !text.starts_with(['+', '−']) {
        return Some(text.into());
    }
    let sign = if negative.is_some() { "-" } else { "" };
    match unsigned {
        "NaN" | "nan" => return Some("NaN".into()),
        "inf" | "Inf" | "Infinity" => return Some(format!("{sign}Infinity").into()),
        _ => {}
    }
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let mut groups =
        whole.split([if mark == '.' { ',' } else { '.' }, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let (first, last) = (groups.next()?, groups.next_back());
    // India has groups of two before the last.
    let is_grouped = |last: &str| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && last.len() == 3
            && groups.clone().all(|group| {
                group.len() == 3
                    || group.len() == 2 && first.len() < 3 && mark == '.' && whole.contains(',')
            })
    };
    let is_sound = last.is_none_or(is_grouped);
    let whole: String = [first].into_iter().chain(groups).chain(last).collect();
    let has_exponent = exponent.is_empty() || exponent[1..].parse::<i16>().is_ok();
    (is_sound
        && has_exponent
        && is_digits(&whole)
        && is_digits(fraction)
        && whole.len() + fraction.len() > 0)
        .then(|| {
            let (zero, point) = (
                if whole.is_empty() { "0" } else { "" },
                if fraction.is_empty() { "" } else { "." },
            );
            format!("{sign}{zero}{whole}{point}{fraction}{exponent}").into()
        })
}

/// Whether a number would lose something of what it is: a postal code, a telephone number or an IP address.
pub(super) fn is_code(text: &str) -> bool {
    match text.as_bytes() {
        [b'0', b'0'..=b'9', ..] => true,
        [b'+', ..] => text.len() > 8 && !text.contains(['.', ',']),
        _ => text.len() > 6 && text.parse::<std::net::Ipv4Addr>().is_ok(),
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a pattern")
}

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})([.,][0-9]{1,9})?)?(?:\s?([AaPp])\.?[Mm]\.?)? ?(Z|UTC|GMT|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)?$",
    )
});
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^([0-9]{1,4}|[A-Za-z]{3,9})([-/. ]) ?([0-9]{1,2}|[A-Za-z]{3,9})(?:[-/.,] ?| )([0-9]{1,4})(?:(?:T|,? +)(.+))?$",
    )
});

/// A time of day, and its offset from UTC, which may be empty.
pub(super) fn time(text: &str) -> Option<(String, &str)> {
    let parts = TIME.captures(text)?;
    let part = |number| parts.get(number).map_or("", |found| found.as_str());
    let hour = match (part(1).parse::<u32>().ok()?, part(5)) {
        (hour, "") => hour,
        (hour @ 1..=12, half) => hour % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 },
        _ => return None,
    };
    let time = NaiveTime::from_hms_opt(hour, part(2).parse().ok()?, part(3).parse().unwrap_or(0))?;
    Some((format!("{time}{}", part(4)), part(6)))
}

/// A date, perhaps with a time. `day_first` decides only for one like 01/02/2026.
pub(super) fn date(text: &str, day_first: bool) -> Option<String> {
    let parts = DATE.captures(text)?;
    let (one, between, two, three) = (&parts[1], &parts[2], &parts[3], &parts[4]);
    let named = |name: &str| {
        let name = name.to_ascii_lowercase();
        MONTHS.iter().position(|month| month.starts_with(&name)).map(|at| at as u32 + 1)
    };
    let (year, month, day) = match (is_digits(one), is_digits(two)) {
        (true, _) if one.len() == 4 => (one, two.parse().ok().or_else(|| named(two))?, three),
        (false, _) => (three, named(one)?, two),
        (_, false) => (three, named(two)?, one),
        _ if between == " " => return None,
        _ if day_first || between == "." => (three, two.parse().ok()?, one),
        _ => (three, one.parse().ok()?, two),
    };
    let date = NaiveDate::from_ymd_opt(
        year.parse().ok().filter(|_| year.len() == 4)?,
        month,
        day.parse().ok()?,
    )?;
    match parts.get(5) {
        None => Some(date.to_string()),
        Some(rest) => time(rest.as_str()).map(|(time, offset)| format!("{date}T{time}{offset}")),
    }
}

/// Whether it would be a date if its year had all its digits.
pub(super) fn has_short_year(text: &str) -> bool {
    DATE.captures(text).is_some_and(|parts| {
        parts[1].len() < 4
            && parts[4].len() == 2
            && (&parts[2] == "/" || parts[1].len() + parts[3].len() >= 4)
    })
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}
