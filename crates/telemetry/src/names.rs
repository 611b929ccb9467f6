//! The names of spans that are read again, and of attributes. In OTLP each attribute starts with
//! `kfarm.`.

/// All of `kfarm run`, or one run of a batch.
pub const BUILD: &str = "build";
/// One launcher that compiles.
pub const COMPILE: &str = "compile";
pub const LINK: &str = "link";
/// A span that takes no time, and holds one kernel's figures. Also the attribute that names a
/// kernel.
pub const KERNEL: &str = "kernel";
pub const SOURCE: &str = "source";
pub const DEVICE_CODE: &str = "device code";
pub const JOB: &str = "job";
pub const QUEUE_WAIT: &str = "queue wait";
/// A call to a farm, with all its tries.
pub const FARM_WAIT: &str = "farm wait";
pub const SLOT_WAIT: &str = "slot wait";
/// What a launcher or a farm is doing. It never ends, and a later report replaces it.
pub const PROGRESS: &str = "progress";
/// One thing that runs or waits, in a report of progress.
pub const ACTIVITY: &str = "activity";

/// The error of a build that a signal stopped.
pub const CANCELLED: &str = "cancelled";

pub const FILE: &str = "file";
pub const LINE: &str = "line";
pub const ARCHITECTURE: &str = "architecture";
/// `hit`, `miss`, or `joined` for a job that another request had queued.
pub const CACHE: &str = "cache";
pub const AGENT: &str = "agent";
/// On a span that holds a slot: the agent or the machine that the slot belongs to.
pub const WORKER: &str = kfarm_proto::Span::WORKER;
pub const REGISTERS: &str = "registers";
pub const SCALAR_REGISTERS: &str = "scalar_registers";
pub const OCCUPANCY: &str = "occupancy";
pub const SPILL_BYTES: &str = "spill_bytes";
pub const SHARED_BYTES: &str = "shared_bytes";
pub const STACK_BYTES: &str = "stack_bytes";
/// What a kernel's piece took to compile, now or when it was cached.
pub const SECONDS: &str = "seconds";
pub const KERNELS: &str = "kernels";
/// A command's share of the counters of those names in `kfarm stats`.
pub const FILE_HITS: &str = "file_hits";
pub const FILE_MISSES: &str = "file_misses";
pub const REMOTE_HITS: &str = "remote_hits";
/// Why no result of a command is kept.
pub const UNCACHED: &str = "uncached";
pub const KERNEL_HITS: &str = "kernel_hits";
pub const SAVED_SECONDS: &str = "saved_seconds";
/// Why a compile missed the cache, one reason on each line.
pub const MISS_REASONS: &str = "miss_reasons";
pub const DIAGNOSTICS: &str = "diagnostics";
/// The codes of the repairs, with commas between.
pub const REPAIRS: &str = "repairs";
/// The code of a fallback's reason, or a takeover's.
pub const FALLBACK: &str = "fallback";
pub const FALLBACK_MESSAGE: &str = "fallback_message";
/// The code of the reason why device code was not split.
pub const WHOLE: &str = "whole";
pub const WHOLE_MESSAGE: &str = "whole_message";
/// The value of a command's `-o`.
pub const OUTPUT: &str = "output";
/// The digest of those of a command's words that are no paths.
pub const FLAGS: &str = "flags";
/// The digest of a source that missed.
pub const CONTENTS: &str = "contents";
pub const BASE_FOLDER: &str = "base_folder";
/// About what the host frontend spent on each of the system's headers, as lines of `SECONDS NAME`.
pub const HEADERS: &str = "headers";
pub const SLOTS: &str = "slots";
pub const CORES: &str = "cores";
/// On a span that holds a slot of the launcher's: how long it took to get.
pub const WAITED_SECONDS: &str = "waited_seconds";
/// The name of the work that an activity or a wait is about.
pub const STAGE: &str = "stage";
pub const WAITS_FOR: &str = "waits_for";
/// How many jobs an activity stands for.
pub const JOBS: &str = "jobs";
pub const TITLE: &str = "title";
pub const FOLDER: &str = "folder";
pub const USER: &str = "user";
pub const BATCH: &str = "batch";
pub const DONE: &str = "done";
pub const TOTAL: &str = "total";

/// A span without one of these gets its parent's.
pub const INHERITED: [&str; 5] = [FILE, ARCHITECTURE, KERNEL, LINE, AGENT];

/// A kernel's place for people. HIP's and CUDA's have no line, which a span holds as 0.
pub fn place(file: &str, line: f64) -> String {
    if line > 0.0 {
        format!("{file}:{line}")
    } else {
        file.to_owned()
    }
}
