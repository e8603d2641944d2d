//! What a person can say about a file, where the file does not say it.

use serde::{Deserialize, Serialize};

/// Whatever is `None` is found out from the file, or else the load is refused.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoadOptions {
    /// `csv`, `json` or `parquet`.
    pub format: Option<String>,
    /// A label such as `windows-1252`. Without it, text is UTF-8, or as its byte order mark says.
    pub encoding: Option<String>,
    /// One ASCII character, or `tab`.
    pub delimiter: Option<String>,
    /// Whether the first row has the columns' names.
    pub header: Option<bool>,
    /// Lines before that row.
    pub skip: Option<u64>,
    /// Rows at the end that are no data.
    pub skip_last: Option<u16>,
    /// `.` or `,`.
    pub decimal_mark: Option<String>,
    /// `dmy` or `mdy`.
    pub date_order: Option<String>,
    /// What stands for null in any column. It takes the place of the usual words.
    pub null: Option<String>,
}
