//! What a profile would tell its reader, and a copy of it that tells less.

mod contents;
mod copy;
mod credentials;
mod excerpt;
mod folders;
mod mask;
mod meta;
mod names;
mod source_code;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeSet;

pub use crate::model::Part;
use crate::model::{Profile, ThreadId, Wait};
use crate::pairing::Side;
use crate::query::{CodeGroup, FunctionKey, Query, SpanFilter, SpanPick, Transform};
use crate::select::{Selection, idle_threads};
pub use contents::{Contents, Holding, contents, contents_of_export};
pub use credentials::{mask_command, mask_label, mask_span_name, mask_unmistakable};
pub use folders::{title_without_folders, without_folders};
pub use mask::{has_credentials, has_masked_names, mask_credentials, mask_title};
use names::Names;
pub use source_code::{has_source_ending, is_source_code};

#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ShareError {
    #[error("nothing is selected, so there is nothing to send: widen the selection")]
    Empty,
    #[error(
        "this file records calls, not stacks, so only threads can be cut from it: leave out the \
         other filters, or upload all of it and the link will open on the selection"
    )]
    NeedsStacks,
}

/// A profile to send, and the query that shows in it what the sender saw.
pub struct Shared {
    pub profile: Profile,
    pub query: Query,
}

/// Copies the profile without `omitted`, without what was withheld from it before, and with its
/// credentials masked. Only what the copy refers to is carried over, so nothing lingers in its
/// tables. `keys` are rewritten to name the same functions in the copy.
pub fn without(
    selection: &Selection,
    omitted: &[Part],
    keys: &mut [FunctionKey],
) -> Result<Shared, ShareError> {
    let mut names = Names::default();
    let profile = copy_without(selection, omitted, &mut names, keys)?;
    keys.iter_mut().for_each(|key| names.key(key));
    let mut query = query_in_copy(selection, omitted, &mut names);
    keep_same_threads(&mut query, &[(selection, &profile)]);
    Ok(Shared { profile, query })
}

/// [`without`] for the two sides of a comparison: Before's copy, and After's with the query. What
/// is paired gets the same name in both, so that the reader pairs the same things.
pub fn without_in_both(
    before: &Selection,
    after: &Selection,
    omitted: &[Part],
    keys: &mut [FunctionKey],
) -> Result<(Profile, Shared), ShareError> {
    // The link names things on both sides, so it may tell no more than either.
    let omitted = &all_omitted(before, &all_omitted(after, omitted));
    let mut names = Names::default();
    let profile = copy_without(after, omitted, &mut names, keys)?;
    if let Some(pairing) = after.pairing() {
        let (old, new) = (before.profile(), after.profile());
        for (was, is) in pairing.files.pairs() {
            names.name_alike(old.file_path(was), new.file_path(is));
        }
        for (was, is) in pairing.libraries.pairs() {
            names.name_alike(old.library_path(was), new.library_path(is));
        }
    }
    let baseline = copy_without(before, omitted, &mut names, keys)?;
    keys.iter_mut().for_each(|key| names.key(key));
    let mut query = query_in_copy(after, omitted, &mut names);
    keep_same_threads(&mut query, &[(after, &profile), (before, &baseline)]);
    Ok((baseline, Shared { profile, query }))
}

fn all_omitted(selection: &Selection, omitted: &[Part]) -> Vec<Part> {
    omitted.iter().chain(&selection.profile().meta.withheld).copied().collect()
}

/// Whether only the selection is copied.
fn is_part(selection: &Selection, omitted: &[Part]) -> bool {
    omitted.contains(&Part::Unselected) && is_narrowed(selection.query())
}

fn copy_without(
    selection: &Selection,
    omitted: &[Part],
    names: &mut Names,
    keys: &[FunctionKey],
) -> Result<Profile, ShareError> {
    let (omitted, is_part) = (&all_omitted(selection, omitted), is_part(selection, omitted));
    if is_part && selection.is_estimate() {
        return Err(ShareError::NeedsStacks);
    } else if is_part && selection.total() == 0.0 {
        return Err(ShareError::Empty);
    }
    names.leave_out(omitted, selection.profile());
    let mut named = keys.to_vec();
    if is_part {
        // The copy has no other requests of this name, and must not pass these off as all of them.
        match &selection.query().spans {
            Some(SpanFilter { name, pick: SpanPick::Slow }) => names.mark_span(name, "slow"),
            Some(SpanFilter { name, pick: SpanPick::Typical }) => names.mark_span(name, "typical"),
            _ => {}
        }
    } else {
        collect_keys(&selection.query().transforms, &mut named);
    }
    keep_waits_apart(selection, &named, names);
    let mut profile = copy::copy(selection, omitted, names, is_part);
    names.learn_waits(selection.profile());
    if omitted.contains(&Part::UnsampledSource) {
        excerpt::keep_sampled_functions(&mut profile);
    }
    Ok(profile)
}

fn query_in_copy(selection: &Selection, omitted: &[Part], names: &mut Names) -> Query {
    let mut query = selection.query().clone();
    if is_part(selection, omitted) {
        // The range and the spans stay, so that a link opens on them.
        if let Some(SpanFilter { pick, .. }) = &mut query.spans {
            *pick = if matches!(pick, SpanPick::Number(_)) {
                SpanPick::Number(1)
            } else {
                SpanPick::All
            };
        }
        query = Query { threads: vec![], hide_idle_threads: false, transforms: vec![], ..query };
    }
    query.threads.iter_mut().for_each(|thread| *thread = names.thread(thread));
    if let Some(spans) = &mut query.spans {
        spans.name = names.span(&spans.name);
    }
    rename(&mut query.transforms, names, &all_omitted(selection, omitted));
    query
}

/// Keeps the waits that `keys` name from becoming one with others when their targets are left out.
fn keep_waits_apart(selection: &Selection, keys: &[FunctionKey], names: &mut Names) {
    let profile = selection.profile();
    for key in keys {
        let wait = selection.find(key).and_then(|function| profile.wait(function));
        if let Some(target) = wait.and_then(|wait| wait.target.as_ref()) {
            names.keep_apart(&target.name, key);
        }
    }
    // Where the named wait has no target, it is the others of its call that need one.
    for Wait { call, target, .. } in profile.waits.values() {
        let bare = Wait::new(call, None).to_string();
        if let Some((target, key)) = target.as_ref().zip(keys.iter().find(|key| key.name == bare)) {
            names.keep_apart(&target.name, key);
        }
    }
}

/// Idle threads are told by what they wait for. Where a copy no longer shows that, the query names
/// the threads that the sender saw.
fn keep_same_threads(query: &mut Query, sides: &[(&Selection, &Profile)]) {
    let tids = |profile: &Profile, is_kept: &dyn Fn(ThreadId) -> bool| -> BTreeSet<u32> {
        profile.threads.ids().filter(|&id| is_kept(id)).map(|id| profile.threads[id].tid).collect()
    };
    let awake = |profile: &Profile| {
        let idle = idle_threads(profile);
        tids(profile, &|id| !idle[id])
    };
    let hides_idle = query.hide_idle_threads && query.threads.is_empty() && query.spans.is_none();
    if hides_idle && sides.iter().any(|(sent, copy)| awake(sent.profile()) != awake(copy)) {
        let (after, _) = sides[0];
        let mut kept = tids(after.profile(), &|id| after.keeps_thread(id));
        // A thread that has a partner in After is picked with that partner.
        if let (Some((before, _)), Some(pairing)) = (sides.get(1), after.pairing()) {
            let is_alone = |id| pairing.threads.partner(Side::Before, id).is_none();
            kept.extend(tids(before.profile(), &|id| before.keeps_thread(id) && is_alone(id)));
        }
        query.threads = kept.iter().map(u32::to_string).collect();
        query.hide_idle_threads = false;
    }
}

/// Adds the functions that transforms name.
fn collect_keys(transforms: &[Transform], keys: &mut Vec<FunctionKey>) {
    for transform in transforms {
        match transform {
            Transform::Focus(key)
            | Transform::Hide(key)
            | Transform::Collapse(key)
            | Transform::Exclude(key) => keys.push(key.clone()),
            Transform::FocusPath(path) => keys.extend_from_slice(path),
            Transform::FocusChosenPath(path) => {
                keys.extend_from_slice(&path.functions);
                collect_keys(path.under.as_deref().unwrap_or_default(), keys);
            }
            _ => {}
        }
    }
}

/// Whether [`Part::Unselected`] would leave anything out.
pub fn is_narrowed(query: &Query) -> bool {
    *query != Query { metric: query.metric.clone(), ..Query::default() }
}

/// Makes transforms name the same code in the copy.
fn rename(transforms: &mut [Transform], names: &Names, omitted: &[Part]) {
    for transform in transforms {
        match transform {
            Transform::Focus(key)
            | Transform::Hide(key)
            | Transform::Collapse(key)
            | Transform::Exclude(key) => names.key(key),
            Transform::FocusPath(path) => path.iter_mut().for_each(|key| names.key(key)),
            Transform::FocusChosenPath(path) => {
                path.functions.iter_mut().for_each(|key| names.key(key));
                rename(path.under.as_deref_mut().unwrap_or_default(), names, omitted);
            }
            Transform::OnGroup(_, CodeGroup::File(path)) => names.copied_path(path),
            // The copy's paths are made to follow this rule.
            Transform::MyCode(rule) if omitted.contains(&Part::Paths) => *rule = <_>::default(),
            Transform::MyCode(_)
            | Transform::OnGroup(..)
            | Transform::HideLibrary(_)
            | Transform::CollapseLibrary(_)
            | Transform::CollapseRecursion => {}
        }
    }
}
