//! One check, as a caller words it. Text is borrowed from the body unless it holds escapes.

use std::borrow::Cow;
use std::fmt;

use http::StatusCode;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use tidegate::rules::{Attribute, Attributes};
use tidegate::{Check, Limiter};

use super::Problem;

/// Each rule searches the attributes, and a request's every header fits several times over.
const MAX_ATTRIBUTES: usize = 256;

/// Asks one rule about a client, or all rules about a request.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `rule` and `client`, or `attributes`")]
pub(super) struct Question<'a> {
    #[serde(borrow)]
    rule: Option<Name<'a>>,
    #[serde(borrow)]
    client: Option<Client<'a>>,
    /// Boxed, so that a batch of direct questions stays small.
    #[serde(borrow)]
    attributes: Option<Box<Described<'a>>>,
    cost: Option<Cost>,
}

impl Question<'_> {
    /// Begins the check. Those begun one after another are decided in that order.
    pub(super) fn ask(&self, limiter: &Limiter) -> Result<Check, Problem> {
        let (mut plan, cost) = (limiter.plan(), self.cost.map(|Cost(units)| units));
        match (&self.rule, &self.client, &self.attributes) {
            (Some(Name(rule)), client, None) => {
                let parts = match client {
                    Some(Client::One(value)) => std::slice::from_ref(value),
                    Some(Client::Several(values)) => values,
                    None => &[],
                };
                plan.add_rule(rule, parts, cost)
                    .map_err(|error| Problem::new(StatusCode::NOT_FOUND, "unknown_rule", error))?;
            }
            (None, None, Some(request)) => drop(plan.add_request(&request.0, cost)),
            (Some(_), _, Some(_)) => {
                return Err(Problem::bad_request("give `rule` or `attributes`, not both"));
            }
            (None, Some(_), _) => return Err(Problem::bad_request("`client` needs a `rule`")),
            (None, None, None) => return Err(Problem::bad_request("give `rule` or `attributes`")),
        }
        Ok(plan.check())
    }
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Name<'a> {
    /// A misspelt prefix would leave a rule without its key, and nobody the wiser.
    fn checked<E: Error>(self) -> Result<Cow<'a, str>, E> {
        if self.0.starts_with("header.") || !self.0.contains('.') {
            return Ok(self.0);
        }
        Ok(self.0.parse::<Attribute>().map_err(E::custom)?.to_string().into())
    }
}

/// A value. Ids are often whole numbers, which stand for their digits.
struct Text<'a>(Cow<'a, str>);

impl AsRef<[u8]> for Text<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// A value for each part of a rule's key.
enum Client<'a> {
    One(Text<'a>),
    Several(Vec<Text<'a>>),
}

/// A request's attributes. One that is `null` is missing.
struct Described<'a>(Attributes<'a>);

/// A whole number, which some languages write as `1.0`.
#[derive(Clone, Copy)]
pub(super) struct Cost(pub(super) u64);

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Whole;

        impl Visitor<'_> for Whole {
            type Value = Cost;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a whole number as the `cost`, 0 or more")
            }

            fn visit_u64<E>(self, units: u64) -> Result<Cost, E> {
                Ok(Cost(units))
            }

            fn visit_f64<E: Error>(self, units: f64) -> Result<Cost, E> {
                if units < 0.0 || units.fract() != 0.0 {
                    return Err(E::invalid_value(Unexpected::Float(units), &self));
                }
                Ok(Cost(units as u64))
            }
        }

        deserializer.deserialize_u64(Whole)
    }
}

/// The methods of a visitor that makes its value from the text of any scalar.
macro_rules! visit_scalars {
    ($make:expr) => {
        fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
            Ok($make(Text(text.into())))
        }

        visit_scalars!($make; visit_str(&str), visit_u64(u64), visit_i64(i64), visit_bool(bool));
    };
    ($make:expr; $($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok($make(Text(value.to_string().into())))
        }
    )*};
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Scalar;

        impl<'de> Visitor<'de> for Scalar {
            type Value = Text<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a whole number")
            }

            visit_scalars!(|text| text);
        }

        deserializer.deserialize_any(Scalar)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Client<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrSeveral;

        impl<'de> Visitor<'de> for OneOrSeveral {
            type Value = Client<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a client, or a list with a value for each part of the key")
            }

            visit_scalars!(Client::One);

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Client<'de>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Client::Several)
            }
        }

        deserializer.deserialize_any(OneOrSeveral)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Described<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<'a>(Attributes<'a>);

        impl<'de: 'a, 'a> Visitor<'de> for Entries<'a> {
            type Value = Described<'a>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of attributes")
            }

            fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
                for _ in 0..=MAX_ATTRIBUTES {
                    match map.next_entry::<Name<'a>, Option<Text<'a>>>()? {
                        Some((name, Some(Text(value)))) => self.0.push(name.checked()?, value),
                        Some((_, None)) => {}
                        None => return Ok(Described(self.0)),
                    }
                }
                Err(Error::custom(format_args!("a check has at most {MAX_ATTRIBUTES} attributes")))
            }
        }

        deserializer.deserialize_map(Entries(Attributes::new()))
    }
}
