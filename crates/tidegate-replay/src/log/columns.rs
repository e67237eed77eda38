//! Which field of a log holds what, under the names that servers give them.

use std::time::Duration;

use foldhash::HashMap;

/// Something to learn from each line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Column(pub(super) usize);

impl Column {
    pub(super) const TIME: Self = Self(0);
    pub(super) const DATE: Self = Self(1);
    pub(super) const REQUEST_LINE: Self = Self(2);
    pub(crate) const IP: Self = Self(3);
    pub(crate) const FORWARDED: Self = Self(4);
    pub(crate) const METHOD: Self = Self(5);
    pub(crate) const HOST: Self = Self(6);
    pub(crate) const PATH: Self = Self(7);
    pub(crate) const QUERY: Self = Self(8);
    pub(crate) const STATUS: Self = Self(9);
    pub(crate) const DURATION: Self = Self(10);
}

/// The columns above, in their order: each one's name, then the fields it is read from, best first.
const STANDARD: [(&str, &str); 11] = [
    ("time", "timestamp datetime time_stamp request_timestamp event_time created_at"),
    ("date", "day"),
    ("request", "request_line"),
    (
        "ip",
        "client_ip request.client_ip remote_addr request.remote_ip request.remote_addr ClientHost ClientAddr \
         downstream_remote_address downstream_remote_address_without_port downstream_direct_remote_address \
         remote_ip remote_address remote_host client_address ip_address source_ip src_ip c-ip address client",
    ),
    ("forwarded", ""),
    ("method", "request_method request.method http_method cs-method verb"),
    ("host", "http_host request.host authority server_name vhost"),
    ("path", "request_uri request.uri RequestPath uri url request_url cs-uri-stem endpoint"),
    ("query", "query_string args cs-uri-query"),
    ("status", "DownstreamStatus response_code status_code response.status http_status sc-status"),
    ("duration", "latency elapsed response_time"),
];
/// Traefik's and Envoy's, which win over a `time` at which the line was written.
const START_TIMES: [&str; 3] = ["StartUTC", "StartLocal", "start_time"];
/// Times that nginx and Caddy take when the response has ended.
const END_TIMES: [&str; 4] = ["msec", "ts", "time_iso8601", "time_local"];
const SECOND: Duration = Duration::from_secs(1);
const DURATIONS: [(&str, &str, Duration); 4] = [
    ("duration_s", "request_time duration_seconds duration_sec", SECOND),
    (
        "duration_ms",
        "latency_ms elapsed_ms response_time_ms request_time_ms",
        Duration::from_millis(1),
    ),
    ("duration_us", "", Duration::from_micros(1)),
    ("duration_ns", "", Duration::from_nanos(1)),
];

/// How a field's text is to be taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Meaning {
    #[default]
    Plain,
    EndTime,
    CountOf(Duration),
    /// Tells clients apart, but cannot be compared with a value in a rule.
    Digest,
    /// One of the numbers that add up to the column.
    Addend,
}

/// Where a field's value goes. Of several fields for one column, the lowest rank with a value wins.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    pub(super) column: Column,
    pub(super) rank: usize,
    pub(super) meaning: Meaning,
}

/// A `--field NAME=FIELD[+FIELD…]` option.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mapping {
    pub(crate) name: String,
    pub(crate) fields: Vec<String>,
}

impl std::str::FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, fields) = text.split_once('=').unwrap_or_default();
        let fields: Vec<String> = fields.split('+').map(|field| field.trim().into()).collect();
        if name.trim().is_empty() || fields.iter().any(String::is_empty) {
            return Err(
                "write NAME=FIELD, such as header.x-api-key=api_key or tokens=prompt+completion",
            );
        }
        Ok(Self { name: name.trim().into(), fields })
    }
}

/// The columns that a replay looks for, and those of them that it keeps for the rules.
#[derive(Debug)]
pub(crate) struct Columns {
    names: Vec<String>,
    kept: Vec<bool>,
    costs: Vec<Column>,
    targets: HashMap<String, Vec<Target>>,
    ranks: usize,
    mappings: Vec<Mapping>,
}

impl Columns {
    pub(crate) fn new(mappings: &[Mapping], forwarded_header: &str) -> Self {
        let mut columns = Self {
            names: Vec::new(),
            kept: Vec::new(),
            costs: Vec::new(),
            targets: HashMap::default(),
            ranks: 0,
            mappings: mappings.to_vec(),
        };
        for field in START_TIMES {
            columns.read_from(Column::TIME, field, Meaning::Plain);
        }
        for (name, fields, unit) in DURATIONS {
            columns.read_as(
                Column::DURATION,
                name,
                fields.split_whitespace(),
                Meaning::CountOf(unit),
            );
        }
        for (name, fields) in STANDARD {
            let column = columns.push(name);
            if column != Column::FORWARDED {
                columns.read_as(column, name, fields.split_whitespace(), Meaning::Plain);
            }
        }
        for field in END_TIMES {
            columns.read_from(Column::TIME, field, Meaning::EndTime);
        }
        // nginx's packaged `main` format puts this header after Combined's own fields.
        let name = format!("header.{forwarded_header}");
        let fields = fields_of(&name).into_iter().chain(["extra1".into()]);
        columns.read_as(Column::FORWARDED, &name, fields, Meaning::Plain);
        for column in [Column::TIME, Column::IP] {
            columns.keep(column);
        }
        columns
    }

    pub(crate) fn keep(&mut self, column: Column) -> Column {
        self.kept[column.0] = true;
        if [Column::METHOD, Column::PATH].contains(&column) {
            self.keep(Column::REQUEST_LINE);
        }
        column
    }

    /// Keeps the column for an attribute, or for a response header named `response.NAME`.
    pub(crate) fn keep_named(&mut self, name: &str) -> Column {
        let column = self.named(name).unwrap_or_else(|| {
            let column = self.push(name);
            self.read_as(column, name, fields_of(name), Meaning::Plain);
            self.read_from(column, &format!("attributes.{name}"), Meaning::Digest);
            column
        });
        self.keep(column)
    }

    /// Like [`Self::keep_named`], for a number of units to charge.
    pub(crate) fn keep_cost(&mut self, name: &str) -> Column {
        let column = self.keep_named(name);
        self.costs.push(column);
        column
    }

    pub(super) fn is_cost(&self, column: Column) -> bool {
        self.costs.contains(&column)
    }

    fn named(&self, name: &str) -> Option<Column> {
        self.extra().find(|(_, held)| *held == name).map(|(column, _)| column)
    }

    /// The columns made by [`Self::keep_named`].
    pub(crate) fn extra(&self) -> impl Iterator<Item = (Column, &str)> {
        self.names
            .iter()
            .enumerate()
            .skip(STANDARD.len())
            .map(|(index, name)| (Column(index), name.as_str()))
    }

    /// The mappings whose name is no column: misspelt, or not read by any rule.
    pub(crate) fn idle_mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings
            .iter()
            .filter(|mapping| mapping.fields.iter().all(|field| self.mapped(field).is_none()))
    }

    /// The column that `--field` reads from `field`.
    pub(crate) fn mapped(&self, field: &str) -> Option<Column> {
        self.targets(&fold(field))
            .iter()
            .find(|target| target.rank == 0)
            .map(|target| target.column)
    }

    pub(super) fn len(&self) -> usize {
        self.names.len()
    }

    pub(super) fn keeps(&self, column: Column) -> bool {
        self.kept[column.0]
    }

    /// Where the field with this [`fold`]ed name goes.
    pub(super) fn targets(&self, folded: &str) -> &[Target] {
        self.targets.get(folded).map_or(&[], Vec::as_slice)
    }

    fn push(&mut self, name: &str) -> Column {
        self.names.push(name.into());
        self.kept.push(false);
        Column(self.names.len() - 1)
    }

    /// Reads `column` from what `--field` gives for `name`; else from `name`, then from `fields`.
    fn read_as(
        &mut self,
        column: Column,
        name: &str,
        fields: impl IntoIterator<Item: AsRef<str>>,
        meaning: Meaning,
    ) {
        match self.mappings.iter().rfind(|mapping| mapping.name.eq_ignore_ascii_case(name)) {
            Some(Mapping { fields, .. }) => {
                let meaning = if fields.len() > 1 { Meaning::Addend } else { meaning };
                for field in fields {
                    self.targets.entry(fold(field)).or_default().push(Target {
                        column,
                        rank: 0,
                        meaning,
                    });
                }
            }
            None => {
                self.read_from(column, name, meaning);
                fields
                    .into_iter()
                    .for_each(|field| self.read_from(column, field.as_ref(), meaning));
            }
        }
    }

    fn read_from(&mut self, column: Column, field: &str, meaning: Meaning) {
        self.ranks += 1;
        self.targets.entry(fold(field)).or_default().push(Target {
            column,
            rank: self.ranks,
            meaning,
        });
    }
}

/// What nginx, Caddy, Traefik and Envoy call an attribute.
fn fields_of(name: &str) -> Vec<String> {
    let (prefixes, rest): (&[&str], _) = match name.split_once('.') {
        Some(("header", "content-length")) => {
            let fields = [
                "content_length",
                "request_bytes",
                "bytes_read",
                "RequestContentSize",
                "bytes_received",
            ];
            return fields.map(Into::into).into();
        }
        Some(("header", rest)) => {
            (&["http", "request.headers", "request", "headers", "req", ""], rest)
        }
        Some(("response", rest)) => {
            (&["upstream_http", "sent_http", "resp_headers", "origin", "downstream", ""], rest)
        }
        Some(("query", rest)) => (&["arg"], rest),
        None if name == "user" => {
            return ["remote_user", "user_id", "ClientUsername"].map(Into::into).into();
        }
        _ => return Vec::new(),
    };
    prefixes.iter().map(|prefix| format!("{prefix}.{rest}")).collect()
}

/// Field names are compared by their letters and digits alone: `Client IP` is `client_ip`.
pub(super) fn fold(name: &str) -> String {
    let mut folded = String::new();
    fold_into(name, &mut folded);
    folded
}

pub(super) fn fold_into(name: &str, folded: &mut String) {
    folded.extend(name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()));
}
