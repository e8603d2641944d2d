//! Names inside text, as in a search path or in `'public."My table"'::regclass`.

use datafusion::sql::sqlparser::keywords::{
    ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS,
};

/// Splits at `separator`. A name without quotes is in lower case. `None` if a name is empty or its quotes do not end.
pub(crate) fn split(text: &str, separator: char) -> Option<Vec<String>> {
    let (mut names, mut name, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '"' if is_quoted && letters.next_if_eq(&'"').is_some() => name.push('"'),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => name.push(letter),
            _ if letter == separator => names.push(std::mem::take(&mut name)),
            _ if letter.is_whitespace() => {}
            _ => name.push(letter.to_ascii_lowercase()),
        }
    }
    names.push(name);
    (!is_quoted && !names.iter().any(String::is_empty)).then_some(names)
}

/// The words that Stoa's parser does not take for a name everywhere.
pub(crate) fn reserved_words() -> impl Iterator<Item = String> {
    let all = ALL_KEYWORDS.iter().zip(ALL_KEYWORDS_INDEX);
    all.filter(|(_, keyword)| {
        RESERVED_FOR_COLUMN_ALIAS.contains(keyword) || RESERVED_FOR_TABLE_ALIAS.contains(keyword)
    })
    .map(|(word, _)| word.to_lowercase())
    .chain(["user", "table", "case", "null", "true", "false", "not"].map(String::from))
}

/// With quotes if it needs them.
pub(crate) fn quoted(name: &str) -> String {
    static RESERVED: std::sync::LazyLock<Vec<String>> =
        std::sync::LazyLock::new(|| reserved_words().collect());
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED.iter().any(|word| word == name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
