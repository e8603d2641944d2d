use crate::registry::contents::{Deleted, Registry};
use crate::registry::error::RegistryError;
use crate::registry::schema::{SchemaContent, SchemaId, SchemaKey, SchemaReference};
use crate::registry::settings::{Compatibility, RegistryMode};

/// Each field is a name, with a `?` after it if it has a default.
fn record(fields: &str) -> SchemaContent {
    let field = |name: &str| match name.strip_suffix('?') {
        Some(name) => format!(r#"{{"name": "{name}", "type": "int", "default": 0}}"#),
        None => format!(r#"{{"name": "{name}", "type": "int"}}"#),
    };
    let fields = Vec::from_iter(fields.split_whitespace().map(field)).join(",");
    SchemaContent {
        text: format!(r#"{{"type": "record", "name": "R", "fields": [{fields}]}}"#).into(),
        ..SchemaContent::default()
    }
}

/// Returns the version and the ID. As in a catalog, a failure changes nothing.
fn register(
    registry: &mut Registry,
    subject: &str,
    content: SchemaContent,
    id: Option<i32>,
) -> Result<(i32, i32), RegistryError> {
    let (mut next, mut candidate) =
        (registry.clone(), registry.candidate(subject, content, false)?);
    candidate.id = id.map(SchemaId);
    let number = next.register(candidate)?;
    *registry = next;
    Ok((number, registry.version(subject, Some(number), Deleted::Hidden)?.schema.id.0))
}

#[test]
fn each_level_compares_in_its_direction_and_as_far_back_as_it_says() {
    use Compatibility::{
        Backward, BackwardTransitive, Forward, ForwardTransitive, Full, FullTransitive, None,
    };
    // The subject has had `a`, and then `a? b?`.
    let accepted: [(&str, &[Compatibility]); 5] = [
        (
            "a? c?",
            &[None, Backward, BackwardTransitive, Forward, ForwardTransitive, Full, FullTransitive],
        ),
        ("a b", &[None, Backward, Forward, ForwardTransitive, Full]),
        ("b?", &[None, Backward, BackwardTransitive, Forward, Full]),
        ("a c", &[None, Forward, ForwardTransitive]),
        ("c", &[None, Forward]),
    ];
    for (fields, levels) in accepted {
        for level in accepted[0].1 {
            let mut registry = Registry::default();
            ["a", "a? b?"].into_iter().for_each(|earlier| {
                _ = register(&mut registry, "s", record(earlier), Option::None).unwrap()
            });
            registry.configure(Some("s"), |own| own.compatibility = Some(*level), false).unwrap();
            assert_eq!(
                register(&mut registry, "s", record(fields), Option::None).is_ok(),
                levels.contains(level),
                "{fields} {level:?}"
            );
        }
    }
}

#[test]
fn a_candidate_is_compared_again_if_another_version_came_first() {
    let mut registry = Registry::default();
    let mut candidate = registry.candidate("s", record("b"), false).unwrap();
    registry.approve(&mut candidate).unwrap();
    register(&mut registry, "s", record("a"), None).unwrap();
    assert!(matches!(registry.register(candidate), Err(RegistryError::Incompatible { .. })));
}

#[test]
fn a_schema_lasts_while_any_subject_has_it_and_its_id_is_not_used_again() {
    let mut registry = Registry::default();
    for subject in ["s", "s", "t"] {
        assert_eq!(register(&mut registry, subject, record("a"), None), Ok((1, 1)));
    }
    let guid =
        SchemaKey::parse_guid(&registry.schema(SchemaKey::Id(SchemaId(1))).unwrap().guid).unwrap();
    for subject in ["s", "t"] {
        assert_eq!(registry.delete_subject(subject, false), Ok(vec![1]));
        assert!(registry.schema(guid).is_ok());
        assert_eq!(registry.delete_subject(subject, true), Ok(vec![1]));
    }
    assert!(registry.schema(guid).is_err() && !registry.has_schemas());
    assert_eq!(register(&mut registry, "s", record("b"), None), Ok((1, 2)));
}

#[test]
fn a_schema_outlasts_those_that_refer_to_it() {
    let mut registry = Registry::default();
    register(&mut registry, "part", record("a"), None).unwrap();
    let references =
        vec![SchemaReference { name: "R".into(), subject: "part".into(), version: -1 }];
    register(
        &mut registry,
        "whole",
        SchemaContent { text: r#"["R"]"#.into(), references, ..SchemaContent::default() },
        None,
    )
    .unwrap();
    assert!(registry.is_reached_from(|subject| subject == "whole", SchemaId(1)));
    assert!(!registry.is_reached_from(|subject| subject == "part", SchemaId(2)));
    for is_permanent in [false, true] {
        assert!(matches!(
            registry.clone().delete_subject("part", is_permanent),
            Err(RegistryError::Referenced { .. })
        ));
        registry.delete_subject("whole", is_permanent).unwrap();
        registry.delete_subject("part", is_permanent).unwrap();
    }
}

#[test]
fn an_import_keeps_ids_and_later_schemas_get_higher_ones() {
    let mut registry = Registry::default();
    assert!(register(&mut registry, "s", record("a"), Some(70)).is_err());
    registry.configure(None, |own| own.mode = Some(RegistryMode::Import), false).unwrap();
    assert_eq!(register(&mut registry, "s", record("a"), Some(70)), Ok((1, 70)));
    assert_eq!(register(&mut registry, "s", record("b"), Some(7)), Ok((2, 7)));
    assert!(
        register(&mut registry, "t", record("c"), Some(7)).is_err()
            && register(&mut registry, "t", record("c"), None).is_err()
    );
    registry.configure(None, |own| own.mode = None, false).unwrap();
    assert_eq!(register(&mut registry, "t", record("c"), None), Ok((1, 71)));
    assert!(registry.configure(None, |own| own.mode = Some(RegistryMode::Import), false).is_err());
}
