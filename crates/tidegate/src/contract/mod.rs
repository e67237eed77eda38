//! One suite for the limiter, on injected time, run on every kind of store.

/// Makes each function three tests: alone, as a fleet on a sharded store in memory, and as a fleet
/// on the Lua script in a real Redis.
macro_rules! on_every_store {
    ($(fn $name:ident($store:ident: $backend:ty) $body:block)*) => {$(
        fn $name($store: $backend) $body

        mod $name {
            use super::Backend;

            #[test]
            fn embedded() {
                super::$name(Backend::Embedded);
            }

            #[test]
            fn sharded() {
                super::$name(Backend::Sharded);
            }

            #[test]
            #[ignore = "needs redis-server"]
            fn redis() {
                super::$name(Backend::Redis);
            }
        }
    )*};
}

mod algorithms;
mod changes;
mod fleet;
mod headers;
mod memory;
mod outages;
mod policies;
mod regions;
mod several_rules;
mod store;
mod tickets;
