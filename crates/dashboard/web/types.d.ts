// What the routes under /api give.

interface Summary {
  id: string;
  title: string;
  folder: string;
  user: string;
  batch: string | null;
  state: string;
  started: number;
  seconds: number;
  compiles: number;
  done: number | null;
  total: number | null;
  hits: number;
  misses: number;
  remote_hits: number;
  links: number;
  failures: number;
  kernels: number;
  kernel_hits: number;
  saved_seconds: number;
  truncated: boolean;
}

interface Step {
  name: string;
  start: number;
  end: number;
}

interface Job extends Step {
  id: string;
  lane: number | null;
  critical: boolean;
  file: string;
  kernel: string;
  line: number | null;
  kernels: number | null;
  architecture: string;
  registers: number | null;
  spill_bytes: number | null;
  error: string;
  steps: Step[];
}

interface Figures {
  seconds: number | null;
  registers: number | null;
  scalar_registers: number | null;
  stack_bytes: number | null;
  spill_bytes: number | null;
  shared_bytes: number | null;
  occupancy: number | null;
}

interface Kernel extends Figures {
  /** The id of the compile or the link that made it, and that command's `-o` and folder. */
  command: string;
  output: string;
  folder: string;
  kernel: string;
  file: string;
  line: number;
  architecture: string;
  cache: string;
  repairs: string;
  piece_kernels: number | null;
  previous: Figures | null;
}

interface Source {
  id: string;
  file: string;
  output: string;
  kind: string;
  cache: string;
  seconds: number;
  kernels: number;
  kernel_hits: number;
  reasons: string[];
  /** The reasons, without what was then compiled. */
  causes: string[];
  error: string;
  diagnostics: string;
  repairs: string;
  fallback: string;
  fallback_message: string;
}

interface Activity {
  stage: string;
  file: string;
  kernel: string;
  line: number | null;
  worker: string;
  /** Empty for one that runs. */
  waits_for: string;
  jobs: number;
  seconds: number | null;
}

interface Advice {
  kind: string;
  seconds: number;
  title: string;
  detail: string;
}

/** Each list of two is for the builds before and after. */
interface Comparison {
  before: Summary;
  after: Summary;
  stages: { name: string; on_path: number[]; work: number[] }[];
  files: { file: string; output: string; seconds: (number | null)[]; cache: (string | null)[]; causes: string[] }[];
  kernels: { file: string; line: number; kernel: string; architecture: string; before: Figures; after: Figures }[];
}

interface Build {
  summary: Summary;
  /** How the build's own command failed, or empty. */
  error: string;
  /** The critical path's time, by the name of the step. */
  path: { name: string; seconds: number }[];
  /** Each time at which the number of jobs that wait changes, with the new number. */
  waiting: [number, number][];
  activities: Activity[];
  advice: Advice[];
  /** Only the route with `against` has these. */
  comparison?: Comparison | null;
  others?: Summary[];
  lanes: { worker: string; slot: number }[];
  jobs: Job[];
  files: Source[];
  kernels: Kernel[];
}

interface Agent {
  name: string;
  slots: number;
  jobs: number;
  reports: number;
  draining: boolean;
  gpu: string | null;
  shares: string[];
  confined: boolean;
}

interface Toolchain {
  kind: string;
  digest: string;
  version: string;
  agents: number;
}

interface Farm {
  agents: Agent[];
  toolchains: Toolchain[];
  queue: { queued: number; running: number; lacks_agent: boolean };
}

/** A string is always text, and never markup. */
type Child = Node | string | null | false | Child[];

/** Part of a page, which keeps its focus and its place when new data comes. */
interface View<T> {
  element: HTMLElement;
  update(data: T): void;
  press?(key: string): boolean;
}

interface Column<T> {
  title: string;
  cell(row: T): Child;
  key?: string;
  order?(row: T): number | string;
  isNumber?: boolean;
}
