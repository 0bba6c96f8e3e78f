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

pub use crate::model::Part;
use crate::model::Profile;
use crate::query::{FunctionKey, Query, SpanPick, Transform};
use crate::select::Selection;
pub use contents::{Contents, Holding, contents, contents_of_export};
pub use credentials::{mask_command, mask_span_name, mask_unmistakable};
pub use folders::{title_without_folders, without_folders};
pub use mask::{has_credentials, has_masked_names, mask_credentials, mask_title};
pub use source_code::is_source_code;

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
    let withheld = selection.profile().meta.withheld.iter();
    let omitted = &Vec::from_iter(omitted.iter().chain(withheld).copied())[..];
    let mut query = selection.query().clone();
    let cuts = omitted.contains(&Part::Unselected) && is_narrowed(&query);
    if cuts {
        if selection.is_estimate() {
            return Err(ShareError::NeedsStacks);
        } else if selection.total() == 0.0 {
            return Err(ShareError::Empty);
        }
        // The range and the spans stay, so that a link opens on them.
        query.spans.iter_mut().for_each(|spans| spans.pick = SpanPick::All);
        query = Query { threads: vec![], hide_idle_threads: false, transforms: vec![], ..query };
    }
    let (mut profile, mut names) = copy::copy(selection, omitted, cuts);
    query.threads.iter_mut().for_each(|thread| *thread = names.thread(thread));
    if let Some(spans) = &mut query.spans {
        spans.name = names.span(&spans.name);
    }
    for transform in &mut query.transforms {
        match transform {
            Transform::Focus(key)
            | Transform::Hide(key)
            | Transform::Collapse(key)
            | Transform::Exclude(key) => names.key(selection.profile(), key),
            Transform::FocusPath(path) => {
                path.iter_mut().for_each(|key| names.key(selection.profile(), key))
            }
            // The copy's paths are made to follow this rule.
            Transform::MyCode(rule) if omitted.contains(&Part::Paths) => *rule = <_>::default(),
            _ => {}
        }
    }
    keys.iter_mut().for_each(|key| names.key(selection.profile(), key));
    if omitted.contains(&Part::UnsampledSource) {
        excerpt::keep_sampled_functions(&mut profile);
    }
    Ok(Shared { profile, query })
}

/// Whether [`Part::Unselected`] would leave anything out.
pub fn is_narrowed(query: &Query) -> bool {
    *query != Query { metric: query.metric.clone(), ..Query::default() }
}
