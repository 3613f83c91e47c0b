//! The real binary, driven with raw frames.

mod allocator;
mod bad_input;
mod cpp_client;
mod crashes;
mod groups;
mod limits;
mod logs;
mod lookups;
mod messages;
mod metrics;
mod monitoring;
mod name_server;
mod pauses;
mod registration;
mod rings;
mod shards;
mod starting;
mod support;
