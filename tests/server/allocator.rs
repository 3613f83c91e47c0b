//! The allocator's options and its thread. `scripts/soak` shows what they do for memory.

use std::process::Command;

use ringmq_testkit::{Broker, NameServer, Process, binary, wait_until};

use crate::support::*;

fn wait_for_allocator_thread(process: &Process) {
    wait_until("the allocator's thread", || pins(process, "jemalloc").len() == 1);
}

#[test]
fn a_broker_releases_memory_on_a_thread_of_its_own() {
    wait_for_allocator_thread(Broker::start(&[]).process());
}

#[test]
fn every_thread_of_a_name_server_stays_on_its_cores() {
    let cpu = ringmq_runtime::allowed_cpus().unwrap().pop().unwrap().to_string();
    let mut server = NameServer::prepare();
    server.launch_with(&["--cores", &cpu]);
    wait_for_allocator_thread(server.process());
    let pins = pins(server.process(), "");
    assert!(pins.iter().all(|pin| *pin == cpu), "{pins:?}");
}

/// A misspelt symbol or option would otherwise go unnoticed.
#[test]
fn the_allocator_takes_our_options() {
    let mut command = Command::new(binary());
    let output = command.arg("--version").env("_RJEM_MALLOC_CONF", "stats_print:true").output();
    let report = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(report.contains("opt.dirty_decay_ms: 1000 "), "{report}");
    assert!(!report.contains("Invalid conf"), "{report}");
}
