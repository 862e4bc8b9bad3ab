// The page's data, as ../html_data.cc writes it. Times are nanoseconds, and sizes are bytes.

/** An index into `Page.texts`. */
type TextIndex = number;

interface Finding {
  kind: string;
  pid: number;
  location: string;
  summary: string;
  evidence: string[];
  advice: string;
}

interface Op {
  name: string;
  count: number;
  self_cpu_ns: number;
  cpu_ns: number;
  self_gpu_ns: number;
  gpu_ns: number;
  allocated_bytes: number;
  self_allocated_bytes: number;
  gpu_allocated_bytes: number;
  launches: number;
  pool_cpu_ns: number;
  sampled: boolean;
  location: string;
}

/** `wall_ns`, and its parts such as `gil_ns`. */
interface Activities {
  wall_ns: number;
  [part: `${string}_ns`]: number;
}

interface Gpu {
  has_kernel_times: boolean;
  gpu_ns: number;
  launches: number;
  untimed_records: number;
  records_with_no_launch: number;
  kernels: { name: string; count: number; gpu_ns: number; op: string; location: string }[];
  devices: {
    pid: number;
    device: string;
    busy_ns: number;
    idle_ns: number;
    compute_ns: number;
    transfer_ns: number;
    communication_ns: number;
    exposed_communication_ns: number;
    gaps: { during: string; location: string; idle_ns: number }[];
  }[];
  waits: { pid: number; op: string; location: string; count: number; wait_ns: number }[];
}

/** What `report --json` prints, as far as the page reads it. */
interface JobReport {
  coverage: number;
  estimated: boolean;
  overhead: number;
  budget: number | null;
  samples: number;
  lost_events: number;
  unsized_frees: number;
  duration_ns: number;
  /** Only `count` is there if it is 0. */
  steps: {
    count: number;
    uncounted: number;
    marker: string;
    median_ns: number;
    p95_ns: number;
    slowest_ns: number;
    slowest_step: number;
  };
  ops: Op[];
  outside_ops: { cpu_ns: number; allocated_bytes: number };
  time: {
    threads: (Activities & { pid: number; tid: number; name: string; in_pool: boolean })[];
    steps: (Activities & { step: number })[];
    mean_step?: Activities;
    slowest_step?: Activities & { step: number };
    outside_ops: {
      location: string;
      function: string;
      activity: string;
      callee: string;
      wall_ns: number;
    }[];
  };
  gpu?: Gpu;
  processes: { pid: number; command: string; traced_ns: number; untraced_ns: number }[];
  warnings: string[];
  findings: Finding[];
}

type Detail = [
  name: TextIndex,
  count: number,
  selfTime: number,
  time: number,
  gpuTime: number,
  bytes: number,
  gpuBytes: number,
  sampled: boolean,
];

interface Details {
  name: TextIndex;
  shapes: Detail[];
  lines: Detail[];
  modules: Detail[];
  kernels: Detail[];
}

interface Flame {
  metric: string;
  title: string;
  is_time: boolean;
  estimated: boolean;
  /** Depth first. */
  frames: [
    depth: number,
    name: TextIndex,
    location: TextIndex,
    tone: TextIndex,
    amount: number,
    calls: number,
  ][];
  left_out: number;
}

interface Device {
  pid: number;
  device: string;
  /** This and `refusal` are indices into `points`. */
  peak: number;
  peak_is_lower_bound: boolean;
  refusal?: number;
  points: [
    time: number,
    bytes: number,
    reserved: number,
    exact: number,
    precedesGap: number,
    holdings: number,
    ...categories: number[],
  ][];
}

interface LineBytes {
  location: string;
  bytes: number;
}

/** An entry of `processes` in `memory --json`. */
interface Host {
  pid: number;
  command: string;
  allocator?: string;
  swapped_bytes?: number;
  timeline: { time_ns: number; pss_bytes: number; breakdown: Record<string, number> }[];
  resident_by_line: LineBytes[];
  heap?: { is_partial: boolean; live_by_line: LineBytes[] };
}

interface JobMemory {
  findings: Finding[];
  categories: string[];
  parts: [key: string, words: string][];
  devices: Device[];
  holders: [
    category: TextIndex,
    name: TextIndex,
    op: TextIndex,
    location: TextIndex,
    module: TextIndex,
    shape: TextIndex,
  ][];
  holdings: [holder: number, bytes: number, storages: number][][];
  processes: Host[];
  pinned: { pid: number; bytes: number; peak_bytes: number }[];
}

interface Track {
  kind: "samples" | "calls" | "stream";
  pid: number;
  id: number;
  name: string;
  /** `detail` is a call's shapes, or the op that launched a GPU's work. */
  slices: [
    begin: number,
    duration: number,
    name: TextIndex,
    tone: TextIndex,
    location: TextIndex,
    module: TextIndex,
    detail: TextIndex,
    whole: number,
  ][];
}

interface Excerpt {
  role: "typical" | "slowest" | "slowest_traced" | "window" | "busiest" | "whole";
  step?: number;
  begin_ns: number;
  duration_ns: number;
  traced_ns: number;
  shorter_left_out: number;
  longest_left_out_ns: number;
  tracks_left_out: number;
  tracks: Track[];
}

interface Page {
  host: string;
  version: string;
  started_ms: number;
  label: string;
  selects_steps: boolean;
  process_count: number;
  traced_steps: number;
  has_gaps: boolean;
  self_cpu_ns: number;
  self_gpu_ns: number;
  partial_calls: number;
  partial_ns: number;
  working_ns: number;
  working_threads: number[];
  phases: Record<string, number>;
  left_out: string[];
  details: Details[];
  /** This and `modules` are of all ops, and count no calls. */
  lines: Detail[];
  modules: Detail[];
  first_metric: string;
  flames: Flame[];
  memory: JobMemory;
  excerpts: Excerpt[];
  texts: string[];
}
