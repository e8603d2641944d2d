//! A short cut past the JSON parser for the commonest members: an ASCII name, with an ASCII string
//! or a plain number. It accepts only what the parser would, and leaves everything else to it.

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// How many bytes at the start of `text` stand for themselves in a JSON string, and are ASCII.
#[inline(always)]
pub(crate) fn length(text: &[u8]) -> usize {
    let (words, rest) = text.as_chunks::<8>();
    for (at, word) in words.iter().enumerate() {
        // A byte's top bit is set by being zero after the XOR, by being below 0x20, or by itself.
        // A borrow can set those of later bytes too, and only the first one counts.
        let word = u64::from_le_bytes(*word);
        let is = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        let stops = (is(b'"') | is(b'\\') | word.wrapping_sub(ONES * 0x20) | word) & (ONES << 7);
        if stops != 0 {
            return 8 * at + stops.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len()
        + rest
            .iter()
            .take_while(|byte| (0x20..0x80).contains(*byte) && !matches!(byte, b'"' | b'\\'))
            .count()
}

#[inline(always)]
fn digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

#[inline(always)]
fn after_space(text: &[u8]) -> &[u8] {
    text.strip_prefix(b" ").unwrap_or(text)
}

/// The member that follows `separator`: its name, its value, and the text after it.
#[inline(always)]
pub(crate) fn member(text: &[u8], separator: u8) -> Option<(&[u8], &[u8], &[u8])> {
    let text = after_space(text.strip_prefix(&[separator])?).strip_prefix(b"\"")?;
    let (name, text) = text.split_at(length(text));
    let text = after_space(text.strip_prefix(b"\":")?);
    let end = match text {
        [b'"', inner @ ..] => Some(length(inner)).filter(|end| inner.get(*end) == Some(&b'"'))? + 2,
        [b'0', b'0'..=b'9', ..] => return None,
        _ => match text.split_at(digits(text)) {
            ([], _) => return None,
            (whole, [b'.', fraction @ ..]) => {
                whole.len() + 1 + Some(digits(fraction)).filter(|count| *count > 0)?
            }
            (whole, _) => whole.len(),
        },
    };
    let (value, rest) = text.split_at(end);
    matches!(rest, [b',' | b'}', ..]).then_some((name, value, rest))
}
