use std::fs;

use ringmq_protocol::body::{ConsumerData, Heartbeat, SubscriptionData};
use ringmq_protocol::code::{request, response};
use ringmq_protocol::send::BatchEntry;
use ringmq_protocol::{Body, properties};
use ringmq_testkit::{Broker, Connection, Process, Request};

/// The group of [`Request::pull`].
pub const GROUP: &str = "consumers";

/// A broker that has the topic `orders`, and a connection to it.
pub fn with_orders(queues: u32, settings: &[(&str, &str)]) -> (Broker, Connection) {
    let broker = Broker::start(settings);
    let mut connection = broker.connect();
    connection.call(Request::create_topic("orders", queues)).succeeded();
    (broker, connection)
}

/// The CPUs that each thread with this prefix may use.
pub fn pins(process: &Process, prefix: &str) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    let statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    let named = statuses.filter(|status| status.starts_with(&format!("Name:\t{prefix}")));
    let cpus = |status: String| {
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t")).map(str::to_owned)
    };
    named.filter_map(cpus).collect()
}

pub fn properties(pairs: &[(&str, &str)]) -> String {
    let mut text = String::new();
    pairs.iter().for_each(|(name, value)| properties::append(&mut text, name, value));
    text
}

pub fn send_with(queue: u32, body: &str, pairs: &[(&str, &str)]) -> Request {
    Request::send("orders", queue, body.as_bytes()).field("i", properties(pairs))
}

pub fn batch_body(bodies: &[&str]) -> Vec<u8> {
    let mut out = Vec::new();
    for body in bodies {
        BatchEntry { flag: 0, body: body.as_bytes(), properties: "" }.write(&mut out);
    }
    out
}

/// A pull that waits for a message, for longer than any test does.
pub fn long_poll(queue: u32, offset: u64) -> Request {
    Request::pull("orders", queue, offset)
        .field("sysFlag", 6)
        .field("suspendTimeoutMillis", 600_000)
}

/// A request about one queue of `orders`, on behalf of [`GROUP`].
pub fn about(code: i32, queue: u32) -> Request {
    Request::new(code)
        .field("consumerGroup", GROUP)
        .field("topic", "orders")
        .field("queueId", queue)
}

pub fn commit_offset(queue: u32, offset: u64) -> Request {
    about(request::UPDATE_CONSUMER_OFFSET, queue).field("commitOffset", offset)
}

pub fn stored_offset(connection: &mut Connection, queue: u32) -> u64 {
    let query = about(request::QUERY_CONSUMER_OFFSET, queue).field("setZeroIfNotFound", false);
    connection.call(query).succeeded().number("offset")
}

pub fn create_group(name: &str) -> Request {
    Request::new(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP)
        .body(format!(r#"{{"groupName":"{name}"}}"#))
}

pub fn heartbeat(client: &str, expression: &str) -> Request {
    let subscription = SubscriptionData {
        topic: "orders".to_owned(),
        sub_string: expression.to_owned(),
        ..SubscriptionData::default()
    };
    let consumer = ConsumerData {
        group_name: GROUP.to_owned(),
        subscription_data_set: vec![subscription],
        ..ConsumerData::default()
    };
    let body = Heartbeat {
        client_id: client.to_owned(),
        consumer_data_set: vec![consumer],
        ..Heartbeat::default()
    };
    Request::new(request::HEART_BEAT).body(body.encode())
}

pub fn find(key: &str) -> Request {
    Request::new(request::QUERY_MESSAGE)
        .field("topic", "orders")
        .field("key", key)
        .field("maxNum", 64)
        .field("beginTimestamp", 0)
        .field("endTimestamp", i64::MAX)
}

/// Every body in a queue of `orders`. The offsets must count up from 0, and the checksums hold.
pub fn read_queue(connection: &mut Connection, queue: u32) -> Vec<String> {
    let mut bodies = Vec::new();
    loop {
        let answer = connection.call(Request::pull("orders", queue, bodies.len() as u64));
        match answer.code {
            response::PULL_NOT_FOUND => return bodies,
            response::SUCCESS => {}
            code => panic!("queue {queue} at {}: {code} {}", bodies.len(), answer.remark),
        }
        for (record, body) in answer.records().iter().zip(answer.messages()) {
            assert_eq!((record.queue_id(), record.queue_offset()), (queue, bodies.len() as u64));
            assert!(record.has_valid_crc());
            bodies.push(body);
        }
    }
}

/// Sends them all before reading any answer, and returns their queue offsets.
pub fn pipeline(connection: &mut Connection, sends: impl Iterator<Item = Request>) -> Vec<u64> {
    let opaques: Vec<_> = sends.map(|send| connection.send(send)).collect();
    let offset = |opaque| connection.answer_to(opaque).succeeded().number("queueOffset");
    opaques.into_iter().map(offset).collect()
}

/// A frame with this JSON header, byte for byte.
pub fn raw_frame(header: &str, body: &[u8]) -> Vec<u8> {
    let lengths = [4 + header.len() + body.len(), header.len()].map(|n| (n as u32).to_be_bytes());
    [lengths.as_flattened(), header.as_bytes(), body].concat()
}
