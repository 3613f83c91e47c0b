//! What the server commands share: logging, signals and start-up lines.

pub mod facts;
pub mod logs;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::allocator;

const POLL_PERIOD: Duration = Duration::from_millis(100);

pub struct Serving {
    should_stop: Arc<AtomicBool>,
}

impl Serving {
    /// Starts logging and catches signals. One that comes during the start takes effect after it.
    pub fn begin(logs: &logs::Options) -> Result<Self> {
        logs::start(logs)?;
        let should_stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            // In this order, only a second signal finds the flag set.
            flag::register_conditional_shutdown(signal, 1, should_stop.clone())?;
            flag::register(signal, should_stop.clone())?;
        }
        Ok(Self { should_stop })
    }

    /// Takes the end of standard input for a signal. A parent's pipe closes however the parent dies.
    pub fn stop_with_input(&self) -> Result<()> {
        let should_stop = self.should_stop.clone();
        thread::Builder::new().name("input".to_owned()).spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            should_stop.store(true, Ordering::Relaxed);
        })?;
        Ok(())
    }

    pub fn should_stop(&self) -> bool {
        self.should_stop.load(Ordering::Relaxed)
    }

    /// Returns on a signal, or once `has_failed`.
    pub fn wait(&self, mut has_failed: impl FnMut() -> bool) {
        allocator::release_in_background();
        while !self.should_stop() && !has_failed() {
            thread::sleep(POLL_PERIOD);
        }
        tracing::info!("stopping");
    }
}

/// Prints to standard output in one write, after what was logged before. A server goes on even if
/// nobody reads that.
pub fn announce(text: &str) {
    logs::flush();
    let text = logs::as_json(text).unwrap_or_else(|| format!("{text}\n"));
    let _ = io::stdout().write_all(text.as_bytes());
}

/// Says that `server` is ready. A log that is kept apart from standard output gets the facts too.
pub fn announce_start(server: &str, facts: &str) {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if identity("/proc/self/fd/1") != identity("/proc/self/fd/2") {
        log_start(server, facts);
    }
    announce(&format!("The {server} is ready {facts}."));
}

pub fn log_start(server: &str, facts: &str) {
    tracing::info!("the {server} has started {facts}");
}
