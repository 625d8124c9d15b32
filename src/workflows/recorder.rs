//! Prints a benchmark as it runs, and at its end judges it and writes its files.

use std::collections::VecDeque;

use super::benchmark::{Benchmark, Peer};
use super::sink::{Ending, Sink};
use super::{Exit, console, trial};
use crate::analysis::{remarks, unused_options};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{clock::Clock, signals};
use crate::measurement::{DataCheck, Mismatch, Row, Setup};
use crate::report::file::ResultFile;
use crate::report::json::Run;
use crate::report::{Style, header, perftest_json, table};
use crate::runner::Observer;
use crate::units::BandwidthUnit;

/// An endless run keeps only its latest rows and notes for `--json`.
const MOST_KEPT: usize = 10_000;

pub struct Recorder<'a> {
    benchmark: &'a Benchmark,
    style: Style,
    sink: Sink,
    perftest_json: Option<ResultFile>,
    setup: Option<Setup>,
    rows: VecDeque<Row>,
    notes: VecDeque<String>,
    check: Option<DataCheck>,
    /// Says where the first wrong byte was.
    corruption: Option<String>,
    /// The run goes on if output fails, so that the peer is not left with half a test.
    output_error: Option<Error>,
    reader_left: bool,
}

fn keep<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == MOST_KEPT {
        latest.pop_front();
    }
    latest.push_back(item);
}

impl<'a> Recorder<'a> {
    pub fn new(benchmark: &'a Benchmark) -> Result<Self> {
        let outputs = &benchmark.outputs;
        let sink = Sink::claim(&outputs.targets)?;
        let perftest_json =
            outputs.perftest_json.as_deref().map(|path| ResultFile::claim("--out_json", path)).transpose()?;
        let mut recorder = Self {
            benchmark,
            style: outputs.style,
            sink,
            perftest_json,
            setup: None,
            rows: VecDeque::new(),
            notes: VecDeque::new(),
            check: None,
            corruption: None,
            output_error: None,
            reader_left: false,
        };
        benchmark.notes.iter().for_each(|note| recorder.note(note.clone()));
        Ok(recorder)
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            // `--output` promises a number and nothing else, also to a script that merges the streams.
            if self.style.only.is_none() {
                console::note(&note);
            }
            keep(&mut self.notes, note);
        }
    }

    pub fn show(&mut self, text: &str) {
        match self.sink.show(text) {
            Ok(has_reader) => self.reader_left = !has_reader,
            Err(error) => self.output_error = Some(error),
        }
    }

    /// Shows what `--output` leaves out.
    pub fn show_frame(&mut self, text: &str) {
        if self.style.only.is_none() {
            self.show(text);
        }
    }

    /// Why the result does not pass, if it does not. As in perftest, one row that reaches a mark is enough.
    fn shortfall(&self) -> Option<String> {
        let (outputs, unit) = (&self.benchmark.outputs, self.style.unit);
        let best = |figure: &dyn Fn(&Row) -> f64| self.rows.iter().map(figure).reduce(f64::max);
        let marks = [
            (
                "bandwidth",
                "-w",
                unit.label(),
                outputs.bandwidth_mark,
                best(&|row| unit.convert(row.average_bytes_per_second())),
            ),
            ("message rate", "-y", "Mpps", outputs.message_rate_mark, best(&|row| row.messages_per_second() / 1e6)),
        ];
        let misses = marks.into_iter().filter_map(|(name, option, unit, mark, best)| {
            let (mark, best) = mark.zip(best).filter(|(mark, best)| best < mark)?;
            Some(format!("the {name} of {best:.6} {unit} is below the mark of {mark} ({option})."))
        });
        self.corruption.clone().into_iter().chain(misses).reduce(|first, second| format!("{first}\n{second}"))
    }

    pub fn finish(mut self, outcome: Result<()>) -> Result<Exit> {
        let is_endless = self.setup.as_ref().is_some_and(|setup| setup.plan.endless);
        if self.setup.is_some() {
            self.show_frame(&(table::rule(&self.style) + &self.check.as_ref().map(table::verdict).unwrap_or_default()));
        }
        // An endless run has no other way to end.
        let is_normal_end =
            |error: &Error| is_endless && (error.kind() == ErrorKind::PeerInterrupted || self.reader_left);
        let error = outcome.err().filter(|error| !is_normal_end(error)).or(self.output_error.take());
        // Wrong data matters more than whatever ended the run.
        let ending = match (error, self.shortfall()) {
            (Some(error), Some(shortfall)) if self.corruption.is_some() => {
                Ending::new(None, Some(format!("{shortfall}\nThe run then ended early: {error}")))
            }
            (error, shortfall) => Ending::new(error, shortfall),
        };
        let run = Run {
            plan: &self.benchmark.request.plan,
            role: self.benchmark.role(),
            loopback: matches!(self.benchmark.peer, Peer::Loopback),
            setup: self.setup.as_ref(),
            unconnected: trial::this_end(),
            rows: self.rows.make_contiguous(),
            notes: self.notes.make_contiguous(),
        };
        let mut document = run.to_json();
        let gbps = |mark: f64| BandwidthUnit::GigabitsPerSecond.convert(mark / self.style.unit.convert(1.0));
        document["mark_gbps"] = self.benchmark.outputs.bandwidth_mark.map(gbps).into();
        self.sink.finish("test", ending, document)
    }
}

impl Observer for Recorder<'_> {
    fn started(&mut self, setup: &Setup) {
        let lock_free_refused = self.benchmark.placement.lock_free && !setup.settings.lock_free;
        let own = lock_free_refused
            .then(|| "This device has no lock-free queues for --no_lock, so the usual ones are used.".to_owned());
        let Benchmark { request, placement, peer, .. } = self.benchmark;
        let loopback = matches!(peer, Peer::Loopback);
        let unused = unused_options::notes(setup, &request.plan.tuning, placement, loopback);
        for remark in remarks::about_setup(setup, loopback).into_iter().chain(own).chain(unused) {
            self.note(remark);
        }
        self.show_frame(&(header::render(setup, &self.style) + &table::heading(&setup.plan, &self.style)));
        self.setup = Some(setup.clone());
    }

    fn found_mismatch(&mut self, size: u64, mismatch: Mismatch) {
        self.corruption.get_or_insert_with(|| remarks::about_corruption(size, mismatch));
    }

    fn measured(&mut self, row: Row) {
        let Some(setup) = self.setup.take() else { return };
        // The longer the process has run, the better the counter's rate is known.
        self.style.cycles_per_microsecond =
            self.style.cycles_per_microsecond.map(|_| Clock::get().ticks_per_second() / 1e6);
        self.show(&table::render(&setup.plan, setup.role, &row, &setup.local.counters, &self.style));
        remarks::about_row(&setup.plan, &row).into_iter().for_each(|remark| self.note(remark));
        if let Some(Err(error)) =
            self.perftest_json.as_ref().map(|file| file.write(&perftest_json::render(&setup, &row, &self.style)))
        {
            self.output_error = Some(error);
        }
        if let Some(check) = &row.check {
            self.check.get_or_insert_default().add(check);
        }
        if setup.plan.endless && (self.reader_left || self.output_error.is_some()) {
            signals::interrupt();
        }
        keep(&mut self.rows, Row { samples: Vec::new(), ..row });
        self.setup = Some(setup);
    }
}
