//! `stoa demo`: a made-up shop, whose events keep coming.

use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use ureq::http::Method;

use crate::client::Client;

const TICK: Duration = Duration::from_millis(250);
/// The first run begins with some visits at the default rate, so that a chart has something to show.
const HISTORY: (Duration, u32) = (Duration::from_secs(1200), 12_000);
const CUSTOMERS: usize = 200;
const NAMES: [&str; 10] =
    ["Ada", "Bo", "Chen", "Dara", "Emil", "Fatima", "Goran", "Hana", "Iris", "José"];
const CITIES: [&str; 6] = ["Lisbon", "Nairobi", "Osaka", "Oslo", "São Paulo", "Toronto"];
/// With their prices in cents.
const PRODUCTS: [(&str, u32); 6] = [
    ("coffee", 1250),
    ("filters", 390),
    ("mug", 900),
    ("grinder", 6900),
    ("kettle", 4450),
    ("scale", 2400),
];

/// Each has a topic `demo_NAME` and a table `demo.NAME`, with these columns.
const STREAMS: [(&str, &str); 3] = [
    ("customers", "id INT, name VARCHAR, city VARCHAR, plan VARCHAR"),
    ("clicks", "at TIMESTAMP(3), customer_id INT, page VARCHAR, device VARCHAR, load_ms INT"),
    (
        "orders",
        "id BIGINT, at TIMESTAMP(3), customer_id INT, total DECIMAL(10, 2), items STRUCT<product VARCHAR, quantity INT>[]",
    ),
];

const QUERIES: &str = "\
  SELECT date_trunc('minute', at) AS minute, sum(total) AS revenue FROM demo.orders GROUP BY 1 ORDER BY 1
  SELECT c.city, count(*) AS orders FROM demo.orders o JOIN demo.customers c ON c.id = o.customer_id GROUP BY 1 ORDER BY 2 DESC
  SELECT page, median(load_ms) AS ms FROM demo.clicks WHERE at > now() - INTERVAL '1 minute' GROUP BY 1";

#[derive(Args)]
#[command(
    after_help = "It writes only to the topics demo_customers, demo_clicks and demo_orders, and to their tables in the schema demo."
)]
pub(crate) struct Demo {
    /// Visits a second. Each is a click, and some end in an order
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rate: u32,
    /// Stops after this long, such as 30s [default: at Ctrl-C]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
}

/// The events that wait to be sent, in the order of [`STREAMS`].
#[derive(Default)]
struct Shop([Vec<Value>; 3]);

/// The first ones are the most popular.
fn popular(count: usize) -> usize {
    fastrand::usize(..count).min(fastrand::usize(..count))
}

impl Shop {
    fn add(&mut self, stream: usize, customer: usize, value: &Value) {
        self.0[stream].push(json!({ "key": customer.to_string(), "value": value.to_string() }));
    }

    fn describe_customer(&mut self, id: usize) {
        let (name, city) = (NAMES[id % NAMES.len()], CITIES[popular(CITIES.len())]);
        let plan = ["free", "plus", "business"][popular(3)];
        self.add(0, id, &json!({ "id": id, "name": name, "city": city, "plan": plan }));
    }

    fn visit(&mut self, time: SystemTime) {
        let (at, customer) =
            (humantime::format_rfc3339_millis(time).to_string(), 1 + popular(CUSTOMERS));
        let page = format!("/products/{}", PRODUCTS[popular(PRODUCTS.len())].0);
        let (device, load_ms) = (
            ["phone", "laptop", "tablet"][popular(3)],
            40 - (120.0 * fastrand::f64().max(1e-6).ln()) as i32,
        );
        self.add(1, customer, &json!({ "at": at, "customer_id": customer, "page": page, "device": device, "load_ms": load_ms }));
        if fastrand::u8(..8) == 0 {
            let bought = Vec::from_iter(
                (0..=popular(3))
                    .map(|_| (PRODUCTS[popular(PRODUCTS.len())], 1 + popular(3) as u32)),
            );
            let total = f64::from(
                bought.iter().map(|((_, cents), quantity)| cents * quantity).sum::<u32>(),
            ) / 100.0;
            let items = Vec::from_iter(bought.iter().map(
                |((product, _), quantity)| json!({ "product": product, "quantity": quantity }),
            ));
            let id = fastrand::u64(1 << 36..1 << 39);
            self.add(2, customer, &json!({ "id": id, "at": at, "customer_id": customer, "total": total, "items": items }));
        }
        if fastrand::u8(..100) == 0 {
            self.describe_customer(customer);
        }
    }

    fn send(&mut self, client: &Client) -> Result<()> {
        for ((name, _), events) in
            STREAMS.iter().zip(&mut self.0).filter(|(_, events)| !events.is_empty())
        {
            let body = json!({ "events": std::mem::take(events) });
            client.call(Method::POST, &["topics", &format!("demo_{name}"), "events"], &body)?;
        }
        Ok(())
    }
}

/// Makes what is missing. Returns whether that was anything.
fn furnish(client: &Client) -> Result<bool> {
    let (topics, mut is_new) = (client.get(&["topics"])?, false);
    for (name, columns) in STREAMS {
        let topic = format!("demo_{name}");
        let found = topics.as_array().into_iter().flatten().find(|own| own["name"] == topic);
        if found.is_none() {
            client.call(Method::POST, &["topics"], &json!({ "name": topic, "partitions": 4 }))?;
        }
        if found.is_none_or(|own| own["expanded_into"].is_null()) {
            let expansion = json!({ "into": format!("demo.{name}"), "columns": columns, "upsert": name == "customers" });
            client.call(Method::POST, &["topics", &topic, "expansion"], &expansion)?;
            is_new = true;
        }
    }
    Ok(is_new)
}

pub(crate) fn run(client: &Client, Demo { rate, duration }: Demo) -> Result<()> {
    let mut shop = Shop::default();
    if furnish(client)? {
        let (now, (span, visits)) = (SystemTime::now(), HISTORY);
        (1..=CUSTOMERS).for_each(|id| shop.describe_customer(id));
        (0..visits).rev().for_each(|before| shop.visit(now - span / visits * before));
        shop.send(client)?;
    }
    writeln!(
        io::stdout(),
        "A shop's events are going to demo.orders, demo.clicks and demo.customers. Ctrl-C stops them.\n\
         Try these in the console at {}, or with `stoa sql`:\n\n  {QUERIES}",
        client.url()
    )?;
    let (began, mut owed) = (Instant::now(), 0.0);
    while duration.is_none_or(|duration| began.elapsed() < duration) {
        // The rate rises and falls, as a real one would.
        owed += f64::from(rate)
            * TICK.as_secs_f64()
            * (1.0 + 0.4 * (began.elapsed().as_secs_f64() / 8.0).sin());
        (0..owed as u32).for_each(|_| shop.visit(SystemTime::now()));
        owed = owed.fract();
        shop.send(client)?;
        std::thread::sleep(TICK);
    }
    Ok(())
}
