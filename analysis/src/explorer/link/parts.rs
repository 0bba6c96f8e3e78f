//! What each view keeps in a link, as JSON in the field `_NAME`. **Frozen**: released links have
//! these names of fields and variants. Add to them, and rename none.

use serde::{Deserialize, Serialize};

use crate::explorer::functions::{RowOrder, TableLayout};
use crate::explorer::requests::RequestOrder;
use crate::explorer::selections::Paint;
use crate::explorer::source::Position;
use crate::view::io::IoGrouping;
use crate::view::table::Grouping;

/// A [`Colouring`].
pub const COLOURING: &str = "colour";
/// A [`TableState`].
pub const TABLE: &str = "table";
/// A [`SourceState`].
pub const SOURCE: &str = "source";
/// An [`IoState`].
pub const IO: &str = "io";
/// A [`RequestsState`].
pub const REQUESTS: &str = "requests";
/// A [`graph::Options`](crate::graph::Options).
pub const GRAPH: &str = "graph";
/// Which part of the graph is on screen.
pub const GRAPH_CAMERA: &str = "graph-shot";
/// An [`OpenBranches`](crate::explorer::tree::OpenBranches).
pub const TREE: &str = "tree";
/// Whether the flame graph and the tree are inverted.
pub const INVERTED: &str = "inverted";
/// Whether the flame graph shows its startup frames.
pub const UNFOLDED: &str = "unfolded";
/// The labels of the timeline's lanes that the user has opened or closed.
pub const LANES: &str = "lanes";
/// Each is a [`Zoom`].
pub const ZOOMS: [&str; 3] = [FLAME_ZOOM, INVERTED_ZOOM, TIMELINE_ZOOM];
pub const FLAME_ZOOM: &str = "flame-zoom";
pub const INVERTED_ZOOM: &str = "inverted-zoom";
pub const TIMELINE_ZOOM: &str = "timeline-zoom";
/// The kind of each filter, in the order in which they were added.
pub const ADDED: &str = "added";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Colouring {
    pub by_library: bool,
    pub picked: Option<Paint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zoom {
    pub from: f64,
    pub to: f64,
    pub scroll: f64,
    /// The start of the name that was selected. With another, the chart goes to that instead.
    pub with: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableState {
    pub grouping: Grouping,
    pub order: TableOrder,
    pub reversed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum TableOrder {
    #[default]
    Usual,
    Name,
    Own,
    Total,
    Calls,
    OwnBefore,
    OwnAfter,
    OwnChange,
    TotalChange,
    /// The first release counted the columns.
    Column(usize),
}

impl TableOrder {
    /// The table's columns of figures, from the left.
    pub fn columns(is_comparing: bool) -> &'static [Self] {
        match is_comparing {
            true => &[Self::OwnBefore, Self::OwnAfter, Self::OwnChange, Self::TotalChange],
            false => &[Self::Own, Self::Total, Self::Calls],
        }
    }
}

impl TableState {
    pub fn layout(self, is_comparing: bool) -> TableLayout {
        let order = match self.order {
            TableOrder::Name => RowOrder::Name,
            TableOrder::Column(column) => RowOrder::Column(column),
            order => {
                let column = TableOrder::columns(is_comparing).iter().position(|&it| it == order);
                column.map_or(RowOrder::Usual, RowOrder::Column)
            }
        };
        TableLayout { grouping: self.grouping, order, reversed: self.reversed }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceState {
    pub assembly: bool,
    pub whole_file: bool,
    /// The other metrics to show, once the user has chosen.
    pub columns: Option<Vec<String>>,
    pub within: Within,
}

/// What holds only while one function is listed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Within {
    pub function: String,
    pub line: Option<Position>,
    /// The label of an instruction.
    pub address: Option<String>,
    pub unfolded: Vec<(String, u32, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IoState {
    pub by: IoGrouping,
    /// The name of the group whose calls are listed.
    pub open: Option<String>,
    pub slowest_first: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestsState {
    /// Whose single requests are listed.
    pub name: Option<String>,
    pub order: RequestOrder,
    pub reversed: bool,
    /// The queries of the whole profile are listed, and not those of these requests.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_queries: bool,
    /// The first release showed the requests in a dialog, over another view.
    #[serde(skip_serializing)]
    pub open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum FilterKind {
    Threads,
    IdleThreads,
    Spans,
    Range,
    Transform,
}
