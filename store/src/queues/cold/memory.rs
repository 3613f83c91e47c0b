//! What a shard remembers of the cold data that it has read.

use std::ops::Range;
use std::rc::Rc;

use super::cache::Cache;
use crate::disk::BLOCK_BYTES;
use crate::queues::layout::{Place, Slot};
use crate::{PhysicalOffset, QueueOffset};

/// Extents overlap, so the nearest one may be too short where an earlier one is not.
const EXTENTS_TRIED: usize = 4;
/// The newest windows stand for those who are reading now.
const ACTIVE_WINDOWS: usize = 64;

/// Bytes of the log, unchecked.
pub(in crate::queues) struct Extent {
    pub start: PhysicalOffset,
    pub bytes: Vec<u8>,
}

impl Extent {
    pub fn end(&self) -> u64 {
        self.start.0 + self.bytes.len() as u64
    }

    pub fn from(&self, physical: PhysicalOffset) -> &[u8] {
        &self.bytes[(physical.0 - self.start.0) as usize..]
    }
}

/// Consecutive entries of one queue. An offset never names two messages, so it never goes stale.
pub(in crate::queues) struct Window {
    pub first: Place,
    pub slots: Vec<Slot>,
}

impl Window {
    pub fn end(&self) -> QueueOffset {
        QueueOffset(self.first.offset.0 + self.slots.len() as u64)
    }

    pub fn slots_from(&self, offset: QueueOffset) -> impl Iterator<Item = Slot> {
        self.slots[(offset.0 - self.first.offset.0) as usize..].iter().copied()
    }

    fn lies_before(&self, physical: PhysicalOffset) -> bool {
        self.slots.last().is_none_or(|last| last.physical < physical)
    }

    fn bytes_within(&self, stretch: &Range<u64>) -> u64 {
        let from = self.slots.partition_point(|slot| slot.physical.0 < stretch.start);
        let within = self.slots[from..].iter().take_while(|slot| slot.physical.0 < stretch.end);
        within.map(|slot| u64::from(slot.size)).sum()
    }
}

/// A span's start, its edition, and a block's number.
pub(super) type BlockKey = (PhysicalOffset, u32, u32);

/// Three caches, so that a flood of records cannot push out the way to them.
pub(in crate::queues) struct Caches {
    extents: Cache<PhysicalOffset, Rc<Extent>>,
    windows: Cache<Place, Rc<Window>>,
    blocks: Cache<BlockKey, Rc<Vec<u8>>>,
    /// Where retention has moved the log's start since the last [`Self::shrink`].
    new_floor: Option<PhysicalOffset>,
}

impl Caches {
    pub fn new(capacity_bytes: usize) -> Self {
        Self {
            extents: Cache::new(capacity_bytes / 8 * 5),
            windows: Cache::new(capacity_bytes / 8),
            blocks: Cache::new(capacity_bytes / 8 * 2),
            new_floor: None,
        }
    }

    pub fn is_overfull(&self) -> bool {
        self.extents.is_overfull() || self.windows.is_overfull()
    }

    /// Nothing else evicts an extent or a window, which is how waiters are sure to find theirs.
    pub fn shrink(&mut self) {
        self.extents.shrink();
        self.windows.shrink();
        // Left to be pushed out, these would make a lightly read broker's memory creep up for days.
        if let Some(floor) = self.new_floor.take() {
            self.extents.remove_oldest_while(|_, extent| extent.end() <= floor.0);
            self.windows.remove_oldest_while(|_, window| window.lies_before(floor));
            self.blocks.remove_oldest_while(|&(span_start, ..), _| span_start < floor);
        }
    }

    pub fn raise_floor(&mut self, floor: PhysicalOffset) {
        self.new_floor = Some(floor);
    }

    pub fn extent_with(&self, slot: &Slot) -> Option<Rc<Extent>> {
        self.extent_over(slot.physical, slot.end())
    }

    pub fn extent_over(&self, start: PhysicalOffset, end: u64) -> Option<Rc<Extent>> {
        let mut nearest = self.extents.range(..=start).rev().take(EXTENTS_TRIED);
        nearest.find(|(_, extent)| end <= extent.end()).map(|(_, extent)| Rc::clone(extent))
    }

    pub fn keep_extent(&mut self, extent: Rc<Extent>) {
        let longer = self.extents.get(&extent.start).filter(|old| old.end() > extent.end());
        let extent = longer.cloned().unwrap_or(extent);
        let size_bytes = extent.bytes.len();
        self.extents.insert(extent.start, extent, size_bytes);
    }

    pub fn forget_extent(&mut self, extent: &Extent) {
        self.extents.remove(&extent.start);
    }

    /// The queue's window that starts nearest before `place`.
    pub fn window_before(&self, place: Place) -> Option<&Rc<Window>> {
        let (first, window) = self.windows.range(..=place).next_back()?;
        (first.key == place.key).then_some(window)
    }

    pub fn window_with(&self, place: Place) -> Option<Rc<Window>> {
        self.window_before(place).filter(|window| place.offset < window.end()).cloned()
    }

    /// Whether three quarters of this part of the log belong to queues that are being read there.
    pub fn is_mostly_wanted(&self, stretch: Range<u64>) -> bool {
        let active = self.windows.newest_first().take(ACTIVE_WINDOWS);
        let wanted_bytes: u64 = active.map(|window| window.bytes_within(&stretch)).sum();
        4 * wanted_bytes > 3 * (stretch.end - stretch.start)
    }

    pub fn keep_window(&mut self, window: Rc<Window>) {
        let size_bytes = size_of_val(window.slots.as_slice());
        self.windows.insert(window.first, window, size_bytes);
    }

    pub(super) fn block(&self, key: BlockKey) -> Option<Rc<Vec<u8>>> {
        self.blocks.get(&key).cloned()
    }

    /// A task holds on to the blocks that it needs, so these can go at any time.
    pub(super) fn keep_block(&mut self, key: BlockKey, block: Rc<Vec<u8>>) {
        self.blocks.insert(key, block, BLOCK_BYTES);
        self.blocks.shrink();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{QueueKey, TopicId};

    const STARTS: [u64; 3] = [0, 1000, 2000];

    fn place(start: u64) -> Place {
        Place { key: QueueKey { topic: TopicId(1), queue: 0 }, offset: QueueOffset(start) }
    }

    /// An extent, a window and a block for each thousand bytes of the log.
    fn filled() -> Caches {
        let mut caches = Caches::new(1 << 20);
        for start in STARTS.map(PhysicalOffset) {
            let slot = |at| Slot { physical: PhysicalOffset(start.0 + at), size: 500, tag_hash: 0 };
            let slots = vec![slot(0), slot(500)];
            caches.keep_window(Rc::new(Window { first: place(start.0), slots }));
            caches.keep_extent(Rc::new(Extent { start, bytes: vec![0; 1000] }));
            caches.keep_block((start, 0, 0), Rc::default());
        }
        caches
    }

    /// For each thousand bytes, whether the extent, the window and the block are there.
    fn kept(caches: &Caches) -> [[bool; 3]; 3] {
        STARTS.map(|start| {
            [
                caches.extent_over(PhysicalOffset(start), start + 1000).is_some(),
                caches.window_with(place(start)).is_some(),
                caches.block((PhysicalOffset(start), 0, 0)).is_some(),
            ]
        })
    }

    #[test]
    fn what_retention_has_deleted_goes_once_its_readers_have_had_their_turn() {
        let mut caches = filled();
        caches.raise_floor(PhysicalOffset(1000));
        assert_eq!(kept(&caches), [[true; 3]; 3]);
        caches.shrink();
        assert_eq!(kept(&caches), [[false; 3], [true; 3], [true; 3]]);
    }

    #[test]
    fn an_extent_or_a_window_stays_for_its_last_message() {
        let mut caches = filled();
        caches.raise_floor(PhysicalOffset(1500));
        caches.shrink();
        assert_eq!(kept(&caches), [[false; 3], [true, true, false], [true; 3]]);
    }
}
