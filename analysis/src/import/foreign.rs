//! Files that people take for a profile that opens here: what each is, and what to do with it.

use bstr::ByteSlice;

use super::json::keys::{self, Search};
use super::{OpenError, is_binary, text};

struct Foreign {
    sign: Sign,
    /// It follows "this is".
    name: &'static str,
    remedy: &'static str,
}

enum Sign {
    /// The file starts with one of these.
    Starts(&'static [&'static [u8]]),
    Bytes(fn(&[u8]) -> bool),
    /// JSON with one of these keys: see [`keys`].
    Keys(&'static [&'static str]),
    /// Some line starts with one of these, after any spaces.
    Line(&'static [&'static str]),
}

use Sign::{Bytes, Keys, Line, Starts};

const fn foreign(sign: Sign, name: &'static str, remedy: &'static str) -> Foreign {
    Foreign { sign, name, remedy }
}

const PPROF: &str = "Convert it with `go tool pprof -proto PROGRAM FILE > profile.pb.gz`.";
const QUOTED: &str = "If it quotes a profile, save those lines as a file of their own.";
const SPEEDSCOPE: &str = "Open it in speedscope, and export it from there.";
const PERF_DATA: &str = "Open perf.data itself, or the output of `perf script`.";

static FOREIGN: &[Foreign] = &[
    foreign(
        Bytes(is_binary),
        "a program or a library, not a profile",
        "Open it together with the profile that needs its names (`--binary`), or run it under `stackglass record`.",
    ),
    foreign(
        Starts(&[b"PERFILE2"]),
        "perf.data, which opens only on the command line, and not compressed",
        "Run `stackglass view perf.data`, or open the output of `perf script`.",
    ),
    // Manuals and scripts quote the output of profilers.
    foreign(
        Starts(&[b".\\\"", b"'\\\"", b".TH ", b".Dd "]),
        "a manual page, and no profile",
        QUOTED,
    ),
    foreign(Starts(&[b"Demonstrations of "]), "a tool's page of examples, and no profile", QUOTED),
    foreign(
        Starts(&[b"#!/", b"#! /"]),
        "a script, and no profile",
        "To profile it, run it under `stackglass record`.",
    ),
    foreign(
        Line(&["Tracing blocked time (us) by "]),
        "the output of bcc's wakeuptime or offwaketime",
        "Run the tool with `-f`, and open the folded stacks that it prints.",
    ),
    foreign(Starts(&[b"PK\x03\x04"]), "a zip archive", "Unpack it with `unzip` first."),
    foreign(
        Bytes(|head| matches!(head, [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..])),
        "a file compressed with bzip2",
        "Unpack it with `bunzip2` first.",
    ),
    foreign(
        Starts(&[b"\x04\x22\x4d\x18"]),
        "a file compressed with LZ4",
        "Unpack it with `unlz4` first.",
    ),
    foreign(
        Bytes(|head| head.get(257..262) == Some(b"ustar") && head.contains(&0)),
        "a tar archive",
        "Unpack it with `tar xf` first.",
    ),
    foreign(
        Starts(&[b"JAVA PROFILE 1."]),
        "a Java heap dump (HPROF)",
        "Open it in VisualVM or the Eclipse Memory Analyzer.",
    ),
    foreign(
        Starts(&[b"Nettrace"]),
        "a .NET trace",
        "Convert it with `dotnet-trace convert FILE --format Speedscope`.",
    ),
    foreign(
        Starts(&[b"MOJ\x01", b"MOJ\x02", b"MOJ\x03", b"MOJ\x04"]),
        "Austin's binary format (MOJO)",
        "Convert it with `mojo2austin FILE out.austin`.",
    ),
    foreign(
        Starts(&[b"memray\0"]),
        "a capture of Memray",
        "Read it with `memray flamegraph FILE`.",
    ),
    foreign(
        Starts(&[b"rbspy0"]),
        "rbspy's raw data",
        "Convert it with `rbspy report --format speedscope --input FILE --output out.json`.",
    ),
    foreign(
        Starts(&[b"SIMPLEPERF"]),
        "a report of simpleperf",
        "Convert the recording with simpleperf's `pprof_proto_generator.py`.",
    ),
    foreign(
        Bytes(|head| {
            head.starts_with(b"go 1.") && head[..head.len().min(16)].contains_str(" trace\0")
        }),
        "an execution trace of Go",
        "Take a profile from it with `go tool trace -pprof=sync FILE > sync.pb.gz`.",
    ),
    foreign(
        Starts(&[b"NYTProf "]),
        "a profile of Perl's NYTProf",
        "Convert it with `nytprofcg` or `nytprofcalls`.",
    ),
    foreign(
        Starts(&[b"\x81rforpl\xff", b"\xfflprofi\x81"]),
        "LLVM's data for profile-guided optimisation",
        "Read it with `llvm-profdata show FILE`.",
    ),
    foreign(
        Starts(&[
            b"--- heapz",
            b"--- contention",
            b"--- mutex",
            b"--- threadz",
            b"goroutine profile: ",
            b"threadcreate profile: ",
        ]),
        "one of pprof's old text formats",
        PPROF,
    ),
    foreign(
        Starts(&[b"v8-version,"]),
        "a log of V8, from `node --prof`",
        "Record with `node --cpu-prof`, and open the .cpuprofile.",
    ),
    foreign(
        Keys(&["snapshot.meta"]),
        "a heap snapshot of V8",
        "Open it in Chrome's developer tools, or record with `node --heap-prof` and open the .heapprofile.",
    ),
    foreign(
        Keys(&["root_frame"]),
        "pyinstrument's own JSON",
        "Write it with `pyinstrument -r speedscope`.",
    ),
    foreign(
        Keys(&["start_call_stack", "frame_records"]),
        "a session of pyinstrument",
        "Convert it with `pyinstrument --load FILE -r speedscope -o out.json`.",
    ),
    foreign(
        Keys(&["functions[].self"]),
        "the output of `stackglass report --json` or `diff --json`",
        "Open the profile that it was made from.",
    ),
    foreign(Keys(&["cost_centres"]), "a time profile of GHC", SPEEDSCOPE),
    foreign(Keys(&["recording.instrumentTypes"]), "a timeline recording of Safari", SPEEDSCOPE),
    foreign(
        Starts(&[b"Weight\tSelf Weight\t", b"Running Time\tSelf", b"Bytes Used\tCount\t"]),
        "a call tree that was copied from Instruments",
        SPEEDSCOPE,
    ),
    foreign(
        Line(&["COST CENTRE "]),
        "a time profile of GHC",
        "Run the program with `+RTS -pj`, open that file in speedscope, and export it from there.",
    ),
    foreign(
        Line(&["% time     seconds"]),
        "strace's summary, which has no single calls",
        "Record a log: `strace -f -ttt -T -y -o FILE COMMAND`.",
    ),
    foreign(Line(&["# Overhead ", "# Children "]), "the output of `perf report`", PERF_DATA),
    foreign(
        Line(&["Performance counter stats for "]),
        "the output of `perf stat`, which has no functions",
        "Record with `perf record -g`, and open perf.data.",
    ),
    foreign(
        Line(&["ms_print arguments:"]),
        "the output of `ms_print`",
        "Open the massif.out file that it was made from.",
    ),
    foreign(
        Line(&["Flat profile:"]),
        "the output of gprof",
        "Open gmon.out itself, with `--binary PROGRAM`.",
    ),
    foreign(
        Line(&["Profile data file '", "Events recorded: "]),
        "the output of `callgrind_annotate` or `cg_annotate`",
        "Open the file that it was made from.",
    ),
    foreign(
        Line(&["ncalls  tottime  percall"]),
        "the table that Python's cProfile prints",
        "Save the profile with `-o FILE`, and open that.",
    ),
    foreign(
        Line(&["flat  flat%"]),
        "a table that pprof printed",
        "Open the profile that it was made from.",
    ),
    foreign(
        Line(&["TRACE START ["]),
        "a function trace of Xdebug",
        "Record with `xdebug.mode=profile`.",
    ),
    foreign(
        Line(&["<!-- Flame graph stack visualization"]),
        "the picture of a flame graph",
        "Open the folded stacks that it was made from.",
    ),
];

/// What the file is, by a sign that leaves no doubt.
pub(super) fn by_its_start(head: &[u8]) -> Option<OpenError> {
    find(|sign| match sign {
        Starts(starts) => starts.iter().any(|start| head.starts_with(start)),
        Bytes(fits) => fits(head),
        Keys(keys) => {
            let wanted: Vec<_> = keys.iter().map(|&key| (key, ())).collect();
            // Such keys come early, and most JSON that gets here is a profile that will open.
            matches!(keys::first(&head[..head.len().min(8192)], &wanted), Search::Found(()))
        }
        Line(_) => false,
    })
}

/// What a text is in which no profile was found. Above a profile, such a line is only other output.
pub(super) fn by_a_line(head: &[u8]) -> Option<OpenError> {
    let has = |start: &&str| {
        text::lines(head).any(|line| line.trim_ascii().starts_with(start.as_bytes()))
    };
    find(|sign| matches!(sign, Line(starts) if starts.iter().any(has)))
}

fn find(fits: impl Fn(&Sign) -> bool) -> Option<OpenError> {
    let found = FOREIGN.iter().find(|foreign| fits(&foreign.sign))?;
    Some(OpenError::new(format!("this is {}", found.name)).remedy(found.remedy))
}
