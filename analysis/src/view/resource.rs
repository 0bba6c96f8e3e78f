//! What a stretch of time went to: the processor, a database, the network, a disk, a lock, GC.

use serde::{Deserialize, Serialize};

use crate::model::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Resource {
    Cpu,
    Database,
    Network,
    Disk,
    Lock,
    Gc,
    /// Sleeps, pipes, children, and the turns of other requests.
    Other,
    /// Ready to run, and waiting for a core.
    Runnable,
}

impl Resource {
    pub const ALL: [Self; 8] = [
        Self::Cpu,
        Self::Database,
        Self::Network,
        Self::Disk,
        Self::Lock,
        Self::Gc,
        Self::Other,
        Self::Runnable,
    ];

    pub fn label(self) -> &'static str {
        ["CPU", "Database", "Network", "Disk", "Lock", "GC", "Other waiting", "Waiting for a core"]
            [self as usize]
    }
}

pub struct Database {
    pub name: &'static str,
    ports: &'static [u16],
    /// Parts of the paths of its Unix sockets.
    sockets: &'static [&'static str],
    /// How its client libraries' file names start.
    libraries: &'static [&'static str],
    /// How its clients' function names start.
    functions: &'static [&'static str],
    /// Its server's sockets have the same addresses, and there the wait is for a client.
    servers: &'static [&'static str],
}

const NONE: Database =
    Database { name: "", ports: &[], sockets: &[], libraries: &[], functions: &[], servers: &[] };
const DATABASES: &[Database] = &[
    Database {
        name: "PostgreSQL",
        ports: &[5432, 6432],
        sockets: &["/.s.PGSQL."],
        libraries: &["libpq.", "libpq-", "pg_ext.", "_psycopg"],
        functions: &["PG::", "pqxx::", "postgres::", "tokio_postgres::", "org.postgresql."],
        servers: &["postgres", "postmaster", "pgbouncer"],
    },
    Database {
        name: "MySQL",
        ports: &[3306],
        sockets: &["/mysql.sock", "/mysqld.sock"],
        libraries: &["libmysqlclient", "libmariadb", "mysql2."],
        functions: &["Mysql2::", "Trilogy#", "com.mysql."],
        servers: &["mysqld", "mariadbd"],
    },
    Database {
        name: "Redis",
        ports: &[6379],
        sockets: &["/redis.sock", "/redis-server.sock", "/valkey.sock"],
        libraries: &["libhiredis", "hiredis"],
        functions: &["Redis#", "Redis::", "RedisClient", "redis::"],
        servers: &["redis-server", "valkey-server"],
    },
    Database {
        name: "SQLite",
        libraries: &["libsqlite3", "sqlite3_native."],
        functions: &["sqlite3_", "SQLite3::"],
        ..NONE
    },
    Database {
        name: "MongoDB",
        ports: &[27017],
        sockets: &["/mongodb-"],
        libraries: &["libmongoc"],
        functions: &["Mongo::"],
        servers: &["mongod", "mongos"],
    },
    Database {
        name: "Memcached",
        ports: &[11211],
        sockets: &["/memcached.sock"],
        libraries: &["libmemcached"],
        functions: &["Dalli::"],
        servers: &["memcached"],
    },
    Database {
        name: "SQL Server",
        ports: &[1433],
        libraries: &["libsybdb", "libmsodbcsql"],
        servers: &["sqlservr"],
        ..NONE
    },
    Database {
        name: "Oracle",
        ports: &[1521],
        libraries: &["libclntsh"],
        servers: &["tnslsnr"],
        ..NONE
    },
    Database { name: "Cassandra", ports: &[9042], libraries: &["libcassandra"], ..NONE },
];

impl Database {
    /// The database at a target of `thread`'s, and how that is known: `port 5432`.
    pub fn at(
        profile: &Profile,
        thread: ThreadId,
        target: Target<&str>,
    ) -> Option<(&'static Self, String)> {
        let process = &profile.strings[profile.threads[thread].process];
        Self::by_peer(target).filter(|(database, _)| !database.servers.contains(&process))
    }

    fn by_peer(target: Target<&str>) -> Option<(&'static Self, String)> {
        let found =
            |is_it: &dyn Fn(&Self) -> bool| DATABASES.iter().find(|database| is_it(database));
        match target.kind {
            TargetKind::Tcp(Endpoint { port: Some(port), .. }) => {
                Some((found(&|database| database.ports.contains(&port))?, format!("port {port}")))
            }
            TargetKind::Unix => {
                let (_, path) = target.split();
                let database =
                    found(&|database| database.sockets.iter().any(|part| path.contains(part)))?;
                Some((database, format!("socket {}", base_name(path))))
            }
            _ => None,
        }
    }

    /// The name of the database whose usual port this is.
    pub fn on_port(port: u16) -> Option<&'static str> {
        DATABASES.iter().find(|database| database.ports.contains(&port)).map(|it| it.name)
    }

    /// The database whose client `function` is part of.
    fn by_client(profile: &Profile, function: FunctionId) -> Option<&'static Self> {
        let library = profile.functions[function].library.map_or("", |id| profile.library_name(id));
        let starts =
            |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        DATABASES.iter().find(|found| {
            awaited_peer(profile.name(function)).is_some_and(|peers| peers.starts_with(found.name))
                || starts(library, found.libraries)
                || starts(profile.name(function), found.functions)
        })
    }
}

/// Sorts recorded stacks by resource.
pub struct Resources<'p> {
    profile: &'p Profile,
    /// The database whose client is on each stack, and that client's outermost function.
    clients: Table<StackId, Option<(&'static Database, FunctionId)>>,
    /// What each function means as a leaf, and the database at its target.
    leaves: Table<FunctionId, (Resource, Option<&'static Database>)>,
    in_gc: Table<StackId, bool>,
    awaits_thread: Table<StackId, bool>,
}

impl<'p> Resources<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let is_client: Table<FunctionId, _> =
            profile.functions.ids().map(|id| Database::by_client(profile, id)).collect();
        let is_my_script = crate::select::my_scripts(profile);
        let (mut clients, mut in_gc) = (profile.stacks.with(None), profile.stacks.with(false));
        for (id, stack) in profile.stacks.entries() {
            let function = profile.leaf(id);
            let own = is_client[function].map(|database| (database, function));
            // A client calls the user's code back, as for each row of a result.
            let outer = stack.caller.and_then(|caller| clients[caller]);
            clients[id] = outer.filter(|_| !is_my_script[function]).or(own);
            in_gc[id] = stack.caller.is_some_and(|caller| in_gc[caller])
                || profile.functions[function].kind == FunctionKind::Gc;
        }
        let leaf = |(id, function): (FunctionId, &Function)| match profile.wait(id) {
            Some(wait) => {
                let peer = wait.target.as_ref().and_then(|it| Database::by_peer(it.borrowed()));
                (waited_for(wait), peer.map(|(database, _)| database))
            }
            None if function.kind == FunctionKind::Runnable => (Resource::Other, None),
            None => (Resource::Cpu, None),
        };
        let leaves = profile.functions.entries().map(leaf).collect();
        let awaits_thread = profile.stacks.ids().map(|id| awaits_thread(profile, id)).collect();
        Self { profile, clients, leaves, in_gc, awaits_thread }
    }

    pub fn of(&self, stack: StackId, thread: ThreadId) -> Resource {
        let leaf = self.profile.leaf(stack);
        match self.leaves[leaf].0 {
            _ if self.profile.functions[leaf].kind == FunctionKind::Runnable => {
                let is_held = self.profile.name(leaf) == STOPPED_BY_RECORDER;
                if is_held { Resource::Other } else { Resource::Runnable }
            }
            _ if self.in_gc[stack] => Resource::Gc,
            Resource::Lock if self.awaits_thread[stack] => Resource::Other,
            // An interpreter's lock is taken back inside the client, after the reply has come.
            Resource::Lock => Resource::Lock,
            _ if self.clients[stack].is_some() || self.peer(leaf, thread).is_some() => {
                Resource::Database
            }
            Resource::Other if self.awaits_a_peer(stack) => Resource::Network,
            resource => resource,
        }
    }

    /// For database time: the database's name, and the evidence.
    pub fn database(&self, stack: StackId, thread: ThreadId) -> Option<(&'static str, String)> {
        let (profile, leaf) = (self.profile, self.profile.leaf(stack));
        if self.of(stack, thread) != Resource::Database {
            return None;
        }
        let by_peer = self
            .peer(leaf, thread)
            .and_then(|_| Database::by_peer(profile.wait(leaf)?.target.as_ref()?.borrowed()));
        let by_client = || {
            self.clients[stack].map(|(database, function)| {
                match awaited_peer(profile.name(function)) {
                    Some(_) => (database, "it owed a reply".into()),
                    None => (database, format!("in {}", profile.name(function))),
                }
            })
        };
        by_peer.or_else(by_client).map(|(database, evidence)| (database.name, evidence))
    }

    pub(super) fn awaits_a_peer(&self, stack: StackId) -> bool {
        let caller = self.profile.stacks[stack].caller.map(|caller| self.profile.leaf(caller));
        caller.is_some_and(|caller| awaited_peer(self.profile.name(caller)).is_some())
    }

    fn peer(&self, leaf: FunctionId, thread: ThreadId) -> Option<&'static Database> {
        let process = &self.profile.strings[self.profile.threads[thread].process];
        self.leaves[leaf].1.filter(|database| !database.servers.contains(&process))
    }
}

/// Whether the stack is in a condition variable, a join or a queue, and so waits for no lock. Under
/// any other Ruby frame, a futex is the interpreter's lock.
fn awaits_thread(profile: &Profile, stack: StackId) -> bool {
    const OF_RUBY: [&str; 4] =
        ["ConditionVariable#wait", "Thread#join", "Thread#value", "Queue#pop"];
    let target = profile.wait_at(stack).and_then(Wait::target_kind);
    let caller =
        profile.stacks[stack].caller.filter(|_| matches!(target, Some(TargetKind::FutexAt(_))));
    caller.is_some_and(|caller| {
        let function = profile.leaf(caller);
        let library = profile.functions[function].library.map_or("", |id| profile.library_name(id));
        let is_native = ["libc.so", "libpthread"].iter().any(|start| library.starts_with(start));
        is_native && profile.lock_kind(caller).is_none()
            || OF_RUBY.iter().any(|name| profile.name(function).ends_with(name))
    })
}

fn waited_for(wait: &Wait) -> Resource {
    use WaitKind::*;
    match (wait.kind, wait.target_kind().unwrap_or(TargetKind::Other)) {
        (Futex | FileLock | Semaphore | InterpreterLock, _) => Resource::Lock,
        (Connect | Accept | Receive | Send, _) => Resource::Network,
        (_, target) if target.is_socket() => Resource::Network,
        (_, TargetKind::Terminal) => Resource::Other,
        (Disk | PageFault, _) | (_, TargetKind::File | TargetKind::Device) => Resource::Disk,
        _ => Resource::Other,
    }
}
