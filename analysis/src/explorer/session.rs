//! The open profile, its selection under the latest query, and what views derived from that.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::flame::{Flame, FlameKind};
use super::functions::{FunctionTable, TableLayout};
use super::highlighting::{Highlighting, Selected};
use super::selections::{ComparedSelections, DisplayOptions};
use super::table_page::TablePage;
use crate::model::Profile;
use crate::pairing::{Pairing, Side};
use crate::query::{Query, Transform};
use crate::select::Selection;

pub struct Session {
    profile: Arc<Profile>,
    pairing: Option<Arc<Pairing>>,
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

    /// The side that a view of one profile shows: Before if `flipped` in a comparison.
    pub fn side(&self, flipped: bool) -> Rc<Selection> {
        self.baseline().filter(|_| flipped).unwrap_or_else(|| self.selection())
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

    /// Both sides under the query, lined up.
    pub fn selections(
        &mut self,
        display: DisplayOptions,
    ) -> Result<Rc<ComparedSelections>, String> {
        let selections = self.cached(display, |session| {
            ComparedSelections::new(session.selection(), session.baseline(), display)
                .map(Rc::new)
                .map_err(|error| format!("These cannot be compared as they are: {error}."))
        });
        (*selections).clone()
    }

    pub fn flame(
        &mut self,
        highlighting: &Highlighting,
        shape: FlameKind,
    ) -> Result<Rc<RefCell<Flame>>, String> {
        let Highlighting { display, flipped, .. } = *highlighting;
        let selections = self.selections(display)?;
        let key = (display, flipped, shape.clone());
        let make = |_: &mut Self| RefCell::new(Flame::new(selections, shape.clone(), flipped));
        // Callers and callees are on show together, so each needs its own type of key.
        Ok(match shape {
            FlameKind::Callers(_) => self.cached([key], make),
            _ => self.cached(key, make),
        })
    }

    pub fn function_table(
        &mut self,
        display: DisplayOptions,
        layout: TableLayout,
    ) -> Result<Rc<FunctionTable>, String> {
        let selections = self.selections(display)?;
        Ok(self.cached((display, layout), |_| FunctionTable::new(selections, layout)))
    }

    /// Some rows of the table of functions.
    pub fn function_page(
        &mut self,
        highlighting: &Highlighting,
        layout: TableLayout,
        rows: Range<usize>,
    ) -> Result<TablePage, String> {
        let selections = self.selections(highlighting.display)?;
        let table = self.function_table(highlighting.display, layout)?;
        Ok(highlighting.emphasised(self, &selections, |emphasis| table.page(rows, emphasis)))
    }

    pub fn new(profile: Profile, baseline: Option<Profile>) -> Self {
        let profile = Arc::new(profile);
        Self {
            pairing: baseline.map(|baseline| Pairing::new(baseline.into(), profile.clone())),
            profile,
            selections: None,
            query: Query::default(),
            derived: BTreeMap::new(),
        }
    }

    /// After, in a comparison.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn pairing(&self) -> Option<&Pairing> {
        self.pairing.as_deref()
    }

    /// The transform that keeps only the call path of what is selected in the tree of `shape`.
    pub fn path_focus(
        &mut self,
        highlighting: &Highlighting,
        shape: FlameKind,
        Selected { function, path, .. }: &Selected,
    ) -> Result<Option<Transform>, String> {
        // A file of calls has no paths. It can only estimate a focus on the function.
        if self.selection().tree_is_estimate() {
            return Ok(Some(Transform::Focus(function.clone())));
        }
        // The selection may have been made in a view that is not inverted.
        for (shape, path) in [(shape.clone(), *path), (FlameKind::Plain, *path), (shape, None)] {
            if let Some(focus) =
                self.flame(highlighting, shape)?.borrow_mut().path_focus(function, path)
            {
                return Ok(Some(focus));
            }
        }
        Ok(None)
    }

    /// Makes `query` the one that questions are answered under.
    pub fn apply(&mut self, query: &Query) -> Result<(), String> {
        if self.selections.is_some() && self.query == *query {
            return Ok(());
        }
        self.derived.clear();
        let metric = query.metric.clone().or_else(|| self.pairing()?.fallback_metric());
        let complete = Query { metric, ..query.clone() };
        let select = |side, old: Option<&Rc<Selection>>| match (old, &self.pairing) {
            (Some(old), _) => old.requery(&complete).map(Rc::new),
            (None, Some(pairing)) => pairing.select(side, &complete).map(Rc::new),
            (None, None) => Selection::new(self.profile.clone(), &complete).map(Rc::new),
        };
        let old = self.selections.as_ref();
        let after =
            select(Side::After, old.map(|old| &old.0)).map_err(|error| error.to_string())?;
        let before = self
            .pairing
            .is_some()
            .then(|| select(Side::Before, old.and_then(|old| old.1.as_ref())));
        let before = before.transpose().map_err(|error| format!("In Before: {error}"))?;
        self.selections = Some((after, before));
        self.query = query.clone();
        Ok(())
    }
}
