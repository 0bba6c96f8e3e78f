//! The Callgrind format, for KCachegrind and `callgrind_annotate`.
//!
//! It keeps every metric, self costs by line, calls and jumps, but no stacks, threads or times.
//! As Callgrind does, it calls a function that is running inside itself `f'2`: then the calls to
//! `f` add up to its total, and no reader shows more than 100%.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::paths;
use crate::import::callgrind::{UNCOUNTED_CALLS, stated_unit};
use crate::listing::NumberedStacks;
use crate::model::*;
use crate::select::Selection;
use crate::words::plain;

/// A function, and whether this is for its activations inside itself.
type Level = (FunctionId, bool);

#[derive(Default)]
struct Block {
    /// Costs go by the file's events.
    own: BTreeMap<Place, Vec<f64>>,
    calls: BTreeMap<(Place, Level), (u64, Vec<f64>)>,
    jumps: Vec<Jump>,
}

type Blocks = BTreeMap<Level, Block>;

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    let profile = selection.profile();
    let fits = |metric| {
        let costs = selection.stack_costs(metric);
        paths::all_positive(costs.iter().copied(), "Callgrind")?;
        paths::fit_64_bits(costs.iter().copied(), "Callgrind")
    };
    fits(None)?;
    // The query's metric comes first, since readers open on that.
    let mut metrics = vec![selection.metric_index()];
    if metrics[0].is_some() && !selection.is_estimate() {
        let all = (0..profile.metrics.len()).map(Some);
        metrics
            .extend(all.filter(|&other| other != selection.metric_index() && fits(other).is_ok()));
    }
    let blocks = match &profile.edges {
        Some(_) if selection.is_estimate() => from_estimate(selection),
        Some(edges) => {
            from_edges(selection, edges, &metrics.iter().flatten().copied().collect::<Vec<_>>())
        }
        None => from_stacks(selection, &metrics),
    };
    let has_addresses =
        blocks.values().flat_map(|block| block.own.keys()).any(|place| place.address != 0);
    writeln!(out, "# callgrind format\nversion: 1\ncreator: stackglass")?;
    writeln!(out, "cmd: {}", plain(&crate::share::mask_command(&profile.meta.command).join(" ")))?;
    writeln!(out, "positions: {}line", if has_addresses { "instr " } else { "" })?;
    if !profile.edges.as_ref().is_some_and(|edges| edges.counts_calls) {
        writeln!(out, "desc: {UNCOUNTED_CALLS}")?;
    }
    let events = metrics
        .iter()
        .map(|metric| metric.map_or(selection.metric(), |index| &profile.metrics[index]));
    let scales = write_events(out, events)?;
    let mut writer = Writer {
        out,
        profile,
        has_addresses,
        aliases: FxHashMap::default(),
        file: None,
        scales,
        totals: vec![0.0; metrics.len()],
    };
    blocks.iter().try_for_each(|(&level, block)| writer.block(level, block))?;
    write!(writer.out, "\ntotals:")?;
    write_costs(writer.out, writer.totals.into_iter())
}

/// Returns what to divide each one's costs by: a name such as `Time_(10ns)` states its unit.
fn write_events<'a>(
    out: &mut dyn Write,
    metrics: impl Iterator<Item = &'a Metric>,
) -> io::Result<Vec<f64>> {
    let (mut names, mut scales) = (Vec::new(), Vec::new());
    for metric in metrics {
        let mut name =
            plain(&metric.name).replace(|c: char| c.is_whitespace() || ":=".contains(c), "_");
        while name.is_empty() || names.contains(&name) {
            name.push('_');
        }
        let unit = match metric.unit {
            Unit::Nanoseconds => "ns",
            Unit::Bytes => "bytes",
            Unit::Samples => "samples",
            Unit::Count => "count",
        };
        let stated = stated_unit(&name);
        if stated.is_none() {
            writeln!(out, "event: {name} : {name} ({unit})")?;
        }
        scales.push(stated.map_or(1.0, |(_, factor)| factor as f64));
        names.push(name);
    }
    writeln!(out, "events: {}", names.join(" "))?;
    Ok(scales)
}

fn from_stacks(selection: &Selection, metrics: &[Option<usize>]) -> Blocks {
    let profile = selection.profile();
    let own: Vec<_> = metrics.iter().map(|&metric| selection.stack_costs(metric)).collect();
    let walks: Vec<_> = own.iter().map(|own| NumberedStacks::new(selection, own)).collect();
    let location = |stack: StackId| profile.locations[profile.stacks[stack].location];
    let mut order: Vec<_> = walks.iter().flat_map(|walk| walk.in_order(|_| true)).collect();
    order.sort_by_key(|&stack| walks[0].start[stack]);
    order.dedup();
    let (mut running_until, mut nested) = (profile.functions.with(0), profile.stacks.with(false));
    let (mut blocks, mut roots) = (Blocks::new(), Vec::new());
    for stack in order {
        let Location { function, place, .. } = location(stack);
        nested[stack] = walks[0].start[stack] < running_until[function];
        running_until[function] = walks[0].end[stack].max(running_until[function]);
        let level = (function, nested[stack]);
        add(
            blocks.entry(level).or_default().own.entry(place).or_default(),
            own.iter().map(|own| own[stack]),
        );
        let total = walks.iter().map(move |walk| walk.total[stack]);
        let Some(caller) = selection.caller(stack) else {
            roots.push((level, total));
            continue;
        };
        let block = blocks.entry((location(caller).function, nested[caller])).or_default();
        add(
            &mut block.calls.entry((location(caller).place, level)).or_insert((1, Vec::new())).1,
            total,
        );
    }
    // Readers take a total from the calls to a function. So if a root is also called from
    // somewhere, the stacks that start with it need a caller too.
    let mut called = profile.functions.with(false);
    blocks
        .values()
        .flat_map(|block| block.calls.keys())
        .for_each(|&(_, (callee, nested))| called[callee] |= !nested);
    for (level, total) in roots.into_iter().filter(|((function, _), _)| called[*function]) {
        let block = blocks.entry(root(profile)).or_default();
        add(&mut block.calls.entry((Place::default(), level)).or_insert((1, Vec::new())).1, total);
    }
    blocks
}

/// A caller that the profile does not have.
fn root(profile: &Profile) -> Level {
    (FunctionId::at(profile.functions.len()), false)
}

/// The profile has one row for all levels of a function, so all its costs go to the first.
fn from_edges(selection: &Selection, edges: &Edges, metrics: &[usize]) -> Blocks {
    let mut blocks = Blocks::new();
    for (row, block) in
        edges.own.iter().enumerate().filter(|(_, block)| selection.keeps_thread(block.thread))
    {
        let own = &mut blocks.entry((block.function, false)).or_default().own;
        edges.places.read(&block.places, |place, costs| {
            let costs =
                metrics.iter().map(|&metric| costs.get(metric).map_or(0.0, |&cost| cost as f64));
            add(own.entry(place).or_default(), costs);
        });
        if block.places.is_empty() {
            add(
                own.entry(Place::default()).or_default(),
                metrics.iter().map(|&metric| edges.own_costs.columns[metric][row]),
            );
        }
    }
    for (row, call) in
        edges.calls.iter().enumerate().filter(|(_, call)| selection.keeps_thread(call.thread))
    {
        let callee = (call.callee, call.nested && edges.marks_recursion);
        let (count, costs) = blocks
            .entry((call.caller, false))
            .or_default()
            .calls
            .entry((call.site, callee))
            .or_default();
        *count = count.saturating_add(call.count);
        add(costs, metrics.iter().map(|&metric| edges.call_costs.columns[metric][row]));
    }
    // With levels marked, a total is stated only for a root: a recursive one, whose levels are
    // joined here, or one that a merged file calls. A call carries what its callers lack.
    let mut uncalled = BTreeMap::<_, Vec<f64>>::new();
    let stated = edges.stated.iter().enumerate().filter(|_| edges.marks_recursion);
    for (row, &key) in stated.filter(|(_, (_, thread))| selection.keeps_thread(*thread)) {
        let costs = metrics.iter().map(|&metric| edges.stated_costs.columns[metric][row]);
        add(uncalled.entry(key).or_default(), costs);
    }
    for (row, call) in edges.calls.iter().enumerate().filter(|(_, call)| !call.nested) {
        if let Some(costs) = uncalled.get_mut(&(call.callee, call.thread)) {
            add(costs, metrics.iter().map(|&metric| -edges.call_costs.columns[metric][row]));
        }
    }
    for ((function, _), rest) in
        uncalled.into_iter().filter(|(_, rest)| rest.iter().any(|&cost| cost > 0.0))
    {
        let calls = &mut blocks.entry(root(selection.profile())).or_default().calls;
        let (_, costs) = calls.entry((Place::default(), (function, false))).or_default();
        add(costs, rest.into_iter().map(|cost| cost.max(0.0)));
    }
    for jump in edges.jumps.iter().filter(|jump| selection.keeps_thread(jump.thread)) {
        blocks.entry((jump.function, false)).or_default().jumps.push(*jump);
    }
    blocks
}

/// After a transform, an edge profile has costs by function only.
fn from_estimate(selection: &Selection) -> Blocks {
    let mut blocks = Blocks::new();
    for (function, cost) in selection.functions().entries().filter(|(_, cost)| !cost.is_empty()) {
        blocks.entry((function, false)).or_default().own.insert(Place::default(), vec![cost.own]);
    }
    for call in selection.calls() {
        let calls = &mut blocks.entry((call.caller, false)).or_default().calls;
        calls.insert(
            (Place::default(), (call.callee, false)),
            (call.count.unwrap_or(1), vec![call.cost.unwrap_or(0.0)]),
        );
    }
    blocks
}

fn add(sums: &mut Vec<f64>, costs: impl ExactSizeIterator<Item = f64>) {
    sums.resize(costs.len(), 0.0);
    sums.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost);
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    profile: &'a Profile,
    has_addresses: bool,
    /// By table, row and level.
    aliases: FxHashMap<(u8, Option<usize>, bool), usize>,
    /// The file of the lines being written.
    file: Option<FileId>,
    scales: Vec<f64>,
    /// The self costs so far, unrounded.
    totals: Vec<f64>,
}

impl Writer<'_> {
    fn block(&mut self, level: Level, block: &Block) -> io::Result<()> {
        writeln!(self.out)?;
        let home = self.function(["ob", "fl", "fn"], level)?;
        self.file = home;
        for (&place, costs) in
            block.own.iter().filter(|(_, costs)| costs.iter().any(|&cost| cost != 0.0))
        {
            self.enter(place.file.or(home), home)?;
            self.position(place)?;
            // The format has whole numbers. Rounding the running sum keeps the total right.
            let steps = self.totals.iter_mut().zip(costs).zip(&self.scales).map(
                |((total, cost), scale)| {
                    let before = std::mem::replace(total, *total + cost.max(0.0) / scale);
                    total.round() - before.round()
                },
            );
            write_costs(self.out, steps)?;
        }
        let mut last_site = None;
        for (&(site, callee), (count, costs)) in &block.calls {
            self.enter(site.file.or(home), home)?;
            // `callgrind_annotate` lists only the lines that have a cost line of their own.
            let has_costs =
                block.own.get(&site).is_some_and(|own| own.iter().any(|&cost| cost != 0.0));
            if last_site.replace(site) != Some(site) && !has_costs {
                self.position(site)?;
                write_costs(self.out, self.scales.iter().map(|_| 0.0))?;
            }
            self.function(["cob", "cfi", "cfn"], callee)?;
            // `callgrind_annotate` takes the cost after `calls=0` for self cost.
            write!(self.out, "calls={} ", count.max(&1))?;
            self.position(Place {
                line: self.profile.functions[callee.0].line,
                ..Place::default()
            })?;
            writeln!(self.out)?;
            self.position(site)?;
            write_costs(
                self.out,
                costs.iter().zip(&self.scales).map(|(cost, scale)| cost / scale),
            )?;
        }
        block.jumps.iter().try_for_each(|jump| self.jump(jump, home))?;
        self.enter(home, home)
    }

    fn jump(&mut self, jump: &Jump, home: Option<FileId>) -> io::Result<()> {
        self.enter(jump.from.file.or(home), home)?;
        if jump.to.file != self.file {
            self.file_name("jfi", jump.to.file)?;
        }
        match jump.executed {
            Some(executed) => write!(self.out, "jcnd={}/{executed} ", jump.taken)?,
            None => write!(self.out, "jump={} ", jump.taken)?,
        }
        self.position(jump.to)?;
        writeln!(self.out)?;
        self.position(jump.from)?;
        writeln!(self.out)
    }

    fn enter(&mut self, file: Option<FileId>, home: Option<FileId>) -> io::Result<()> {
        if std::mem::replace(&mut self.file, file) == file {
            return Ok(());
        }
        self.file_name(if file == home { "fe" } else { "fi" }, file)
    }

    fn position(&mut self, place: Place) -> io::Result<()> {
        if self.has_addresses {
            write!(self.out, "{:#x} ", place.address)?;
        }
        write!(self.out, "{}", place.line)
    }

    /// Writes a function's library, file and name under these keys. Returns its file.
    fn function(&mut self, keys: [&str; 3], (id, nested): Level) -> io::Result<Option<FileId>> {
        let profile = self.profile;
        let function = profile.functions.has(id).then(|| profile.functions[id]);
        let (library, file) =
            function.map_or((None, None), |function| (function.library, function.file));
        self.name(
            keys[0],
            (0, library.map(Id::index), false),
            library.map_or("", |id| profile.library_path(id)),
        )?;
        // `callgrind_annotate` shortens the path after `fl=` and not the one after `cfi=`.
        if keys[1] == "fl" || file != self.file {
            self.file_name(keys[1], file)?;
        }
        self.name(
            keys[2],
            (2, Some(id.index()), nested),
            function.map_or("[root]", |_| profile.name(id)),
        )?;
        Ok(file)
    }

    fn file_name(&mut self, key: &str, file: Option<FileId>) -> io::Result<()> {
        self.name(
            key,
            (1, file.map(Id::index), false),
            file.map_or("", |file| self.profile.file_path(file)),
        )
    }

    fn name(&mut self, key: &str, row: (u8, Option<usize>, bool), name: &str) -> io::Result<()> {
        if let Some(alias) = self.aliases.get(&row) {
            return writeln!(self.out, "{key}=({alias})");
        }
        let alias = self.aliases.len() + 1;
        self.aliases.insert(row, alias);
        let name = if name.trim().is_empty() { "???" } else { name };
        writeln!(self.out, "{key}=({alias}) {}{}", plain(name), if row.2 { "'2" } else { "" })
    }
}

fn write_costs(out: &mut dyn Write, mut costs: impl Iterator<Item = f64>) -> io::Result<()> {
    costs.try_for_each(|cost| write!(out, " {}", cost.round() as u64))?;
    writeln!(out)
}
