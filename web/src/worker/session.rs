//! The open profile, its selection under the latest query, and what views derived from that.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use stackglass_analysis::model::Profile;
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;

pub struct Session {
    profile: Arc<Profile>,
    baseline: Option<Arc<Profile>>,
    /// Of the profile and of the baseline. Present whenever a question is being answered.
    selections: Option<(Rc<Selection>, Option<Rc<Selection>>)>,
    query: Query,
    derived: BTreeMap<TypeId, Box<dyn Any>>,
}

impl Session {
    /// The profile (After, in a comparison) under the page's query.
    pub fn selection(&self) -> Rc<Selection> {
        self.selections.as_ref().expect("a query has been applied").0.clone()
    }

    /// Before, in a comparison, under the same query.
    pub fn baseline(&self) -> Option<Rc<Selection>> {
        self.selections.as_ref()?.1.clone()
    }

    /// The latest `T`, made again only when `key` or the query has changed.
    pub fn cached<K, T>(&mut self, key: K, make: impl FnOnce(&mut Self) -> T) -> Rc<T>
    where
        K: PartialEq + 'static,
        T: 'static,
    {
        let slot = TypeId::of::<(K, T)>();
        let kept = self.derived.remove(&slot).and_then(|kept| kept.downcast::<(K, Rc<T>)>().ok());
        let value = match kept.filter(|kept| kept.0 == key) {
            Some(kept) => kept.1,
            None => Rc::new(make(self)),
        };
        self.derived.insert(slot, Box::new((key, value.clone())));
        value
    }

    /// Changes the profile, in place unless the caller still holds a selection. The page then
    /// calls [`profile_edited`](crate::app::profile_edited).
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut Profile) -> R) -> Result<R, String> {
        self.derived.clear();
        self.selections = None;
        let result = change(Arc::make_mut(&mut self.profile));
        self.apply(&self.query.clone())?;
        Ok(result)
    }

    pub(super) fn new(profile: Profile, baseline: Option<Profile>) -> Self {
        Self {
            profile: Arc::new(profile),
            baseline: baseline.map(Arc::new),
            selections: None,
            query: Query::default(),
            derived: BTreeMap::new(),
        }
    }

    pub(super) fn apply(&mut self, query: &Query) -> Result<(), String> {
        if self.selections.is_some() && self.query == *query {
            return Ok(());
        }
        self.derived.clear();
        let select = |profile: &Arc<Profile>, old: Option<&Rc<Selection>>| match old {
            Some(old) => old.requery(query).map(Rc::new),
            None => Selection::new(profile.clone(), query).map(Rc::new),
        };
        let old = self.selections.as_ref();
        let after = select(&self.profile, old.map(|old| &old.0)).map_err(|e| e.to_string())?;
        let before = self.baseline.as_ref().map(|b| select(b, old.and_then(|old| old.1.as_ref())));
        let before = before.transpose().map_err(|error| format!("In Before: {error}"))?;
        self.selections = Some((after, before));
        self.query = query.clone();
        Ok(())
    }
}
