//! Cargo keeps the engine's crates in order. This keeps the files inside each in order too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Module = Vec<String>;

/// Adds the source of each module under `directory`, without its tests.
fn read_modules(directory: &Path, parent: &Module, all: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [&parent[..], &[name.to_owned()]].concat();
        match name {
            "tests" | "lib" => {}
            _ if path.is_dir() => read_modules(&path, &child, all),
            _ => {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                all.insert(if name == "mod" { parent.clone() } else { child }, code.to_owned());
            }
        }
    }
}

/// The modules that the `use` lines of `module` take something from.
fn imports(module: &Module, all: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let mut found = BTreeSet::new();
    for statement in all[module].split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap())
    {
        let (path, items) = statement.split_once("::{").unwrap_or((statement, ""));
        let mut path: Module = path.split("::").map(String::from).collect();
        match &*path.remove(0) {
            "crate" => {}
            "super" => path = [&module[..module.len() - 1], &path].concat(),
            _ => continue,
        }
        for item in items.trim_end_matches('}').split(',') {
            let whole = [&path[..], &[item.trim().to_owned()]].concat();
            let source = (1..=whole.len())
                .rev()
                .map(|end| &whole[..end])
                .find(|prefix| all.contains_key(*prefix));
            assert!(
                source.is_some() || item.trim().is_empty(),
                "{module:?} must import {item} from the file that defines it"
            );
            found.extend(source.map(<[_]>::to_vec));
        }
    }
    found
}

#[test]
fn no_files_of_a_crate_import_each_other_in_a_cycle() {
    let crates = fs::read_dir(env!("CARGO_MANIFEST_DIR"))
        .unwrap()
        .map(|entry| entry.unwrap().path().join("src"));
    let crates: Vec<_> = crates.filter(|source| source.is_dir()).collect();
    assert!(crates.len() >= 10);
    for source in crates {
        let mut all = BTreeMap::new();
        read_modules(&source, &Module::new(), &mut all);
        let mut left: BTreeMap<_, _> =
            all.keys().map(|module| (module, imports(module, &all))).collect();
        while let Some(&leaf) =
            left.keys().find(|module| left[**module].iter().all(|used| !left.contains_key(used)))
        {
            left.remove(leaf);
        }
        assert!(left.is_empty(), "{source:?} has a cycle among {:?}", left.keys());
    }
}
