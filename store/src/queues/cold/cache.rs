//! A cache that is searched by predecessor and gives up its oldest items only when asked to.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

/// What the maps and the allocator spend on an item, roughly.
const OVERHEAD_BYTES: usize = 160;

struct Item<V> {
    value: V,
    weight_bytes: usize,
    age: u64,
}

pub(super) struct Cache<K, V> {
    items: BTreeMap<K, Item<V>>,
    by_age: BTreeMap<u64, K>,
    clock: u64,
    held_bytes: usize,
    capacity_bytes: usize,
}

impl<K: Copy + Ord, V> Cache<K, V> {
    pub fn new(capacity_bytes: usize) -> Self {
        let (items, by_age) = (BTreeMap::new(), BTreeMap::new());
        Self { items, by_age, clock: 0, held_bytes: 0, capacity_bytes }
    }

    /// Whether it holds so much more than it should that nothing more is to be loaded for now.
    pub fn is_overfull(&self) -> bool {
        self.held_bytes > self.capacity_bytes + self.capacity_bytes / 2
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.items.get(key).map(|item| &item.value)
    }

    pub fn range(&self, keys: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (K, &V)> {
        self.items.range(keys).map(|(key, item)| (*key, &item.value))
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &V> {
        self.by_age.values().rev().filter_map(|key| self.get(key))
    }

    pub fn insert(&mut self, key: K, value: V, size_bytes: usize) {
        self.remove(&key);
        let item = Item { value, weight_bytes: size_bytes + OVERHEAD_BYTES, age: self.clock };
        self.held_bytes += item.weight_bytes;
        self.by_age.insert(item.age, key);
        self.items.insert(key, item);
        self.clock += 1;
    }

    pub fn remove(&mut self, key: &K) {
        if let Some(item) = self.items.remove(key) {
            self.held_bytes -= item.weight_bytes;
            self.by_age.remove(&item.age);
        }
    }

    /// Stops at the first item that is still of use, so that it never walks the whole cache in vain.
    pub fn remove_oldest_while(&mut self, is_useless: impl Fn(&K, &V) -> bool) {
        while let Some((_, &key)) = self.by_age.first_key_value()
            && self.get(&key).is_some_and(|value| is_useless(&key, value))
        {
            self.remove(&key);
        }
    }

    pub fn shrink(&mut self) {
        while self.held_bytes > self.capacity_bytes
            && let Some((_, &key)) = self.by_age.first_key_value()
        {
            self.remove(&key);
        }
    }
}
