//! Reads the `--config` file. Its keys become flags, so both are checked by the same code.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use toml::{Table, Value};

use super::Options;

const MAX_FILE_BYTES: u64 = 1 << 20;

fn command() -> Command {
    Options::augment_args(Command::new("serve").no_binary_name(true))
}

/// `given` are the flags and variables from which `options` came.
pub(super) fn complete(options: Options, given: &ArgMatches) -> Result<Options> {
    match &options.config {
        Some(path) => merge(path, given).with_context(|| path.display().to_string()),
        None => Ok(options),
    }
}

fn merge(path: &Path, given: &ArgMatches) -> Result<Options> {
    let text =
        std::io::read_to_string(std::io::Read::take(std::fs::File::open(path)?, MAX_FILE_BYTES))?;
    ensure!((text.len() as u64) < MAX_FILE_BYTES, "it is larger than 1MiB");
    let (command, mut flags, mut seen) = (command(), Vec::new(), Vec::new());
    let is_given = |flag: &Arg| {
        given
            .value_source(flag.get_id().as_str())
            .is_some_and(|source| source != ValueSource::DefaultValue)
    };
    for (key, value) in parse(&text)? {
        let flag = find(&command, &key)?;
        ensure!(!seen.contains(&flag), "{key} is given twice");
        seen.push(flag);
        let values = texts(&value).with_context(|| key.clone())?;
        // View settings add up, and the later of two wins.
        if !is_given(flag) || flag.get_id() == "set" {
            flags.extend(spell(flag, values.into_iter().map(OsString::from))?);
        }
    }
    for flag in command.get_arguments().filter(|flag| is_given(flag)) {
        let values = given.get_raw(flag.get_id().as_str()).into_iter().flatten();
        match flag.get_action().takes_values() {
            true => flags.extend(spell(flag, values.map(OsString::from))?),
            false => flags
                .extend(spell(flag, [given.get_flag(flag.get_id().as_str()).to_string().into()])?),
        }
    }
    let matches = command.clone().try_get_matches_from(flags).map_err(|error| {
        anyhow!(
            "{}",
            error
                .to_string()
                .trim_start_matches("error: ")
                .split("\n\n")
                .next()
                .unwrap_or_default()
        )
    })?;
    Ok(Options::from_arg_matches(&matches)?)
}

fn parse(text: &str) -> Result<Table> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}

fn find<'a>(command: &'a Command, key: &str) -> Result<&'a Arg> {
    let asked = key.replace('-', "_");
    let flags = command.get_arguments().filter(|flag| flag.get_id() != "config");
    let nearest = flags.min_by_key(|flag| {
        strsim::damerau_levenshtein(&asked.to_lowercase(), flag.get_id().as_str())
    });
    let nearest = nearest.expect("there are flags");
    ensure!(
        *nearest.get_id() == *asked,
        "there is no setting {key:?}; did you mean {:?}?",
        nearest.get_long().unwrap_or_default()
    );
    Ok(nearest)
}

/// What would be typed for a value. A table, however nested, becomes `dotted.key=value` pairs.
fn texts(value: &Value) -> Result<Vec<String>> {
    Ok(match value {
        Value::String(text) => vec![text.clone()],
        Value::Integer(number) => vec![number.to_string()],
        Value::Float(number) => vec![number.to_string()],
        Value::Boolean(truth) => vec![truth.to_string()],
        Value::Datetime(time) => bail!("put {time} in quotes"),
        Value::Array(values) => values.iter().map(texts).collect::<Result<Vec<_>>>()?.concat(),
        Value::Table(table) => {
            let pairs = table.iter().map(|(key, value)| {
                let joint = if value.is_table() { '.' } else { '=' };
                Ok(texts(value)?.iter().map(|text| format!("{key}{joint}{text}")).collect())
            });
            pairs.collect::<Result<Vec<Vec<_>>>>()?.concat()
        }
    })
}

fn spell(flag: &Arg, values: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let name = flag.get_long().unwrap_or_default();
    let spell = |value: OsString| match value.to_str() {
        _ if flag.get_action().takes_values() => {
            Some(Ok([format!("--{name}=").into(), value].into_iter().collect()))
        }
        Some("true") => Some(Ok(format!("--{name}").into())),
        Some("false") => None,
        _ => Some(Err(anyhow!("{name} is true or false"))),
    };
    values.into_iter().filter_map(spell).collect()
}

/// Other programs set `STOA_` variables too. So a near miss is refused, and the rest get a warning.
pub(crate) fn check_variables() -> Result<()> {
    const OF_CLIENTS: [&str; 6] =
        ["STOA_URL", "STOA_TIME_ZONE", "STOA_VIEW", "STOA_USER", "STOA_PASSWORD", "STOA_CA_CERT"];
    const OF_KUBERNETES: [&str; 2] = ["_PORT", "_SERVICE_"];
    let command = command();
    let known: Vec<_> = command
        .get_arguments()
        .filter_map(|flag| flag.get_env()?.to_str())
        .chain(OF_CLIENTS)
        .collect();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if !name.starts_with("STOA_")
            || known.contains(&&*name)
            || OF_KUBERNETES.iter().any(|part| name.contains(part))
        {
            continue;
        }
        let distance = |known: &str| strsim::damerau_levenshtein(&name, known);
        let is_near = |known: &&&str| {
            name.starts_with(**known) && known.len() > 10 || distance(known) <= known.len() / 7
        };
        match known.iter().filter(is_near).min_by_key(|known| distance(known)) {
            Some(meant) => bail!("there is no setting {name}; did you mean {meant}?"),
            None => tracing::warn!(name, "this variable is no setting, and is ignored"),
        }
    }
    Ok(())
}
