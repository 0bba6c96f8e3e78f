//! Places variables on a line, exactly: the least total stretch that keeps every minimum gap.
//!
//! Both ranking and horizontal placement are this problem (Gansner, Koutsofios, North and Vo, "A
//! Technique for Drawing Directed Graphs"). Its dual is a minimum-cost circulation, in which a gap
//! is an arc without a limit and a pull is an arc limited to its weight. The network simplex method
//! solves that, and the potentials of its final spanning tree are the positions.

const UNLIMITED: i64 = 1 << 40;

pub(super) struct Problem {
    variables: usize,
    arcs: Vec<Arc>,
}

struct Arc {
    from: usize,
    to: usize,
    cost: i64,
    limit: i64,
    flow: i64,
}

impl Arc {
    /// How much more can flow out of `end` through this arc.
    fn room_from(&self, end: usize) -> i64 {
        if end == self.from { self.limit - self.flow } else { self.flow }
    }

    fn send_from(&mut self, end: usize, amount: i64) {
        self.flow += if end == self.from { amount } else { -amount };
    }
}

impl Problem {
    pub fn new(variables: usize) -> Self {
        // An arc from each variable to one more, the origin, keeps positions at 0 or above. These
        // arcs are the first spanning tree.
        let to_origin = |from| Arc { from, to: variables, cost: 0, limit: UNLIMITED, flow: 0 };
        Self { variables, arcs: (0..variables).map(to_origin).collect() }
    }

    /// Keeps `later` at least `gap` past `earlier`. The gaps must not form a cycle.
    pub fn separate(&mut self, earlier: usize, later: usize, gap: i64) {
        self.arcs.push(Arc { from: later, to: earlier, cost: -gap, limit: UNLIMITED, flow: 0 });
    }

    /// Charges `weight` for each unit by which `later` is more than `slack` past `earlier`.
    pub fn pull(&mut self, earlier: usize, later: usize, slack: i64, weight: i64) {
        self.arcs.push(Arc { from: earlier, to: later, cost: slack, limit: weight, flow: 0 });
    }

    pub fn solve(mut self) -> Vec<i64> {
        let mut tree = Tree::star(self.variables);
        let mut next = 0;
        while let Some(entering) = self.worst_arc(&tree, &mut next) {
            self.pivot(&mut tree, entering);
        }
        tree.position.truncate(self.variables);
        tree.position
    }

    /// The arc that most wants its flow changed, in the first block from `next` that has one.
    fn worst_arc(&self, tree: &Tree, next: &mut usize) -> Option<usize> {
        let block = self.arcs.len().isqrt().max(8);
        let (mut worst, mut most) = (None, 0);
        let mut left_in_block = block;
        for index in (*next..self.arcs.len()).chain(0..*next) {
            let arc = &self.arcs[index];
            let slack = tree.slack(arc);
            let can_change = if slack < 0 { arc.flow < arc.limit } else { arc.flow > 0 };
            if can_change && slack.abs() > most {
                (worst, most) = (Some(index), slack.abs());
            }
            left_in_block -= 1;
            if left_in_block == 0 {
                if worst.is_some() {
                    *next = index;
                    break;
                }
                left_in_block = block;
            }
        }
        worst
    }

    /// Sends all it can round the cycle that `entering` closes, and swaps it for a full arc.
    fn pivot(&mut self, tree: &mut Tree, entering: usize) {
        let arc = &self.arcs[entering];
        let slack = tree.slack(arc);
        let (source, sink) = if slack < 0 { (arc.from, arc.to) } else { (arc.to, arc.from) };
        let apex = tree.common_ancestor(source, sink);

        // Of equally full arcs the last one from the apex leaves, which rules out endless pivoting.
        let mut amount = arc.room_from(source);
        let mut leaving = None;
        for child in tree.climb(source, apex) {
            let room = self.arcs[tree.arc[child]].room_from(tree.parent[child]);
            if room < amount {
                (amount, leaving) = (room, Some((child, source, sink)));
            }
        }
        for child in tree.climb(sink, apex) {
            let room = self.arcs[tree.arc[child]].room_from(child);
            if room <= amount {
                (amount, leaving) = (room, Some((child, sink, source)));
            }
        }

        if amount > 0 {
            self.arcs[entering].send_from(source, amount);
            for child in tree.climb(source, apex) {
                self.arcs[tree.arc[child]].send_from(tree.parent[child], amount);
            }
            for child in tree.climb(sink, apex) {
                self.arcs[tree.arc[child]].send_from(child, amount);
            }
        }
        if let Some((cut, inside, outside)) = leaving {
            tree.rehang(cut, inside, outside, entering);
            tree.shift(inside, if inside == self.arcs[entering].to { slack } else { -slack });
        }
    }
}

/// A spanning tree of arcs without slack, rooted at the origin.
struct Tree {
    parent: Vec<usize>,
    /// The arc between a variable and its parent.
    arc: Vec<usize>,
    children: Vec<Vec<usize>>,
    depth: Vec<u32>,
    position: Vec<i64>,
    pending: Vec<usize>,
}

impl Tree {
    fn star(origin: usize) -> Self {
        let mut children = vec![Vec::new(); origin];
        children.push((0..origin).collect());
        Self {
            parent: vec![origin; origin + 1],
            arc: (0..=origin).collect(),
            children,
            depth: (0..=origin).map(|variable| u32::from(variable != origin)).collect(),
            position: vec![0; origin + 1],
            pending: Vec::new(),
        }
    }

    #[inline]
    fn slack(&self, arc: &Arc) -> i64 {
        arc.cost + self.position[arc.from] - self.position[arc.to]
    }

    fn common_ancestor(&self, mut one: usize, mut other: usize) -> usize {
        while one != other {
            if self.depth[one] > self.depth[other] {
                one = self.parent[one];
            } else {
                other = self.parent[other];
            }
        }
        one
    }

    /// `start` and its ancestors below `apex`.
    fn climb(&self, start: usize, apex: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(start), |&child| Some(self.parent[child]))
            .take_while(move |&child| child != apex)
    }

    /// Takes the subtree of `cut` off its parent and hangs it, by `inside`, from `outside`.
    fn rehang(&mut self, cut: usize, inside: usize, outside: usize, entering: usize) {
        let (mut child, mut parent, mut arc) = (inside, outside, entering);
        loop {
            let former = std::mem::replace(&mut self.parent[child], parent);
            arc = std::mem::replace(&mut self.arc[child], arc);
            let siblings = &mut self.children[former];
            if let Some(place) = siblings.iter().rposition(|&sibling| sibling == child) {
                siblings.swap_remove(place);
            }
            self.children[parent].push(child);
            if child == cut {
                return;
            }
            (child, parent) = (former, child);
        }
    }

    /// Moves the subtree of `top`, and renews its depths.
    fn shift(&mut self, top: usize, distance: i64) {
        self.pending.push(top);
        while let Some(variable) = self.pending.pop() {
            self.position[variable] += distance;
            self.depth[variable] = self.depth[self.parent[variable]] + 1;
            for &child in &self.children[variable] {
                self.pending.push(child);
            }
        }
    }
}
