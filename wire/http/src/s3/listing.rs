//! One page of a bucket's keys, in S3's order.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use s3s::S3Result;
use s3s::dto::{CommonPrefix, Object};

use super::keys::{self, Bucket};

const MAX_KEYS: i32 = 1000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub(super) struct Query {
    pub(super) prefix: String,
    pub(super) delimiter: Option<String>,
    pub(super) after: String,
    pub(super) max_keys: usize,
    url_encoded: bool,
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) objects: Vec<Object>,
    pub(super) prefixes: Vec<CommonPrefix>,
    /// The last key, if more follow it.
    pub(super) next: Option<String>,
}

impl Query {
    pub(super) fn new(
        prefix: Option<String>,
        delimiter: Option<String>,
        after: Option<String>,
        max_keys: Option<i32>,
        url_encoded: bool,
    ) -> Query {
        Query {
            prefix: prefix.unwrap_or_default(),
            delimiter: delimiter.filter(|text| !text.is_empty()),
            after: after.unwrap_or_default(),
            max_keys: max_keys.unwrap_or(MAX_KEYS).clamp(0, MAX_KEYS) as usize,
            url_encoded,
        }
    }

    pub(super) fn encode(&self, key: &str) -> String {
        if self.url_encoded {
            utf8_percent_encode(key, ESCAPED).to_string()
        } else {
            key.to_owned()
        }
    }

    /// The common prefix that stands for `key`, if one does.
    fn rolled_up<'a>(&self, key: &'a str) -> Option<&'a str> {
        let delimiter = self.delimiter.as_deref()?;
        let at = key.strip_prefix(&self.prefix)?.find(delimiter)?;
        Some(&key[..self.prefix.len() + at + delimiter.len()])
    }
}

impl Bucket {
    /// Tables that the client may not read are left out.
    pub(super) async fn list(&self, query: &Query) -> S3Result<Page> {
        let folders: BTreeMap<_, _> =
            self.view.tables().map(|table| (keys::folder(table), table)).collect();
        // A common prefix has no file.
        let mut entries = BTreeMap::new();
        for (folder, table) in folders {
            let is_asked = folder.starts_with(&query.prefix) || query.prefix.starts_with(&folder);
            let is_passed = folder < query.after && !query.after.starts_with(&folder);
            let is_listed =
                query.rolled_up(&folder).is_some_and(|prefix| entries.contains_key(prefix));
            if !is_asked || is_passed || is_listed || self.check(table).is_err() {
                continue;
            }
            if entries.len() > query.max_keys {
                break;
            }
            let (parts, is_misleading) = self.snapshot(table).await?;
            if is_misleading && query.rolled_up(&folder).is_none() {
                return Err(keys::misleading(table));
            }
            for file in parts.iter().flat_map(|part| part.sealed_files()) {
                let key = folder.clone() + &file.name();
                let (entry, file) =
                    query.rolled_up(&key).map_or((&*key, Some(file)), |prefix| (prefix, None));
                if entry.starts_with(&query.prefix) && *entry > *query.after {
                    entries.insert(entry.to_owned(), file);
                }
            }
        }
        let (mut page, has_more) = (Page::default(), entries.len() > query.max_keys);
        for (key, file) in entries.into_iter().take(query.max_keys) {
            match file {
                None => page.prefixes.push(CommonPrefix { prefix: Some(query.encode(&key)) }),
                Some(file) => page.objects.push(Object {
                    key: Some(query.encode(&key)),
                    size: Some(file.length() as i64),
                    e_tag: Some(keys::tag(file.checksum(), file.length())),
                    last_modified: Some(keys::modified(&file)),
                    ..Object::default()
                }),
            }
            page.next = has_more.then_some(key);
        }
        Ok(page)
    }
}
