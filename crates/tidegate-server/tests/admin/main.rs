//! The admin API, its commands, the data folder and the metrics, on real processes.

mod bans;
mod commands;
mod data_folder;
mod fleet;
mod format_1;
mod import;
mod monitoring;
mod records;
mod regions;
mod rules;
mod store_loss;
mod support;
mod usage;
