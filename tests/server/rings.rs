//! The settings of the disk's rings: each works, or says why not.

use ringmq_testkit::{Broker, Process, Request, confine};

use crate::support::*;

/// Larger than the writer's buffer, then small again.
fn assert_keeps_messages_across_a_kill(broker: &mut Broker) {
    let bodies = ["first".to_owned(), "x".repeat(3 << 19), "last".to_owned()];
    let mut link = broker.connect();
    link.call(Request::create_topic("orders", 1)).succeeded();
    pipeline(&mut link, bodies.iter().map(|body| Request::send("orders", 0, body.as_bytes())));
    broker.kill();
    broker.launch();
    assert!(read_queue(&mut broker.connect(), 0) == bodies);
}

#[test]
fn all_options_together_keep_messages() {
    let cpu = ringmq_runtime::allowed_cpus().unwrap()[0].to_string();
    let settings = [("flushMethod", "dsync"), ("hugePageBuffers", "true"), ("ioWorkerCores", &cpu)];
    assert_keeps_messages_across_a_kill(&mut Broker::start(&settings));
}

#[test]
fn huge_pages_that_cannot_be_had_are_explained_only_if_asked_for() {
    for (setting, is_explained) in [("true", true), ("auto", false)] {
        let mut broker = Broker::prepare(&[("hugePageBuffers", setting)]);
        let mut command = broker.command();
        confine::deny_huge_pages(&mut command);
        broker.launch_as(&mut command);
        assert!(broker.terminate().success());
        let output = broker.process().output();
        // Which of the two obstacles comes first depends on this user's limit.
        let has_cure = output.contains("transparent_hugepage") || output.contains("ulimit -l");
        assert_eq!(output.contains("hugePageBuffers") && has_cure, is_explained, "{output}");
    }
}

#[test]
fn io_workers_run_on_their_cores() {
    let allowed = ringmq_runtime::allowed_cpus().unwrap();
    let [shard, workers] = [allowed[0], allowed[allowed.len() - 1]].map(|cpu| cpu.to_string());
    let settings = [("shardCores", &*shard), ("writerCore", "shared"), ("ioWorkerCores", &workers)];
    let (mut broker, mut link) = with_orders(1, &settings);
    ringmq_testkit::wait_until("a worker on ioWorkerCores", || {
        // Each flush needs a worker, and an idle one ends.
        link.call(Request::send("orders", 0, b"x")).succeeded();
        pins(broker.process(), "iou-wrk").contains(&workers)
    });
}

#[test]
fn a_worker_core_that_is_not_ours_stops_the_start() {
    let broker = Broker::prepare(&[("ioWorkerCores", "1023")]);
    let mut process = Process::spawn(&mut broker.command());
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.output().contains("ioWorkerCores: cannot run on CPU 1023"));
}
