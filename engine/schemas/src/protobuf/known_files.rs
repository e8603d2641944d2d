//! The files that Confluent's serializers import without uploading them, beside Protobuf's own.
//!
//! These have only what the wire needs of each type: its fields' names, types and numbers.

/// A message's fields, which are numbered from 1.
fn message(name: &str, fields: &str) -> String {
    let numbered =
        fields.split(", ").zip(1..).map(|(field, number)| format!("{field} = {number};"));
    format!("message {name} {{ {} }}", numbered.collect::<String>())
}

/// An enum's symbols, which are numbered from 0.
fn symbols(name: &str, symbols: &str) -> String {
    let numbered =
        symbols.split(' ').zip(0..).map(|(symbol, number)| format!("{symbol} = {number};"));
    format!("enum {name} {{ {} }}", numbered.collect::<String>())
}

fn importing(file: &str, rest: String) -> String {
    format!("import \"google/protobuf/{file}.proto\"; {rest}")
}

fn confluent_meta() -> String {
    let holders = [
        ("File", "file"),
        ("Message", "message"),
        ("Field", "field"),
        ("Enum", "enum"),
        ("EnumValue", "enum_value"),
    ];
    let extensions = holders.map(|(options, name)| {
        format!("extend google.protobuf.{options}Options {{ Meta {name}_meta = 1088; }}")
    });
    let meta = "string doc, map<string,string> params, repeated string tags, repeated Rule rules";
    let rule = "string name, string doc, string expr, string sql";
    importing("descriptor", message("Meta", meta) + &message("Rule", rule) + &extensions.concat())
}

fn google_type(file: &str) -> Option<String> {
    Some(match file {
        "calendar_period" => symbols(
            "CalendarPeriod",
            "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
        ),
        "color" => importing(
            "wrappers",
            message(
                "Color",
                "float red, float green, float blue, google.protobuf.FloatValue alpha",
            ),
        ),
        "date" => message("Date", "int32 year, int32 month, int32 day"),
        "datetime" => {
            let fields = "int32 year, int32 month, int32 day, int32 hours, int32 minutes, int32 seconds, \
                          int32 nanos, google.protobuf.Duration utc_offset, TimeZone time_zone";
            let zone = message("TimeZone", "string id, string version");
            importing("duration", message("DateTime", fields) + &zone)
        }
        "dayofweek" => symbols(
            "DayOfWeek",
            "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
        ),
        "decimal" => message("Decimal", "string value"),
        "expr" => {
            message("Expr", "string expression, string title, string description, string location")
        }
        "fraction" => message("Fraction", "int64 numerator, int64 denominator"),
        "interval" => {
            let fields = "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time";
            importing("timestamp", message("Interval", fields))
        }
        "latlng" => message("LatLng", "double latitude, double longitude"),
        "localized_text" => message("LocalizedText", "string text, string language_code"),
        "money" => message("Money", "string currency_code, int64 units, int32 nanos"),
        "month" => symbols(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER \
             NOVEMBER DECEMBER",
        ),
        "phone_number" => format!(
            "message PhoneNumber {{ {} oneof kind {{ string e164_number = 1; ShortCode short_code = 2; }} \
             string extension = 3; }}",
            message("ShortCode", "string region_code, string number")
        ),
        "postal_address" => message(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, \
             string sorting_code, string administrative_area, string locality, string sublocality, \
             repeated string address_lines, repeated string recipients, string organization",
        ),
        "quaternion" => message("Quaternion", "double x, double y, double z, double w"),
        "timeofday" => {
            message("TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos")
        }
        _ => return None,
    })
}

pub(super) fn source_of(path: &str) -> Option<String> {
    let (folder, file) = path.strip_suffix(".proto")?.rsplit_once('/')?;
    let body = match (folder, file) {
        ("confluent", "meta") => confluent_meta(),
        ("confluent/type", "decimal") => {
            message("Decimal", "bytes value, uint32 precision, int32 scale")
        }
        ("confluent/type", "variant") => message("Variant", "bytes metadata, bytes value"),
        // Where Python's client once had it.
        ("confluent/types", "decimal") => "import public \"confluent/type/decimal.proto\";".into(),
        ("google/type", file) => google_type(file)?,
        _ => return None,
    };
    Some(format!("syntax = \"proto3\"; package {}; {body}", folder.replace('/', ".")))
}
