//! What the overview says of locks.

use super::{Deadlock, Lock};
use crate::model::{Profile, Unit};
use crate::view::sentence::{Link, Sentence};
use crate::words::{amount, share};

/// `Threads waited 2.40 s for the lock cache_mutex, at cache.c:48 in lookup. For 75% of …`
pub fn contention(profile: &Profile, lock: &Lock) -> Sentence {
    let waited = amount(lock.waited, Unit::Nanoseconds);
    let text = Sentence::default().text("Threads waited ").strong(waited, Link::Locks);
    let mut text = match lock.name.starts_with('(') {
        true => text.text(" for a lock"),
        false => text.text(" for the lock ").code(&lock.name, Link::Locks),
    };
    if let Some(waiter) = lock.waiters.first() {
        let part = match waiter.cost >= lock.waited * 0.995 {
            true => ", at ".into(),
            false => format!(", {} of it at ", share(waiter.cost, lock.waited)),
        };
        text = text.text(part).site(profile, waiter.site);
    }
    let Some(holder) = lock.holders.first() else {
        return text.text(". ").text(lock.why_unknown);
    };
    let part = share(holder.cost, lock.waited);
    let text = text.text(format!(". For {part} of that time its holder was at "));
    let text = text.site(profile, holder.site);
    match holder.activity(profile) {
        Some(leaf) if profile.wait(leaf).is_some() => {
            text.text(", blocked in ").function(profile, leaf).text(".")
        }
        _ => text.text("."),
    }
}

pub fn deadlock(profile: &Profile, deadlock: &Deadlock) -> Sentence {
    const MOST_THREADS: usize = 4;
    let since = amount(deadlock.since as f64, Unit::Nanoseconds);
    let mut text =
        Sentence::default().strong("Deadlock", Link::Locks).text(format!(" since {since}: "));
    for (index, stuck) in deadlock.threads.iter().enumerate().take(MOST_THREADS) {
        let holder = match profile.thread_label(stuck.holder) {
            _ if stuck.holder == stuck.thread => "it holds itself".into(),
            label if deadlock.is_abandoned() => format!("{label} held when it ended"),
            label => format!("{label} holds"),
        };
        text = text
            .text(if index > 0 { "; " } else { "" })
            .text(format!("{} waits at ", profile.thread_label(stuck.thread)))
            .site(profile, stuck.site)
            .text(" for ")
            .code(&stuck.lock, Link::Locks)
            .text(format!(", which {holder}"));
    }
    text.text(if deadlock.threads.len() > MOST_THREADS { "; and so on." } else { "." })
}
