//! What all the cells of a CSV column say of its type, and of how it writes numbers and dates.

use stoa_engine::catalog::{ColumnType, Precision};

use crate::load::cells;

const MAX_DIGITS: usize = 38;
/// A DOUBLE keeps any number of this many digits.
const DOUBLE_DIGITS: usize = 15;

/// A line, and a cell on it.
pub(super) type Example = (u64, String);

/// Which of two readings the cells have: point or comma, and day first or month first.
#[derive(Clone, Debug, Default)]
pub(super) struct Choice {
    /// For each reading, a cell that has only that one.
    pub(super) needs: [Option<Example>; 2],
    /// A cell that has both, with different meanings.
    pub(super) unsure: Option<Example>,
    /// Whether some cell has neither.
    has_misfit: bool,
    /// The cell that ended a run of others that did fit.
    spoiler: Option<Example>,
    cells: u64,
}

impl Choice {
    fn add<T: PartialEq>(&mut self, line: u64, text: &str, readings: &[Option<T>; 2]) {
        let did_fit = self.cells > 0 && self.fits();
        self.weigh(line, text, readings);
        self.cells += 1;
        if did_fit && !self.fits() {
            self.spoiler = Some((line, text[..text.floor_char_boundary(100)].to_owned()));
        }
    }

    fn weigh<T: PartialEq>(&mut self, line: u64, text: &str, readings: &[Option<T>; 2]) {
        let example = match readings {
            [None, None] => return self.has_misfit = true,
            [Some(_), None] => &mut self.needs[0],
            [None, Some(_)] => &mut self.needs[1],
            [one, other] if one == other => return,
            _ => &mut self.unsure,
        };
        example.get_or_insert_with(|| (line, text.to_owned()));
    }

    fn fits(&self) -> bool {
        !self.has_misfit && self.needs.iter().any(Option::is_none)
    }

    /// The one reading that some cell needs.
    pub(super) fn needed(&self) -> Option<usize> {
        (0..2).find(|at| self.needs[*at].is_some() && self.needs[1 - at].is_none())
    }
}

/// The numbers of a column, under one decimal mark.
#[derive(Clone, Copy, Debug, Default)]
struct Numbers {
    whole_digits: usize,
    scale: usize,
    /// Whether some have an exponent, or are not finite.
    has_floats: bool,
    is_beyond_bigint: bool,
    is_beyond_double: bool,
}

impl Numbers {
    fn add(&mut self, text: &str) {
        if text.bytes().any(|byte| byte.is_ascii_alphabetic()) {
            return self.has_floats = true;
        }
        let (whole, fraction) = text
            .trim_start_matches('-')
            .split_once('.')
            .unwrap_or((text.trim_start_matches('-'), ""));
        (self.whole_digits, self.scale) =
            (self.whole_digits.max(whole.len()), self.scale.max(fraction.len()));
        if whole.len() + fraction.len() > DOUBLE_DIGITS {
            let significant =
                |text: &str| text.replace(['.', '-'], "").trim_matches('0').to_owned();
            self.is_beyond_bigint |= text.parse::<i64>().is_err();
            self.is_beyond_double |= text
                .parse::<f64>()
                .is_ok_and(|number| significant(&number.to_string()) != significant(text));
        }
    }

    fn kind(self) -> ColumnType {
        match self {
            Numbers { has_floats: false, scale: 0, is_beyond_bigint: false, .. } => {
                ColumnType::Int64
            }
            Numbers { has_floats: true, .. }
            | Numbers { is_beyond_double: false, scale: 1.., .. } => ColumnType::Float64,
            Numbers { whole_digits, scale, .. } if whole_digits + scale <= MAX_DIGITS => {
                ColumnType::Decimal { precision: MAX_DIGITS as u8, scale: scale as u8 }
            }
            _ => ColumnType::String,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    /// The type, if the table exists.
    pub(super) declared: Option<ColumnType>,
    pub(super) values: u64,
    pub(super) marks: Choice,
    pub(super) orders: Choice,
    pub(super) short_year: Option<Example>,
    numbers: [Numbers; 2],
    has_other_than_booleans: bool,
    has_other_than_times: bool,
    has_time_of_day: bool,
    /// Beyond what nanoseconds since 1970 reach.
    has_far_year: bool,
}

pub(super) const MARKS: [char; 2] = ['.', ','];

impl Evidence {
    pub(super) fn of(declared: Option<ColumnType>) -> Evidence {
        Evidence { declared, ..Evidence::default() }
    }

    /// For a cell that is trimmed, and is not null.
    pub(super) fn add(&mut self, line: u64, text: &str) {
        self.values += 1;
        let kind = self.declared.as_ref().map(ColumnType::data_type);
        if kind.as_ref().map_or(!self.marks.has_misfit, |kind| kind.is_numeric()) {
            let readings = MARKS.map(|mark| {
                cells::number(text, mark).filter(|_| kind.is_some() || !cells::is_code(text))
            });
            self.marks.add(line, text, &readings);
            self.numbers.iter_mut().zip(&readings).for_each(|(numbers, reading)| {
                reading.iter().for_each(|number| numbers.add(number))
            });
        }
        if kind.as_ref().map_or(!self.orders.has_misfit, |kind| kind.is_temporal()) {
            let readings = [true, false].map(|day_first| cells::date(text, day_first));
            self.orders.add(line, text, &readings);
            match readings.iter().flatten().next() {
                Some(date) => {
                    self.has_time_of_day |= date.contains('T');
                    self.has_far_year |= !("1678".."2262").contains(&&date[..4]);
                }
                None if self.short_year.is_none() && cells::has_short_year(text) => {
                    self.short_year = Some((line, text.to_owned()))
                }
                None => {}
            }
        }
        if kind.is_none() {
            self.has_other_than_booleans |=
                !text.eq_ignore_ascii_case("true") && !text.eq_ignore_ascii_case("false");
            // Without seconds, it may as well be a score or a duration.
            let is_time =
                || text.len() > 5 && cells::time(text).is_some_and(|(_, offset)| offset.is_empty());
            self.has_other_than_times = self.has_other_than_times || !is_time();
        }
    }

    /// `mark` is a position in [`MARKS`].
    pub(super) fn kind(&self, mark: usize) -> ColumnType {
        match &self.declared {
            Some(declared) => declared.clone(),
            None if self.values == 0 => ColumnType::String,
            None if !self.has_other_than_booleans => ColumnType::Boolean,
            None if self.marks.fits() => self.numbers[mark].kind(),
            None if self.orders.fits() && !self.has_time_of_day => ColumnType::Date,
            None if self.orders.fits() => ColumnType::Timestamp(if self.has_far_year {
                Precision::Microseconds
            } else {
                Precision::Nanoseconds
            }),
            None if !self.has_other_than_times => ColumnType::Time,
            None => ColumnType::String,
        }
    }

    /// For a column of text that began with something else: what that was, and the first cell that was not.
    pub(super) fn spoiler(&self) -> Option<(&str, &Example)> {
        let kinds = [("a number", &self.marks), ("a date", &self.orders)];
        kinds.into_iter().find_map(|(what, choice)| Some((what, choice.spoiler.as_ref()?)))
    }

    pub(super) fn is_numeric(&self) -> bool {
        self.kind(self.marks.needed().unwrap_or(0)).data_type().is_numeric()
    }

    pub(super) fn has_dates(&self) -> bool {
        matches!(self.kind(0), ColumnType::Date | ColumnType::Timestamp(_))
    }
}
