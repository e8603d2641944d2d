//! Topic and view settings: the text that users gave, and the values that the engine acts on.

use std::collections::BTreeMap;
use std::str::FromStr;

use ValueKind::{Boolean, Choice, Int, List, Long, Ratio};
use serde::{Deserialize, Serialize};
use stoa_format::Codec;
use stoa_io::MINUTE_MS;

use crate::error::{CatalogError, MAX_PARTITIONS};

type Values = BTreeMap<String, String>;

const MAX_VALUE_BYTES: usize = 4096;
const FOREVER: &str = "9223372036854775807";
const MAX_INT: i32 = i32::MAX;

#[derive(Clone, Copy, Debug)]
pub enum ValueKind {
    Boolean,
    Int {
        min: i32,
        max: i32,
    },
    Long {
        min: i64,
    },
    /// From 0 to 1.
    Ratio,
    Choice(&'static [&'static str]),
    /// Comma-separated, from these words. Anything is allowed if there are none.
    List(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub default: Option<&'static str>,
    pub kind: ValueKind,
}

const fn setting(name: &'static str, default: &'static str, kind: ValueKind) -> Definition {
    Definition { name, default: Some(default), kind }
}

type Known = &'static [&'static [Definition]];

const TOPIC: Known = &[WITH_EFFECT, WITHOUT_EFFECT, RETIRED];
const VIEW: Known = &[OF_VIEWS];

const WITH_EFFECT: &[Definition] = &[
    setting("cleanup.policy", "delete", List(&["compact", "delete"])),
    setting(
        "compression.type",
        "producer",
        Choice(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
    ),
    setting("delete.retention.ms", "86400000", Long { min: 0 }),
    setting("iceberg.max.lag.ms", "60000", Int { min: 10_000, max: 3_600_000 }),
    setting("iceberg.snapshot.retention.ms", "3600000", Int { min: 1000, max: 6 * 3_600_000 }),
    setting("max.compaction.lag.ms", FOREVER, Long { min: 1 }),
    setting("max.decompressed.message.bytes", "268435456", Int { min: 1, max: MAX_INT - 8 }),
    setting("max.message.bytes", "1048588", Int { min: 0, max: 64 << 20 }),
    setting("message.timestamp.after.max.ms", FOREVER, Long { min: 0 }),
    setting("message.timestamp.before.max.ms", FOREVER, Long { min: 0 }),
    setting("message.timestamp.type", "CreateTime", Choice(&["CreateTime", "LogAppendTime"])),
    setting("min.compaction.lag.ms", "0", Long { min: 0 }),
    setting("retention.bytes", "-1", Long { min: i64::MIN }),
    setting("retention.ms", "604800000", Long { min: -1 }),
];

/// Kafka's other settings are checked, stored and reported.
const WITHOUT_EFFECT: &[Definition] = &[
    setting("compression.gzip.level", "-1", Int { min: -1, max: 9 }),
    setting("compression.lz4.level", "9", Int { min: 1, max: 17 }),
    setting("compression.zstd.level", "3", Int { min: -131_072, max: 22 }),
    setting("errors.deadletterqueue.group.enable", "false", Boolean),
    setting("file.delete.delay.ms", "60000", Long { min: 0 }),
    setting("flush.messages", FOREVER, Long { min: 0 }),
    setting("flush.ms", FOREVER, Long { min: 0 }),
    setting("follower.replication.throttled.replicas", "", List(&[])),
    setting("index.interval.bytes", "4096", Int { min: 0, max: MAX_INT }),
    setting("leader.replication.throttled.replicas", "", List(&[])),
    setting("local.retention.bytes", "-2", Long { min: -2 }),
    setting("local.retention.ms", "-2", Long { min: -2 }),
    setting("min.cleanable.dirty.ratio", "0.5", Ratio),
    setting("min.insync.replicas", "1", Int { min: 1, max: MAX_INT }),
    setting("preallocate", "false", Boolean),
    setting("remote.copy.lag.bytes", "-1", Long { min: -1 }),
    setting("remote.copy.lag.ms", "0", Long { min: -1 }),
    setting("remote.log.copy.disable", "false", Boolean),
    setting("remote.log.delete.on.disable", "false", Boolean),
    setting("remote.storage.enable", "false", Boolean),
    setting("segment.bytes", "1073741824", Int { min: 14, max: MAX_INT }),
    setting("segment.index.bytes", "10485760", Int { min: 0, max: MAX_INT }),
    setting("segment.jitter.ms", "0", Long { min: 0 }),
    setting("segment.ms", "604800000", Long { min: 1 }),
    setting("unclean.leader.election.enable", "false", Boolean),
];

/// Those that Kafka 4 has dropped, or hides. They are reported only where they have been given.
const RETIRED: &[Definition] = &[
    Definition {
        name: "internal.segment.bytes",
        default: None,
        kind: Int { min: 14, max: MAX_INT },
    },
    Definition { name: "message.downconversion.enable", default: None, kind: Boolean },
    Definition { name: "message.format.version", default: None, kind: List(&[]) },
    setting(TIMESTAMP_DIFFERENCE, FOREVER, Long { min: 0 }),
];

/// It stands for the limits before and after, where those are not given.
const TIMESTAMP_DIFFERENCE: &str = "message.timestamp.difference.max.ms";

const OF_VIEWS: &[Definition] = &[
    setting("auto.create.topics.enable", "false", Boolean),
    setting("connections.max.reauth.ms", "0", Long { min: 0 }),
    setting("create.partitions.enable", "false", Boolean),
    setting("group.initial.rebalance.delay.ms", "0", Int { min: 0, max: MAX_INT }),
    setting("iceberg.enable", "false", Boolean),
    setting("maintenance.interval.ms", "60000", Int { min: 10, max: 3_600_000 }),
    setting("max.groups", "10000", Int { min: 0, max: 1_000_000 }),
    setting("min.retention.ms", "21600000", Long { min: 0 }),
    Definition { name: "num.partitions", default: None, kind: Int { min: 1, max: MAX_PARTITIONS } },
    setting("offsets.retention.minutes", "10080", Int { min: 1, max: MAX_INT }),
];

/// Settings to give, or with `None` to return to their defaults.
#[derive(Clone, Debug, Default)]
pub struct SettingChange {
    pub values: Vec<(String, Option<String>)>,
    /// Whether every setting that is not named returns to its default.
    pub replace: bool,
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for SettingChange {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> SettingChange {
        let values =
            pairs.into_iter().map(|(key, value)| (key.into(), Some(value.into()))).collect();
        SettingChange { values, replace: false }
    }
}

impl SettingChange {
    fn apply(&self, current: &Values, known: Known) -> Result<Values, CatalogError> {
        let mut values = if self.replace { Values::new() } else { current.clone() };
        for (name, value) in &self.values {
            let definition = find(known, name)?;
            match value {
                Some(value) => values.insert(name.clone(), definition.normalise(value)?),
                None => values.remove(name),
            };
        }
        Ok(values)
    }
}

fn each(known: Known) -> impl Iterator<Item = &'static Definition> {
    known.iter().copied().flatten()
}

fn lookup(known: Known, name: &str) -> Option<&'static Definition> {
    each(known).find(|definition| definition.name == name)
}

fn find(known: Known, name: &str) -> Result<&'static Definition, CatalogError> {
    lookup(known, name).ok_or_else(|| {
        let name: String = name.chars().take(100).collect();
        let nearest =
            each(known).min_by_key(|definition| strsim::levenshtein(definition.name, &name));
        let nearest = nearest.expect("there are settings").name;
        CatalogError::InvalidSetting(format!(
            "there is no setting {name:?}; the nearest is {nearest}"
        ))
    })
}

/// `humantime` panics if several terms add up to exactly 2^64 seconds. Its longest unit is a year.
fn could_overflow(duration: &str) -> bool {
    // It reads digits with spaces between them as one number.
    let duration: String = duration.split_whitespace().collect();
    let numbers = duration.split(|letter: char| !letter.is_ascii_digit());
    let numbers: Vec<f64> = numbers.filter_map(|digits| digits.parse().ok()).collect();
    numbers.len() > 1 && numbers.iter().sum::<f64>() > 5e11
}

impl Definition {
    /// False for a setting of Kafka's that is only checked, stored and reported.
    pub fn has_effect(&self) -> bool {
        self.name == TIMESTAMP_DIFFERENCE || lookup(&[WITHOUT_EFFECT, RETIRED], self.name).is_none()
    }

    /// A time or a size can be written with a unit, as in `6h` or `512MiB`.
    fn number(&self, text: &str) -> Option<i64> {
        let duration = || humantime::parse_duration(text).ok();
        if could_overflow(text) {
            return None;
        }
        let whole = |unit_ns: u128| {
            duration()
                .map(|time| time.as_nanos())
                .filter(|ns| ns % unit_ns == 0)
                .map(|ns| ns / unit_ns)
        };
        let with_unit = match self.name.rsplit('.').next() {
            _ if !text.ends_with(char::is_alphabetic) => return text.parse().ok(),
            Some("ms") => whole(1_000_000),
            Some("minutes") => whole(60_000_000_000),
            Some("bytes") => {
                text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64().into())
            }
            _ => None,
        };
        with_unit?.try_into().ok()
    }

    /// Checks a value, and writes it as Kafka reports it.
    fn normalise(&self, given: &str) -> Result<String, CatalogError> {
        let value = given.trim();
        let number =
            |min: i64, max: i64| self.number(value).filter(|number| (min..=max).contains(number));
        let (accepted, wanted) = match self.kind {
            _ if value.len() > MAX_VALUE_BYTES => {
                (None, format!("at most {MAX_VALUE_BYTES} bytes"))
            }
            Boolean => (
                value.to_ascii_lowercase().parse::<bool>().ok().map(|on| on.to_string()),
                "true or false".into(),
            ),
            Int { min, max } => (
                number(min.into(), max.into()).map(|n| n.to_string()),
                format!("a whole number from {min} to {max}"),
            ),
            Long { min: i64::MIN } => {
                (number(i64::MIN, i64::MAX).map(|n| n.to_string()), "a whole number".into())
            }
            Long { min } => (
                number(min, i64::MAX).map(|n| n.to_string()),
                format!("a whole number from {min} up"),
            ),
            Ratio => {
                let ratio = value.parse::<f64>().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                (ratio.map(|ratio| format!("{ratio:?}")), "a number from 0 to 1".into())
            }
            Choice(words) => (
                words.contains(&value).then(|| value.to_owned()),
                format!("one of {}", words.join(", ")),
            ),
            List(words) => {
                let items: Vec<_> =
                    value.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
                let known = words.is_empty() || items.iter().all(|item| words.contains(item));
                (known.then(|| items.join(",")), format!("a list of {}", words.join(" and ")))
            }
        };
        accepted.ok_or_else(|| {
            let given: String = given.chars().take(100).collect();
            CatalogError::InvalidSetting(format!("{} must be {wanted}, not {given:?}", self.name))
        })
    }
}

/// Reads stored text, falling back on the defaults.
struct Reader<'a>(&'a Values, Known);

impl Reader<'_> {
    fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        let stored = self.0.get(name).and_then(|value| value.parse().ok());
        stored.or_else(|| lookup(self.1, name)?.default?.parse().ok())
    }

    fn get<T: FromStr>(&self, name: &str) -> T {
        self.optional(name).expect("the setting has a default")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Values", into = "Values")]
pub struct TopicSettings {
    given: Values,
    /// `None` keeps everything, as does a policy without `delete`.
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub delete: bool,
    pub compact: bool,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub max_message_bytes: usize,
    pub max_decompressed_bytes: usize,
    /// `None` leaves the codec to the producer.
    pub codec: Option<Codec>,
    pub iceberg_lag_ms: i64,
    pub iceberg_retention_ms: i64,
}

impl From<Values> for TopicSettings {
    fn from(given: Values) -> TopicSettings {
        let read = Reader(&given, TOPIC);
        let policy: String = read.get("cleanup.policy");
        let delete = policy.contains("delete");
        let limit_ms =
            |name| read.get(if given.contains_key(name) { name } else { TIMESTAMP_DIFFERENCE });
        TopicSettings {
            retention_ms: Some(read.get("retention.ms")).filter(|ms| delete && *ms >= 0),
            retention_bytes: read.get::<i64>("retention.bytes").try_into().ok().filter(|_| delete),
            delete,
            compact: policy.contains("compact"),
            delete_retention_ms: read.get("delete.retention.ms"),
            min_compaction_lag_ms: read.get("min.compaction.lag.ms"),
            max_compaction_lag_ms: read.get("max.compaction.lag.ms"),
            log_append_time: read.get::<String>("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: limit_ms("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: limit_ms("message.timestamp.after.max.ms"),
            max_message_bytes: read.get("max.message.bytes"),
            max_decompressed_bytes: read.get("max.decompressed.message.bytes"),
            iceberg_lag_ms: read.get("iceberg.max.lag.ms"),
            iceberg_retention_ms: read.get("iceberg.snapshot.retention.ms"),
            codec: Codec::named(&read.get::<String>("compression.type")),
            given,
        }
    }
}

impl TopicSettings {
    /// The settings that an ordinary table has too.
    pub const OF_TABLES: [&str; 3] =
        ["retention.ms", "iceberg.max.lag.ms", "iceberg.snapshot.retention.ms"];

    /// What a copy of another broker's topic is given of one setting. `is_own` if the topic has it itself, and
    /// not from its broker. `None` for a setting that Stoa lacks, or that would change nothing.
    pub fn to_copy(name: &str, value: &str, is_own: bool) -> Option<(String, String)> {
        let definition = lookup(TOPIC, name)?;
        let differs = match definition.normalise(value) {
            Ok(value) => is_own || definition.default.is_some_and(|default| default != value),
            Err(_) => definition.has_effect(),
        };
        differs.then(|| (name.to_owned(), value.to_owned()))
    }

    /// What lets every event in, as a mirror must.
    pub fn without_rules() -> TopicSettings {
        TopicSettings {
            max_message_bytes: usize::MAX,
            max_decompressed_bytes: usize::MAX,
            ..TopicSettings::default()
        }
    }

    /// For an ordinary table, whose default is not a topic's.
    pub(crate) fn or_keep_everything(mut self) -> TopicSettings {
        self.given.entry("retention.ms".to_owned()).or_insert_with(|| "-1".to_owned());
        self.given.into()
    }

    pub(crate) fn keep_everything() -> TopicSettings {
        TopicSettings::default().or_keep_everything()
    }

    pub(crate) fn changed(
        &self,
        change: &SettingChange,
        view: &ViewSettings,
    ) -> Result<Self, CatalogError> {
        let next = TopicSettings::from(change.apply(&self.given, TOPIC)?);
        let given_ms =
            |own: &Self| own.retention_ms.filter(|_| own.given.contains_key("retention.ms"));
        let floor_ms = view.min_retention_ms;
        if let Some(ms) =
            given_ms(&next).filter(|ms| (0..floor_ms).contains(ms) && Some(*ms) != given_ms(self))
        {
            return Err(CatalogError::InvalidSetting(format!(
                "retention.ms of {ms} is below the view's min.retention.ms of {floor_ms}. Raise it, or lower the floor with `stoa view set VIEW min.retention.ms={ms}`"
            )));
        }
        if next.min_compaction_lag_ms > next.max_compaction_lag_ms {
            let rule = "min.compaction.lag.ms cannot be more than max.compaction.lag.ms";
            return Err(CatalogError::InvalidSetting(rule.into()));
        }
        Ok(next)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Values", into = "Values")]
pub struct ViewSettings {
    given: Values,
    pub auto_create_topics: bool,
    pub num_partitions: Option<i32>,
    pub(crate) min_retention_ms: i64,
    pub max_groups: usize,
    pub offsets_retention_ms: i64,
    pub initial_rebalance_delay_ms: i64,
    pub iceberg: bool,
    /// How long a SASL login lasts. `None` for as long as its connection.
    pub login_life_ms: Option<i64>,
    pub(crate) create_partitions: bool,
    pub(crate) maintenance_interval_ms: i64,
}

impl From<Values> for ViewSettings {
    fn from(given: Values) -> ViewSettings {
        let read = Reader(&given, VIEW);
        ViewSettings {
            auto_create_topics: read.get("auto.create.topics.enable"),
            num_partitions: read.optional("num.partitions"),
            min_retention_ms: read.get("min.retention.ms"),
            max_groups: read.get("max.groups"),
            offsets_retention_ms: read.get::<i64>("offsets.retention.minutes") * MINUTE_MS,
            initial_rebalance_delay_ms: read.get("group.initial.rebalance.delay.ms"),
            iceberg: read.get("iceberg.enable"),
            login_life_ms: Some(read.get("connections.max.reauth.ms")).filter(|ms| *ms > 0),
            create_partitions: read.get("create.partitions.enable"),
            maintenance_interval_ms: read.get("maintenance.interval.ms"),
            given,
        }
    }
}

impl ViewSettings {
    pub(crate) fn changed(&self, change: &SettingChange) -> Result<Self, CatalogError> {
        let next = ViewSettings::from(change.apply(&self.given, VIEW)?);
        if next.auto_create_topics && next.num_partitions.is_none() {
            return Err(CatalogError::InvalidSetting(
                "auto.create.topics.enable needs num.partitions".into(),
            ));
        }
        Ok(next)
    }
}

macro_rules! settings {
    ($($name:ident from $known:ident;)*) => {$(
        impl Default for $name {
            fn default() -> $name {
                Values::new().into()
            }
        }

        impl From<$name> for Values {
            fn from(settings: $name) -> Values {
                settings.given
            }
        }

        impl $name {
            /// Every setting, with its value if one was given.
            pub fn all(&self) -> impl Iterator<Item = (&'static Definition, Option<&str>)> {
                let all = each($known).map(|setting| (setting, self.given.get(setting.name).map(String::as_str)));
                all.filter(|(setting, given)| given.is_some() || lookup(&[RETIRED], setting.name).is_none())
            }
        }
    )*};
}

settings! {
    TopicSettings from TOPIC;
    ViewSettings from VIEW;
}
