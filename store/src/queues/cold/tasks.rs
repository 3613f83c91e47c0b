//! Gives cold readers the lanes in turn, and keeps their answers until they have come for them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;

use super::device::LANES;
use super::memory::Window;
use super::reader::Reader;
use super::{Answer, Question, Shared};
use crate::queues::Wait;
use crate::queues::layout::Slot;
use crate::{PhysicalOffset, StoreError};

/// Further askers share one wait, which ends when half of these have had their turn.
const MOST_QUEUED: usize = 512;
/// No more tasks start in a round whose answers hold this much.
const ROUND_BYTES: usize = 4 << 20;

struct Task {
    question: Question,
    lane: Rc<Cell<Option<usize>>>,
    work: Pin<Box<dyn Future<Output = Result<Answer, StoreError>>>>,
}

impl Task {
    fn step(&mut self) -> Option<Answer> {
        match self.work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Some(result.unwrap_or_else(Answer::Failed)),
            Poll::Pending => None,
        }
    }
}

pub(in crate::queues) struct Tasks {
    shared: Rc<Shared>,
    queued: VecDeque<Task>,
    running: [Option<Task>; LANES],
    waits: HashMap<Question, Wait>,
    overflow: Option<Wait>,
    waits_made: u64,
    ready: VecDeque<Wait>,
    /// Those of this round, which lasts until the first poll that finds `ready` empty.
    answers: HashMap<Question, Answer>,
    answer_bytes: usize,
    has_news: bool,
    floor: PhysicalOffset,
}

impl Tasks {
    pub fn new(shared: Rc<Shared>) -> Self {
        Self {
            shared,
            queued: VecDeque::new(),
            running: Default::default(),
            waits: HashMap::default(),
            overflow: None,
            waits_made: 0,
            ready: VecDeque::new(),
            answers: HashMap::default(),
            answer_bytes: 0,
            has_news: false,
            floor: PhysicalOffset(0),
        }
    }

    pub fn ask(&mut self, question: Question) -> Result<Answer, Wait> {
        self.start(question, false, async move |reader| match question {
            Question::Entries(place) => reader.load_window(place).await,
            Question::Record(physical) => reader.find_record(physical).await,
            Question::Time { key, time_ms, upper } => reader.search_time(key, time_ms, upper).await,
            Question::StoreTime(place) => {
                Ok(reader.store_time(place).await?.map_or(Answer::Done, Answer::TimeMs))
            }
            Question::Records(_) => unreachable!("`load_records` asks that"),
        })
    }

    pub fn load_records(
        &mut self,
        slots: Vec<Slot>,
        window: Option<Rc<Window>>,
    ) -> Result<Answer, Wait> {
        let question = Question::Records(slots[0].physical);
        let continues = window.is_some();
        self.start(question, continues, async move |reader| {
            reader.load_records(slots, window).await
        })
    }

    /// Answers at once if `work` needs nothing from the disk.
    fn start(
        &mut self,
        question: Question,
        continues: bool,
        work: impl AsyncFnOnce(Reader) -> Result<Answer, StoreError> + 'static,
    ) -> Result<Answer, Wait> {
        if let Some(answer) = self.answers.get(&question) {
            return Ok(answer.clone());
        }
        if let Some(&wait) = self.waits.get(&question) {
            return Err(wait);
        }
        let lane = Rc::new(Cell::new(None));
        let reader = Reader::new(Rc::clone(&self.shared), Rc::clone(&lane));
        let mut task = Task { question, lane, work: Box::pin(work(reader)) };
        if let Some(answer) = task.step() {
            return Ok(answer);
        }
        self.waits_made += 1;
        let wait = Wait(self.waits_made);
        // Those who were turned away come first once there is room. But one who `continues` from
        // a window has places set aside: turned away, it could lose that window and start over.
        let has_room = if continues {
            self.queued.len() < 2 * MOST_QUEUED
        } else {
            self.queued.len() < MOST_QUEUED && self.overflow.is_none()
        };
        if !has_room {
            return Err(*self.overflow.get_or_insert(wait));
        }
        self.waits.insert(question, wait);
        self.queued.push_back(task);
        Err(wait)
    }

    /// The list of files has changed, which a task may be waiting for.
    pub fn notice(&mut self) {
        self.has_news = true;
        let floor = self.shared.view.borrow().floor;
        if std::mem::replace(&mut self.floor, floor) != floor {
            self.shared.device.borrow_mut().close_files();
            self.shared.caches.borrow_mut().raise_floor(floor);
        }
    }

    pub fn poll(&mut self, steady: Duration) {
        self.has_news = false;
        if self.ready.is_empty() {
            self.answers.clear();
            self.answer_bytes = 0;
            self.shared.caches.borrow_mut().shrink();
        }
        self.shared.device.borrow_mut().pace.advance(steady);
        self.shared.device.borrow_mut().reap();
        // Twice, since a lane may be waiting for what a later one has just read.
        for lane in (0..LANES).chain(0..LANES) {
            self.run(lane);
        }
        self.shared.device.borrow_mut().submit();
        if self.queued.len() <= MOST_QUEUED / 2 {
            self.ready.extend(self.overflow.take());
        }
    }

    /// Runs tasks on a lane until one of them has to wait.
    fn run(&mut self, lane: usize) {
        while let Some(mut task) = self.running[lane].take().or_else(|| self.admit(lane)) {
            let Some(answer) = task.step() else {
                if task.lane.get().is_none() {
                    self.queued.push_back(task);
                    continue;
                }
                self.running[lane] = Some(task);
                return;
            };
            self.ready.extend(self.waits.remove(&task.question));
            if let Answer::Record(record) = &answer {
                self.answer_bytes += record.wire.len();
            }
            // The caches are their own answer, and a scan that still misses must read again.
            let is_load = matches!(task.question, Question::Entries(_) | Question::Records(_));
            if !is_load || matches!(answer, Answer::Failed(_)) {
                self.answers.insert(task.question, answer);
            }
        }
    }

    fn admit(&mut self, lane: usize) -> Option<Task> {
        if self.answer_bytes >= ROUND_BYTES || self.shared.caches.borrow().is_overfull() {
            return None;
        }
        self.queued.pop_front().inspect(|task| task.lane.set(Some(lane)))
    }

    pub fn next_ready(&mut self) -> Option<Wait> {
        self.ready.pop_front()
    }

    pub fn deadline(&self) -> Option<Duration> {
        let can_start = !self.queued.is_empty() && self.running.iter().any(Option::is_none);
        // Answers are dropped by the next poll. Left any longer, they would go stale.
        if can_start || self.has_news || !self.ready.is_empty() || !self.answers.is_empty() {
            return Some(Duration::ZERO);
        }
        self.shared.device.borrow().deadline()
    }
}
