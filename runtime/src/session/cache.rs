//! A bounded cache. Its first few entries stay for good, and finding those takes no lock, so
//! threads that repeat one small run do not contend. The others make way when least recently used,
//! or when they hold much memory and have long been idle.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::error::Result;
use crate::exec::workspaces::IDLE_RUNS;

const LASTING: usize = 4;

/// Further entries kept. A miss compares every key, which at this size takes about as long as the
/// smallest plan takes to make.
const CAPACITY: usize = 128;

/// The bytes that those may hold however idle they are.
const IDLE_BYTES: usize = 16 << 20;

pub(super) trait Cached {
    /// The size of the arrays that dropping it would free.
    fn bytes(&self) -> usize;
}

#[derive(Debug)]
pub(super) struct Cache<K, V> {
    lasting: [OnceLock<(K, Arc<V>)>; LASTING],
    recent: Mutex<Recent<K, V>>,
    /// Whether the recent entries hold more than [`IDLE_BYTES`], so that every lookup must age them.
    is_heavy: AtomicBool,
}

#[derive(Debug)]
struct Recent<K, V> {
    /// Most recently used first.
    entries: Vec<Entry<K, V>>,
    lookups: u64,
}

#[derive(Debug)]
struct Entry<K, V> {
    key: K,
    value: Arc<V>,
    bytes: usize,
    /// The last lookup that found it.
    used: u64,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self {
            lasting: Default::default(),
            recent: Mutex::new(Recent {
                entries: Vec::new(),
                lookups: 0,
            }),
            is_heavy: AtomicBool::new(false),
        }
    }
}

impl<K, V: Cached> Cache<K, V> {
    /// `make` runs without the lock, so other threads go on meanwhile and may make the same entry.
    #[inline]
    pub(super) fn get_or_make(
        &self,
        is_wanted: impl Fn(&K) -> bool,
        make: impl FnOnce() -> Result<(K, V)>,
    ) -> Result<Cow<'_, Arc<V>>> {
        if self.is_heavy.load(Ordering::Relaxed) {
            self.age();
        }
        let mut lasting = self.lasting.iter().map_while(OnceLock::get);
        match lasting.find(|(key, _)| is_wanted(key)) {
            Some((_, value)) => Ok(Cow::Borrowed(value)),
            None => {
                let mut make = Some(make);
                let make = &mut || make.take().expect("it is called once")();
                self.find_or_make(&is_wanted, make).map(Cow::Owned)
            }
        }
    }

    #[inline(never)]
    fn find_or_make(
        &self,
        is_wanted: &dyn Fn(&K) -> bool,
        make: &mut dyn FnMut() -> Result<(K, V)>,
    ) -> Result<Arc<V>> {
        let find = |Recent { entries, lookups }: &mut Recent<K, V>| {
            let position = entries.iter().position(|entry| is_wanted(&entry.key))?;
            entries[..=position].rotate_right(1);
            entries[0].used = *lookups;
            Some(Arc::clone(&entries[0].value))
        };
        if let Some(value) = find(&mut self.lock()) {
            return Ok(value);
        }
        let (key, value) = make()?;
        let (mut recent, value) = (self.lock(), Arc::new(value));
        for place in &self.lasting {
            match place.get() {
                Some((key, value)) if is_wanted(key) => return Ok(Arc::clone(value)),
                Some(_) => {}
                None => return Ok(Arc::clone(&place.get_or_init(|| (key, value)).1)),
            }
        }
        Ok(find(&mut recent).unwrap_or_else(|| {
            let entry = Entry {
                key,
                bytes: value.bytes(),
                value: Arc::clone(&value),
                used: recent.lookups,
            };
            recent.entries.truncate(CAPACITY - 1);
            recent.entries.insert(0, entry);
            self.weigh(&recent);
            value
        }))
    }

    #[cold]
    fn age(&self) {
        let mut recent = self.lock();
        recent.lookups += 1;
        let now = recent.lookups;
        if recent
            .entries
            .pop_if(|entry| now - entry.used > IDLE_RUNS)
            .is_some()
        {
            self.weigh(&recent);
        }
    }

    fn weigh(&self, recent: &Recent<K, V>) {
        let bytes: usize = recent.entries.iter().map(|entry| entry.bytes).sum();
        self.is_heavy.store(bytes > IDLE_BYTES, Ordering::Relaxed);
    }

    fn lock(&self) -> MutexGuard<'_, Recent<K, V>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
