//! A small file in each text format.

pub const FOLDED: &str =
    "main;load config;read 2\nmain;solve;étape 2 3\nmain 1\nmain;solve;solve 4\n";

pub const PERF: &str = "\
# captured on    : Fri Dec 25 11:23:58 2026
math: 2/2 [x] 70/71 [001]   705.000100:       1000 cpu-clock:u: 
\tffffffff8187cfbd elf_load+0x22d ([kernel.kallsyms])
\t            11c4 mix+0x3b (inlined)
\t            11c4 Swarm<double, 3>::operator()+0x3a (/opt/my app (deleted))
\t            1204 _Z4mainv+0x2b (/opt/my app (deleted))

io worker 1 70/72 [000]   705.000300:          7 page-faults: 
\t            1300 [unknown] (/lib/libc.so.6)
\t    7f72a4af3217 [unknown] ([unknown])

";

pub const STRACE: &str = r#"10 23:59:59.999990 execve("/bin/app", ["app"], 0x7ffe /* 6 vars */) = 0 <0.000005>
10 00:00:00.000010 openat(AT_FDCWD, "caf\303\251.txt", O_RDONLY) = 3 <0.000010>
10 00:00:00.000030 clone(child_stack=NULL, flags=SIGCHLD <unfinished ...>
11 00:00:00.000040 write(3, "a) = 1 <0.5>\n", 13 <unfinished ...>
10 00:00:00.000050 <... clone resumed>) = 11 <0.000020>
11 00:00:00.000060 <... write resumed>) = 13 <0.000030>
 > /lib/libc.so.6(__write+0x4f) [0xf7aaf]
 > /bin/app(main+0x3f) [0x1414]
10 00:00:00.000070 close(3) = 0 <0.000001>
10 00:00:00.000080 socket(AF_INET, SOCK_STREAM, IPPROTO_IP) = 3 <0.000001>
10 00:00:00.000090 connect(3, {sa_family=AF_INET, sin_port=htons(5432), sin_addr=inet_addr("10.0.0.1")}, 16) = -1 EINPROGRESS (Operation now in progress) <0.000002>
10 00:00:00.000100 read(3, 0x7ffe, 9) = ? ERESTARTSYS (To be restarted if SA_RESTART is set) <0.000004>
10 00:00:00.000110 --- SIGCHLD {si_signo=SIGCHLD} ---
 > /bin/app(main+0x3f) [0x1414]
10 00:00:00.000120 read(4<TCP:[10.0.0.2:4000->10.0.0.3:80]>, "ok", 9) = 2 <0.000004>
10 00:00:00.000130 exit_group(0) = ?
10 00:00:00.000140 +++ exited with 0 +++
"#;

pub const SPEEDSCOPE: &str = r#"{"profiles":[
{"type":"sampled","name":"a","unit":"milliseconds","samples":[[0,1],[],[0]],"weights":[2,50,1]},
{"type":"evented","name":"b","unit":"microseconds","events":[
 {"type":"O","frame":0,"at":10},{"type":"O","frame":1,"at":12},
 {"type":"C","frame":1,"at":15},{"type":"C","frame":0,"at":15}]}],
"shared":{"frames":[{"name":"main","file":"app.c","line":3},{"name":"parse","line":null}]}}
"#;

pub const CPUPROFILE: &str = r#"{"nodes":[
{"id":1,"callFrame":{"functionName":"(root)"},"children":[2,4,5]},
{"id":3,"callFrame":{"functionName":"","url":"file:///js/app.js","lineNumber":6,"columnNumber":0}},
{"id":2,"callFrame":{"functionName":"main","url":"file:///js/app.js","lineNumber":0},"children":[3]},
{"id":4,"callFrame":{"functionName":"(garbage collector)"}},
{"id":5,"callFrame":{"functionName":"(idle)"}}],
"startTime":0,"samples":[2,3,4,2,5,2],"timeDeltas":[100,10,20,-5,35,1000]}
"#;

pub const TRACE: &str = r#"[
{"ph":"M","pid":1,"tid":"7","name":"thread_name","args":{"name":"worker"}},
{"ph":"X","pid":1,"tid":7,"ts":1700000000000002,"dur":1.5,"name":"parse"},
{"ph":"B","pid":1,"tid":7,"ts":1700000000000000,"name":"main"},
{"ph":"X","pid":1,"tid":7,"ts":1700000000000002,"dur":4,"name":"load"},
{"ph":"X","pid":1,"tid":7,"ts":1700000000000007,"dur":2.5,"name":"parse"},
{"ph":"i","pid":1,"tid":7,"ts":1700000000000008,"name":"tick"},
{"ph":"E","pid":1,"tid":7,"ts":1700000000000010}
]
"#;

pub const TRACE_WITH_CHUNKS: &str = r#"{"traceEvents":[
{"ph":"P","pid":1,"tid":9,"ts":30,"id":"0x1","name":"ProfileChunk","args":{"data":{"cpuProfile":
 {"nodes":[{"id":3,"parent":2,"callFrame":{"functionName":"inner"}}],"samples":[3,3]},"timeDeltas":[4,6]}}},
{"ph":"P","pid":1,"tid":1,"ts":10,"id":"0x1","name":"Profile","args":{"data":{"startTime":10}}},
{"ph":"P","pid":1,"tid":9,"ts":20,"id":"0x1","name":"ProfileChunk","args":{"data":{"cpuProfile":
 {"nodes":[{"id":1,"callFrame":{"functionName":"(root)"}},{"id":2,"parent":1,"callFrame":{"functionName":"outer"}}],
 "samples":[2]},"timeDeltas":[1]}}},
{"ph":"X","pid":1,"tid":1,"ts":10,"dur":50,"name":"RunTask"}]}
"#;

pub const FIREFOX: &str = r#"{"meta":{"interval":1,"preprocessedProfileVersion":70},
"libs":[{"name":"libx.so","path":"/nowhere/libx.so","codeId":null}],
"shared":{"stringArray":["main","0x1f0"],
 "stackTable":{"frame":[0,1],"prefixOffset":[0,1]},
 "frameTable":{"func":[0,1],"address":[-1,496],"lib":[-1,0],"line":[null,null]},
 "funcTable":{"name":[0,1],"resource":[-1,0],"source":[null,null]}},
"threads":[{"name":"t","pid":"5.1","tid":6,
 "samples":{"stack":[1,null,0],"timeDeltas":[5,1,1],"weight":[3,1,1],"weightType":"samples"}}]}
"#;

pub const GECKO: &str = r#"{"meta":{"interval":1,"startTime":1000},"libs":[],"threads":[],"processes":[
{"meta":{"startTime":1002},"threads":[{"name":"GeckoMain","pid":5,"tid":5,
 "samples":{"schema":{"stack":0,"time":1},"data":[[1,0.5],[1,1.5],[0,2.5]]},
 "stackTable":{"schema":{"prefix":0,"frame":1},"data":[[null,0],[0,1]]},
 "frameTable":{"schema":{"location":0,"relevantForJS":1,"line":2},"data":[[0,false],[1,true,9]]},
 "stringTable":["start (in libxul.so)","draw (https://example.com/a.js:7:12)"]}]}]}
"#;

pub const AUSTIN: &str = "# austin: 3.7.0\n# interval: 10\n# mode: wall\n\n\
    P510;T0:511;app.py:<module>:12;app.py:parse:3 10\n\
    P510;T0:511;app.py:<module>:12;app.py:parse:4 20\n\n# duration: 40\n";

pub const BPFTRACE: &str = "@[, , idle]: 1
@[
    read+18
    main+40
, 
    vfs_read+1
    entry_SYSCALL_64+110
, app]: 5
@bytes[
\t4011aa f(int)+12 (/opt/app)
\t401060 main+40 (/opt/app)
]: 4096
@start[41]: 99999
";

pub const BCC: &str = "Sampling at 49 Hertz of PID 41 by user + kernel stack... Hit Ctrl-C to end.
^C
    vfs_read
    --
    read
    main
    -                my app (41)
        2

    b'f'
    b'main'
    -                my app (41)
        3
";

pub const ALL: [&str; 12] = [
    AUSTIN,
    BPFTRACE,
    BCC,
    FOLDED,
    PERF,
    STRACE,
    SPEEDSCOPE,
    CPUPROFILE,
    TRACE,
    TRACE_WITH_CHUNKS,
    FIREFOX,
    GECKO,
];

/// A profile of calls, with no stacks.
pub const CALLGRIND: &str = "events: Ir\nfn=main\n1 10\ncfn=a\ncalls=1 1\n2 50\ncfn=b\ncalls=1 1\n3 50\n\
    fn=a\n1 17\ncfn=c\ncalls=1 1\n2 33\nfn=b\n1 3\ncfn=c\ncalls=1 1\n2 47\n\
    fn=c\n1 51\ncfn=d\ncalls=2 1\n2 29\nfn=d\n1 29\n";
