//! JSON Schemas of the types whose spelling is not derived.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::de::{OneOrMany, Parsed, ScalarOrMap};
use super::response::{ChargeWhenForm, SettleForm};
use super::{
    Allowance, Attribute, ChargeWhen, Cidrs, Condition, Cost, CostFormula, Count, Factor,
    HeaderName, Key, Percent, Quota, Rate, Settle, Size, Span, Statuses,
};

macro_rules! schemas {
    ($($type:ident($generator:pat) => $schema:expr;)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )*};
}

fn text(examples: &[&str]) -> Schema {
    json_schema!({ "type": "string", "examples": examples })
}

fn text_or_number(examples: &[&str]) -> Schema {
    json_schema!({ "type": ["string", "number"], "examples": examples })
}

fn one_or_many(item: Schema) -> Schema {
    json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
}

fn only(name: &str, value: Schema) -> Schema {
    json_schema!({
        "type": "object",
        "properties": { name: value },
        "required": [name],
        "additionalProperties": false,
    })
}

schemas! {
    Allowance(_) => text_or_number(&["1000/minute", "1M/month", "20", "unlimited"]);
    Attribute(_) => text(&["ip", "header.x-api-key", "jwt.sub", "body.username"]);
    ChargeWhen(generator) => ChargeWhenForm::json_schema(generator);
    Cidrs(_) => one_or_many(text(&["10.0.0.0/8", "loopback", "private"]));
    Count(_) => text_or_number(&["100", "10k"]);
    Cost(generator) => ScalarOrMap::<Count, CostFormula>::json_schema(generator);
    Factor(_) => text_or_number(&["0.25"]);
    HeaderName(_) => text(&["x-plan"]);
    Percent(_) => text_or_number(&["5%"]);
    Quota(_) => text(&["1000/day", "1M/month"]);
    Rate(_) => text(&["100/minute", "5/15m", "10k/hour"]);
    Settle(generator) => SettleForm::json_schema(generator);
    Size(_) => text_or_number(&["64KiB", "1MiB"]);
    Span(_) => text_or_number(&["50ms", "10m"]);
    Statuses(_) => one_or_many(text_or_number(&["401", "4xx", "500-504"]));
    Key(generator) => json_schema!({
        "anyOf": [
            generator.subschema_for::<OneOrMany<Attribute>>(),
            only("first_of", generator.subschema_for::<Vec<Attribute>>()),
        ],
    });
    Condition(generator) => one_or_many(json_schema!({
        "type": "object",
        "additionalProperties": one_or_many(json_schema!({
            "anyOf": [
                generator.subschema_for::<Parsed<String>>(),
                only("regex", generator.subschema_for::<String>()),
                only("present", generator.subschema_for::<bool>()),
            ],
        })),
    }));
}

macro_rules! inline_schemas {
    ($($type:ident<$($parameter:ident),*>($generator:pat) => $schema:expr;)*) => {$(
        impl<$($parameter: JsonSchema),*> JsonSchema for $type<$($parameter),*> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                [stringify!($type).into(), $($parameter::schema_name()),*].join("_").into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )*};
}

inline_schemas! {
    Parsed<T>(_) => json_schema!({ "type": ["string", "number", "boolean"] });
    OneOrMany<T>(generator) => one_or_many(generator.subschema_for::<T>());
    ScalarOrMap<S, M>(generator) => json_schema!({
        "anyOf": [generator.subschema_for::<S>(), generator.subschema_for::<M>()],
    });
}
