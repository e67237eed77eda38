//! Policies on real processes: each scenario runs on the embedded store, and with two nodes on
//! each shape of Redis.

mod fleet;
mod llm;
mod login;
mod options;
mod responses;
mod saas;
mod slots;
mod tokens;

macro_rules! on_every_store {
    ($($module:ident::$scenario:ident),* $(,)?) => {
        on_every_store!(@ embedded, Embedded, cfg(all()), $($module::$scenario),*);
        on_every_store!(@ single, Single, ignore = "needs redis-server", $($module::$scenario),*);
        on_every_store!(@ sentinel, Sentinel, ignore = "needs redis-server", $($module::$scenario),*);
        on_every_store!(@ cluster, Cluster, ignore = "needs redis-server", $($module::$scenario),*);
    };
    (@ $name:ident, $store:ident, $needs:meta, $($module:ident::$scenario:ident),*) => {
        mod $name {$(
            #[tokio::test]
            #[$needs]
            async fn $scenario() {
                crate::$module::$scenario(crate::fleet::Store::$store).await;
            }
        )*}
    };
}

on_every_store! {
    llm::an_estimate_is_reserved_and_stands_if_the_client_leaves,
    llm::tokens_are_charged_as_each_shape_of_response_reports_them,
    login::a_flood_of_wrong_passwords_gets_five_tries,
    login::an_account_under_attack_is_flagged_and_never_locked,
    login::only_failures_count_and_hanging_up_is_one,
    options::a_ban_reaches_every_node,
    options::a_short_wait_is_spent_in_the_gateway_and_refunded_on_hang_up,
    options::proxies_vouch_for_addresses_and_tiers,
    options::soft_overage_is_admitted_and_marked,
    responses::a_caller_finishes_on_any_node,
    responses::headers_say_what_a_request_cost_and_whether_it_counts,
    saas::customers_get_the_limits_of_their_plan,
    slots::a_sequential_client_is_never_refused,
    slots::slots_come_back_however_a_request_ends,
    tokens::a_verified_token_names_the_client_and_its_tier,
}
