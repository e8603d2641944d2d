//! `stoa cluster`.

use anyhow::Result;
use serde_json::Value;

use crate::client::Client;
use crate::output::{self, Output, cell};

pub(crate) fn run(client: &Client, output: &Output) -> Result<()> {
    output.print(&client.get(&["cluster"])?, |cluster| {
        let shards = |list: &Value| cell(list).replace('\n', ", ");
        let nodes = cluster["nodes"].as_array().into_iter().flatten();
        let mut rows: Vec<_> = nodes
            .map(|node| vec![cell(&node["number"]), cell(&node["url"]), shards(&node["shards"])])
            .collect();
        let unserved = shards(&cluster["unserved"]);
        rows.extend(
            (!unserved.is_empty())
                .then(|| vec![String::new(), "(on their way to a node)".into(), unserved]),
        );
        output::grid(["node", "url", "shards"].map(String::from), rows)
    })
}
