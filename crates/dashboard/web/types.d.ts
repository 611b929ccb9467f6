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
}

interface Kernel extends Figures {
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
  file: string;
  kind: string;
  cache: string;
  seconds: number;
  kernels: number;
  kernel_hits: number;
  reasons: string[];
  error: string;
  diagnostics: string;
  repairs: string;
  fallback: string;
  fallback_message: string;
}

interface Build {
  summary: Summary;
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
