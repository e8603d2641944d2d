//! Columns often have the names of JSON fields, such as `userId`, and SQL folds a name without quotes to
//! lower case. So a name that matches no column stands for the one that it matches without case, if
//! there is only one.

use std::collections::HashSet;

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The one spelling among `names` of a name that is not among them.
pub(super) fn only_spelling<'a>(
    wanted: &str,
    names: impl Iterator<Item = &'a String>,
) -> Option<&'a String> {
    let spellings: HashSet<_> =
        names.filter(|name| name.to_lowercase() == wanted.to_lowercase()).collect();
    spellings.iter().next().copied().filter(|name| spellings.len() == 1 && *name != wanted)
}

/// Puts the name that `error` is about in quotes, as its column spells it. False if that cannot help.
pub(super) fn respell(error: &DataFusionError, tokens: &mut [TokenWithSpan]) -> bool {
    // Each column of a SELECT has its own error.
    error.iter().fold(false, |has_changed, error| respell_one(error, tokens) | has_changed)
}

fn respell_one(error: &DataFusionError, tokens: &mut [TokenWithSpan]) -> bool {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return false };
    let SchemaError::FieldNotFound { field, valid_fields } = &**cause else { return false };
    let table = field.relation.as_ref().map(|relation| relation.table());
    let in_table = valid_fields
        .iter()
        .filter(|known| table.is_none() || known.relation.as_ref().map(|own| own.table()) == table);
    let own = only_spelling(&field.name, in_table.map(|known| &known.name));
    // In `buyerInfo.name`, it is the first part that may be a column.
    let of_struct = || only_spelling(table?, valid_fields.iter().map(|known| &known.name));
    let Some(spelling) = own.or_else(of_struct) else { return false };
    let place = error.diagnostic().and_then(|diagnostic| diagnostic.span).or(field.spans().first());
    let mut has_changed = false;
    for TokenWithSpan { token, span } in tokens {
        let at = (span.start.line, span.start.column);
        if let Token::Word(word) = token
            && word.quote_style.is_none()
            && word.value.to_lowercase() == spelling.to_lowercase()
            && place.is_none_or(|place| {
                ((place.start.line, place.start.column)..(place.end.line, place.end.column))
                    .contains(&at)
            })
        {
            (*token, has_changed) = (Token::make_word(spelling, Some('"')), true);
        }
    }
    has_changed
}
