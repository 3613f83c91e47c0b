//! The allocator, and when it gives freed memory back to the kernel.
#![allow(unsafe_code)]

/// Under large messages, glibc's allocator holds on to more than twice what is in use. It can be told
/// not to, but then it maps each large buffer anew.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// With the default decay of 10 s, an occasional 4 MB message leaves 20 MiB lying about half the time.
// SAFETY: jemalloc declares this symbol weakly, as a pointer to a C string, for a program to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 45] = b"dirty_decay_ms:1000,max_background_threads:1\0";

/// Without this thread, shards make the system calls that release memory, and an idle server releases
/// none. Call it once a server is up: the thread then inherits its CPUs, and the large buffers of the
/// start have been released at once.
pub fn release_in_background() {
    if let Err(error) = tikv_jemalloc_ctl::background_thread::write(true) {
        tracing::warn!("cannot start the allocator's thread, so memory is released late: {error}");
    }
}
