//! What a number counts when it stands for a date or a time.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeUnit {
    Days,
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl TimeUnit {
    #[inline]
    pub fn nanoseconds(self) -> i64 {
        match self {
            TimeUnit::Days => 86_400_000_000_000,
            TimeUnit::Seconds => 1_000_000_000,
            TimeUnit::Milliseconds => 1_000_000,
            TimeUnit::Microseconds => 1000,
            TimeUnit::Nanoseconds => 1,
        }
    }
}

impl fmt::Display for TimeUnit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for TimeUnit {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<TimeUnit, &'static str> {
        use TimeUnit::{Days, Microseconds, Milliseconds, Nanoseconds, Seconds};
        let mut all = [Days, Seconds, Milliseconds, Microseconds, Nanoseconds].into_iter();
        all.find(|unit| unit.to_string().eq_ignore_ascii_case(word))
            .ok_or("a UNIT is days, seconds, milliseconds, microseconds or nanoseconds")
    }
}
