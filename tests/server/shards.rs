//! One store under every arrangement of shards and writer.

use ringmq_testkit::{Broker, Request};

use crate::support::*;

const QUEUES: u32 = 8;

#[test]
fn the_number_of_shards_may_change_between_starts() {
    let cpu = ringmq_runtime::allowed_cpus().unwrap()[0].to_string();
    let mut broker = Broker::prepare(&[]);
    let mut expected = vec![Vec::new(); QUEUES as usize];
    let rounds = [(1, "shared"), (4, "shared"), (2, &*cpu), (1, &*cpu), (3, "shared")];
    for (round, (shards, writer)) in (0..).zip(rounds) {
        broker.set_shards(shards);
        broker.set("writerCore", writer);
        broker.launch();
        let pins = pins(broker.process(), "shard");
        assert!(
            pins.len() >= shards && pins.iter().all(|cpu| cpu.parse::<u32>().is_ok()),
            "{pins:?}"
        );

        // Connections are dealt to the shards in turn, so these reach every queue from every shard.
        let mut links: Vec<_> = (0..shards).map(|_| broker.connect()).collect();
        links[0].call(Request::create_topic("orders", QUEUES)).succeeded();
        links[0].call(create_group(GROUP)).succeeded();
        for (queue, bodies) in (0..).zip(&mut expected) {
            for link in &mut links {
                if round > 0 {
                    assert_eq!(stored_offset(link, queue), round - 1);
                }
                let new = bodies.len()..bodies.len() + 5;
                bodies.extend(new.clone().map(|n| format!("{queue}/{n}")));
                let sends =
                    new.clone().map(|n| Request::send("orders", queue, bodies[n].as_bytes()));
                assert_eq!(pipeline(link, sends), new.map(|n| n as u64).collect::<Vec<_>>());
            }
            links.iter_mut().for_each(|link| assert_eq!(&read_queue(link, queue), bodies));
            links[0].call(commit_offset(queue, round)).succeeded();
        }
        // The other rounds end with the next launch's `kill -9`.
        if round % 2 == 0 {
            assert!(broker.terminate().success());
        }
    }
}
