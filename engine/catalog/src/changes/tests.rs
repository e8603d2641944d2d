use std::sync::Arc;

use stoa_format::{ColumnType, Declared, ViewId};
use stoa_io::SystemClock;

use crate::catalog::Catalog;
use crate::names::{DEFAULT_SCHEMA, TableName};
use crate::settings::SettingChange;
use crate::table::Table;

const VIEW: ViewId = ViewId(0);

fn create(
    catalog: &mut Catalog,
    name: &str,
    partitions: Option<i32>,
    settings: &[(&str, &str)],
) -> Result<Arc<Table>, String> {
    let clock = SystemClock::default();
    catalog
        .create_topic(VIEW, name, partitions, &settings.iter().copied().collect(), &clock)
        .map_err(|error| error.to_string())
}

fn catalog(shards: u16) -> Catalog {
    Catalog::new(shards, &SystemClock::default())
}

#[test]
fn a_new_partition_goes_to_the_shard_with_the_fewest() {
    let mut catalog = catalog(3);
    let mut shards = |name, count| {
        create(&mut catalog, name, Some(count), &[])
            .unwrap()
            .partitions()
            .map(|(_, shard)| shard.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [shards("a", 2), shards("b", 3), shards("c", 1)],
        [vec![0, 1], vec![2, 0, 1], vec![2]]
    );
}

#[test]
fn each_refusal_says_what_to_change() {
    let cases: [(&str, _, &[_], &str); 8] = [
        ("a/b", Some(1), &[], "ASCII letters"),
        ("t", Some(20_001), &[], "1 to 20000"),
        ("t", None, &[], "num.partitions"),
        ("t", Some(1), &[("retention.ms", "1000")], "min.retention.ms"),
        ("t", Some(1), &[("retension.ms", "1")], "the nearest is retention.ms"),
        ("t", Some(1), &[("cleanup.policy", "shrink")], "compact and delete"),
        ("t", Some(1), &[("max.message.bytes", "67108865")], "to 67108864"),
        (
            "t",
            Some(1),
            &[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")],
            "cannot be more than",
        ),
    ];
    for (name, partitions, settings, advice) in cases {
        let message = create(&mut catalog(1), name, partitions, settings).unwrap_err();
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn compact_alone_expires_nothing_and_kafkas_other_settings_are_kept() {
    let topic = create(
        &mut catalog(1),
        "t",
        Some(1),
        &[("cleanup.policy", "compact"), ("segment.ms", " 5 ")],
    )
    .unwrap();
    assert_eq!(topic.settings.retention_ms, None);
    assert!(
        topic
            .settings
            .all()
            .any(|(setting, given)| (setting.name, given) == ("segment.ms", Some("5")))
    );
}

#[test]
fn creating_topics_on_demand_needs_a_partition_count() {
    let (mut catalog, enable) = (catalog(1), ("auto.create.topics.enable", "true"));
    assert!(catalog.configure_view(VIEW, &[enable].into_iter().collect()).is_err());
    catalog.configure_view(VIEW, &[enable, ("num.partitions", "3")].into_iter().collect()).unwrap();
    assert_eq!(create(&mut catalog, "t", None, &[]).unwrap().partition_count(), 3);
}

#[test]
fn an_ordinary_tables_retention_returns_to_none() {
    let (mut catalog, name) = (catalog(1), TableName::new(DEFAULT_SCHEMA, "t"));
    catalog
        .create_table(
            VIEW,
            &name,
            &[Declared::new("a", ColumnType::Int32)],
            &SystemClock::default(),
        )
        .unwrap();
    catalog
        .configure_table(
            VIEW,
            &name,
            &SettingChange { values: vec![("retention.ms".into(), None)], replace: false },
        )
        .unwrap();
    assert_eq!(catalog.view(VIEW).unwrap().table(&name).unwrap().settings.retention_ms, None);
}
