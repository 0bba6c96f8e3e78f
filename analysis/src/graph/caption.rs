//! The words on a call graph, and the sentences that explain them.

use super::call_index::{CallIndex, PORTION, Side};
use super::links::{Link, Links, Stub};
use super::other_side::{OtherSide, edge_colour};
use super::prune::{ShownFunctions, heaviest_first};
use super::{CallGraph, Colour, Edge, Group, Node};
use crate::explorer::selections::{ComparedSelections, Paint, fraction};
use crate::model::FunctionId;
use crate::query::FunctionKey;
use crate::select::{Category, Cycle, Selection};
use crate::view::diff::Change;
use crate::view::explain::{self, Figure};
use crate::words::{amount, count, counted, metric_label, plain, quantity, share, short_name};

/// In characters: on a node, in a sentence, and as the heading of an explanation.
const NODE_NAME: usize = 34;
const SENTENCE_NAME: usize = 60;
const FULL_NAME: usize = 400;

pub(crate) fn title(what: &str, selection: &Selection) -> String {
    match short_name(&selection.profile().meta.title, SENTENCE_NAME) {
        title if title.is_empty() => what.into(),
        title => format!("{what} of {}", plain(&title)),
    }
}

/// What the figures of a picture are, and what they add up to.
pub(crate) fn measured(selection: &Selection) -> String {
    let metric = selection.metric();
    let (label, whole) = (metric_label(metric), amount(selection.whole(), metric.unit));
    let samples = selection.samples().filter(|&samples| samples != selection.whole());
    let samples = samples.map(|samples| format!(", from {}", counted(samples, "sample")));
    format!("{}: {whole}{}.", short_name(&label, SENTENCE_NAME), samples.unwrap_or_default())
}

pub(crate) fn categories() -> impl Iterator<Item = (Paint, String)> {
    Category::ALL.into_iter().map(|category| (category.into(), category.label().into()))
}

pub(super) struct Captions<'s> {
    pub call_index: &'s CallIndex<'s>,
    pub selections: Option<&'s ComparedSelections>,
    pub other_side: Option<&'s OtherSide<'s>>,
    pub percent: bool,
}

impl Captions<'_> {
    pub fn graph(&self, choice: &ShownFunctions, links: &Links) -> CallGraph {
        let selection = self.selection();
        let cycle_of = |id: FunctionId| selection.functions()[id].cycle;
        let mut cycles: Vec<u32> = choice.functions.iter().filter_map(|&id| cycle_of(id)).collect();
        cycles.sort_unstable();
        cycles.dedup();
        let group_of = |id| cycles.binary_search(&cycle_of(id)?).ok();
        let heaviest = links.drawn.first().map_or(0.0, |link| link.weight);
        let indirect_calls = self
            .other_side
            .map(|other| other.indirect_calls(choice, &links.drawn))
            .unwrap_or_default();
        let calls = links.drawn.iter().enumerate().map(|(index, link)| {
            self.call(choice, link, heaviest, indirect_calls.get(index).copied().flatten())
        });
        let functions = selection.functions().iter().filter(|cost| !cost.is_empty()).count();
        let group = |&cycle: &u32| self.group(&selection.cycles()[cycle as usize]);
        let mut nodes: Vec<_> =
            choice.functions.iter().map(|&id| self.node(id, group_of(id))).collect();
        tell_namesakes_apart(&mut nodes);
        let mut legend = self.legend();
        legend.retain(|(paint, _)| {
            nodes.iter().any(|node| node.paint == *paint && node.hides.is_empty())
        });
        CallGraph {
            title: title("Call graph", selection),
            notes: self.notes(choice, links, functions),
            nodes,
            legend,
            edges: calls.chain(links.stubs.iter().map(|stub| self.stub(choice, stub))).collect(),
            groups: cycles.iter().map(group).collect(),
            minimum: fraction(choice.minimum, selection.whole()),
            centre: choice.centre.and_then(|id| node(choice, id)),
            functions,
        }
    }

    fn selection(&self) -> &Selection {
        self.call_index.selection
    }

    fn legend(&self) -> Vec<(Paint, String)> {
        let changes =
            [(Paint::MORE, "More, +"), (Paint::SAME, "About the same"), (Paint::LESS, "Less, −")];
        match (self.other_side, self.selections) {
            (Some(_), _) => changes.map(|(paint, label)| (paint, label.into())).into(),
            (_, Some(selections)) => {
                selections.legend().into_iter().map(|entry| (entry.paint, entry.label)).collect()
            }
            _ => categories().collect(),
        }
    }

    fn notes(&self, choice: &ShownFunctions, links: &Links, functions: usize) -> Vec<String> {
        let mut shown =
            match choice.functions.iter().filter(|&&id| self.call_index.rest(id).is_none()).count()
            {
                all if all == functions => counted(all as f64, "function"),
                some => {
                    format!("{} of {}", count(some as f64), counted(functions as f64, "function"))
                }
            };
        if let Some(centre) = choice.centre {
            shown += &format!(", around {}", self.name(centre, SENTENCE_NAME));
        }
        if links.omitted > 0 {
            shown +=
                &format!("; {} among them left out", counted(links.omitted as f64, "lighter edge"));
        }
        let mut notes = vec![format!("{} {shown}.", measured(self.selection()))];
        if self.selection().is_estimate() {
            notes.push(explain::ESTIMATE.into());
        }
        if self.call_index.all_calls.is_empty() && functions > 1 {
            notes.push("No calls between them were recorded.".into());
        }
        notes.extend(self.other_side.map(comparison_note));
        notes
    }

    /// The node of a group's hidden members.
    fn rest(&self, members: &[FunctionId], group: Option<usize>) -> Node {
        let selection = self.selection();
        let own = members.iter().map(|&id| selection.functions()[id].own).sum();
        let name = self.name(members[0], NODE_NAME);
        let names = list(selection, members.iter().copied(), members.len());
        Node {
            function: self.key(members[0]),
            explanation: format!(
                "{name} of this group\n{names}. Their own code costs {}.",
                self.spelt(own)
            ),
            name,
            figures: vec![format!("self {}", self.figure(own, selection.samples_behind(own)))],
            paint: if self.other_side.is_some() { Paint::SAME } else { Paint::PLAIN },
            recursive: false,
            group,
            hides: members.iter().take(PORTION).map(|&id| self.key(id)).collect(),
            own: fraction(own, selection.whole()),
            total: fraction(own, selection.whole()),
        }
    }

    fn node(&self, id: FunctionId, group: Option<usize>) -> Node {
        if let Some(members) = self.call_index.rest(id) {
            return self.rest(members, group);
        }
        let selection = self.selection();
        let cost = &selection.functions()[id];
        let samples = selection.samples_of(id).unzip();
        let total = self.figure(cost.total, samples.1);
        let own = self.figure(cost.own, samples.0);
        let at_least = if cost.cycle.is_some() { "at least " } else { "" };
        let name = self.name(id, SENTENCE_NAME);
        let mut figures = vec![format!("total {at_least}{total} · self {own}")];
        let mut paint = self
            .selections
            .map_or(selection.category(id).into(), |selections| selections.paint(id));
        let mut sentences = Vec::from(
            [Figure::Total, Figure::Own].map(|figure| explain::function(selection, id, figure)),
        );
        if let Some(other_side) = self.other_side {
            let (own_change, total_change) = (other_side.own(id), other_side.total(id));
            figures = vec![
                format!("total {at_least}{total}{}", self.change(total_change)),
                format!("self {own}{}", self.change(Some(own_change))),
            ];
            if other_side.lacks(id) {
                figures
                    .push(if other_side.flipped { "gone in After" } else { "new in After" }.into());
            }
            let changed = total_change.map(Paint::of_change).filter(|&paint| paint != Paint::SAME);
            paint = changed.unwrap_or(Paint::of_change(own_change));
            let changes = [("Total", total_change), ("Self", Some(own_change))].into_iter();
            let explain = |(what, change): (&str, Option<Change>)| {
                Some(other_side.comparison.explain(&format!("The {what} of {name}"), change?))
            };
            sentences = changes.filter_map(explain).collect();
        }
        let sentences: Vec<_> = sentences.iter().map(|sentence| plain(sentence)).collect();
        Node {
            function: self.key(id),
            name: self.name(id, NODE_NAME),
            figures,
            explanation: format!("{}\n{}", self.name(id, FULL_NAME), sentences.join("\n")),
            paint,
            recursive: cost.recursive,
            group,
            hides: Vec::new(),
            own: fraction(cost.own, selection.whole()),
            total: fraction(cost.total, selection.whole()),
        }
    }

    fn call(
        &self,
        choice: &ShownFunctions,
        link: &Link,
        heaviest: f64,
        indirect_change: Option<Change>,
    ) -> Edge {
        let (selection, call) = (self.selection(), &link.call);

        let is_sum =
            self.call_index.rest(call.caller).or(self.call_index.rest(call.callee)).is_some();
        let change = self
            .other_side
            .filter(|_| link.skips == 0 && !is_sum)
            .and_then(|other_side| other_side.call(call))
            .or(indirect_change);
        let cost = call.cost.map(|cost| {
            let samples = if link.is_estimate { Some(0.0) } else { selection.samples_behind(cost) };
            self.figure(cost, samples) + &self.change(change)
        });
        let calls = call.count.map(|calls| counted(calls as f64, "call"));
        let mut label = Vec::from_iter(cost.into_iter().chain(calls).reduce(|a, b| a + " · " + &b));
        let mut explanation = if link.skips > 0 {
            label.push(format!("via {} hidden", count(link.skips as f64)));
            self.indirect_call(link)
        } else if is_sum {
            let [caller, callee] =
                [call.caller, call.callee].map(|id| self.name(id, SENTENCE_NAME));
            let cost = call.cost.map(|cost| format!(" They cost {}.", self.spelt(cost)));
            format!("All the calls from {caller} to {callee}.{}", cost.unwrap_or_default())
        } else {
            plain(&explain::call(selection, call.caller, call.callee, call.cost, call.count)).into()
        };
        if let Some((other_side, change)) = self.other_side.zip(change) {
            explanation = explanation + " " + &other_side.comparison.explain("That", change);
        }
        Edge {
            from: node(choice, call.caller),
            to: node(choice, call.callee),
            label,
            explanation,
            // Without a cost it stays thin: a width would claim one.
            weight: if call.cost.is_some() { fraction(link.weight, heaviest) } else { 0.02 },
            colour: change.map_or(Colour::Line, edge_colour),
            hides: link.hidden.iter().map(|&id| self.key(id)).collect(),
        }
    }

    fn indirect_call(&self, Link { call, hidden, skips, is_estimate, .. }: &Link) -> String {
        let [caller, callee] = [call.caller, call.callee].map(|id| self.name(id, SENTENCE_NAME));
        let cost = call.cost.map(|cost| format!(" All such paths cost {}.", self.spelt(cost)));
        format!(
            "{caller} reaches {callee} through hidden functions. The costliest path has {}.{}{}",
            self.list(hidden, *skips),
            cost.unwrap_or_default(),
            estimate_note(*is_estimate)
        )
    }

    fn stub(&self, choice: &ShownFunctions, stub: &Stub) -> Edge {
        let (name, many) = (self.name(stub.function, SENTENCE_NAME), stub.count as f64);
        let at = node(choice, stub.function);
        let (from, to, what, verb) = match stub.side {
            Side::Callers => (None, at, counted(many, "caller"), "is called by"),
            Side::Callees => (at, None, format!("{} more", count(many)), "calls"),
        };
        let about = if stub.is_estimate || self.selection().is_estimate() { "≈" } else { "" };
        let cost =
            stub.cost.map(|cost| format!(", {about}{}", share(cost, self.selection().whole())));
        let spelt = stub.cost.map(|cost| {
            format!(" That costs {}.{}", self.spelt(cost), estimate_note(stub.is_estimate))
        });
        let (hidden, names) =
            (counted(many, "hidden function"), self.list(&stub.hidden, stub.count));
        Edge {
            from,
            to,
            label: vec![format!("+{what}{}", cost.unwrap_or_default())],
            explanation: format!("{name} {verb} {hidden}: {names}.{}", spelt.unwrap_or_default()),
            weight: 0.0,
            colour: Colour::Line,
            hides: stub.hidden.iter().map(|&id| self.key(id)).collect(),
        }
    }

    fn group(&self, cycle: &Cycle) -> Group {
        let size = cycle.members.len();
        let names = list(self.selection(), cycle.members.iter().copied(), size);
        let members = if names.chars().count() <= NODE_NAME {
            names.clone()
        } else {
            counted(size as f64, "function")
        };
        let [total, own] = [cycle.total, cycle.own]
            .map(|cost| self.figure(cost, self.selection().samples_behind(cost)));

        Group {
            heading: vec![
                "Recursive group (a cycle):".into(),
                members,
                format!("total {total} · self {own}"),
            ],
            explanation: format!(
                "Recursive group (a cycle)\n{names} call each other, directly or through others. \
                 Together they cost {}, counted once. The file cannot say how much of that each \
                 had under it, so a member's Total is a lower bound.",
                self.spelt(cycle.total)
            ),
        }
    }

    /// A cost as it stands in the picture.
    fn figure(&self, cost: f64, samples: Option<f64>) -> String {
        let selection = self.selection();
        let is_rough =
            selection.is_estimate() || samples.is_some_and(|samples| samples < explain::TOO_FEW);
        let text = match self.percent {
            true => share(cost, selection.whole()),
            false => amount(cost, selection.metric().unit),
        };
        if is_rough && cost != 0.0 { format!("≈{text}") } else { text }
    }

    /// What follows a figure in a comparison.
    fn change(&self, change: Option<Change>) -> String {
        let changed = change.filter(|change| !change.is_noise).zip(self.other_side);
        let Some((change, OtherSide { comparison, .. })) = changed else { return String::new() };
        // A change stays an amount beside a share, since the two sides have different wholes.
        format!(" ({})", change.signed(comparison.after.metric().unit))
    }

    /// A cost as it stands in a sentence.
    fn spelt(&self, cost: f64) -> String {
        let selection = self.selection();
        let (size, part) = (quantity(cost, selection.metric()), share(cost, selection.whole()));
        format!("{}: {part} of {}", plain(&size), explain::scope(selection.query()))
    }

    fn name(&self, id: FunctionId, width: usize) -> String {
        match self.call_index.rest(id) {
            Some(members) => counted(members.len() as f64, "more member"),
            None => plain(&short_name(self.selection().profile().name(id), width)).into(),
        }
    }

    fn list(&self, first: &[FunctionId], all: usize) -> String {
        list(self.selection(), first.iter().copied(), all)
    }

    fn key(&self, id: FunctionId) -> FunctionKey {
        self.selection().key(id)
    }
}

/// Writes where its function is under each name that several nodes show, or that every file has.
fn tell_namesakes_apart(nodes: &mut [Node]) {
    const FILE_BODIES: [&str; 2] = ["<top (required)>", "<module>"];
    let functions: Vec<_> =
        nodes.iter().map(|node| (node.name.clone(), node.function.clone())).collect();
    for (index, node) in nodes.iter_mut().enumerate().filter(|(_, node)| node.hides.is_empty()) {
        let others = || {
            functions
                .iter()
                .enumerate()
                .filter(|(at, (name, _))| *at != index && *name == node.name)
                .map(|(_, (_, key))| key)
        };
        if others().next().is_none() && !FILE_BODIES.contains(&&*node.name) {
            continue;
        }
        let own = &node.function;
        let tells =
            |parts: &usize| others().all(|other| origin(other, *parts) != origin(own, *parts));
        let label = match (1..=4).find(tells) {
            Some(parts) => origin(own, parts),
            None if others().all(|other| other.library != own.library) => {
                own.library.clone().unwrap_or_default()
            }
            // Overloads and instances of one template.
            None => short_name(&own.name, 2 * SENTENCE_NAME).into(),
        };
        if !label.is_empty() {
            node.figures.insert(0, plain(&label).into());
        }
    }
}

/// The last `parts` of a function's path and its line, or else its library.
fn origin(FunctionKey { library, file, line, .. }: &FunctionKey, parts: usize) -> String {
    let Some(path) = file else { return library.clone().unwrap_or_default() };
    let start = path.rmatch_indices('/').nth(parts - 1).map_or(0, |(slash, _)| slash + 1);
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    format!("{}{line}", short_name(&path[start..], SENTENCE_NAME))
}

/// The first few of `all` functions, by name.
fn list(selection: &Selection, first: impl Iterator<Item = FunctionId>, all: usize) -> String {
    let name = |id| plain(&short_name(selection.profile().name(id), NODE_NAME)).into_owned();
    let names: Vec<_> = first.take(4).map(name).collect();
    match all - names.len() {
        0 => names.join(", "),
        more => format!("{} and {} more", names.join(", "), count(more as f64)),
    }
}

fn estimate_note(is_estimate: bool) -> String {
    if is_estimate { format!(" {}", explain::ESTIMATE) } else { String::new() }
}

fn comparison_note(other_side: &OtherSide) -> String {
    let (drawn, other) = if other_side.flipped { ("Before", "After") } else { ("After", "Before") };
    let headline = other_side.comparison.headline();
    let mut note = format!("{headline}. Figures are {drawn}'s, with the change in brackets.");
    let mut absent = other_side.absent();
    heaviest_first(&mut absent);
    if !absent.is_empty() {
        let names = list(other_side.other, absent.iter().map(|&(id, _)| id), absent.len());
        note += &format!(" Only in {other}: {names}.");
    }
    note
}

fn node(choice: &ShownFunctions, id: FunctionId) -> Option<usize> {
    choice.node_of[id].map(|node| node as usize)
}
