//! Runs every case of a test, and names all that fail.

use std::fmt::Debug;
use std::sync::Mutex;
use std::thread;

/// For cases that spend their time waiting for a deadline.
#[track_caller]
pub fn side_by_side<C: Debug + Send, T: Send>(
    cases: impl IntoIterator<Item = C>,
    check: impl Fn(C) -> T + Sync,
) -> Vec<T> {
    at_most(usize::MAX, cases, check)
}

#[track_caller]
pub fn in_turn<C: Debug + Send>(cases: impl IntoIterator<Item = C>, check: impl Fn(C) + Sync) {
    at_most(1, cases, check);
}

/// The outcomes come in the order in which the cases ended.
#[track_caller]
pub fn at_most<C: Debug + Send, T: Send>(
    at_once: usize,
    cases: impl IntoIterator<Item = C>,
    check: impl Fn(C) -> T + Sync,
) -> Vec<T> {
    let cases: Vec<_> = cases.into_iter().collect();
    let workers = at_once.min(cases.len());
    let waiting = Mutex::new(cases.into_iter());
    let (passed, failed) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    let work = || {
        while let Some(case) = next() {
            // A panic message starts with the name of its thread.
            let name = format!("{case:?}");
            let named = thread::Builder::new().name(name.clone());
            match thread::scope(|scope| named.spawn_scoped(scope, || check(case)).unwrap().join()) {
                Ok(outcome) => passed.lock().unwrap().push(outcome),
                Err(_) => failed.lock().unwrap().push(name),
            }
        }
    };
    thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these cases failed:\n{}", failed.join("\n"));
    passed.into_inner().unwrap()
}

pub fn every_pairing<A: Copy, B: Copy>(firsts: &[A], seconds: &[B]) -> Vec<(A, B)> {
    firsts.iter().flat_map(|&first| seconds.iter().map(move |&second| (first, second))).collect()
}
