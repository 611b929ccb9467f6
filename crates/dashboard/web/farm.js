// The farm's page.
import { badge, bar, empty, h, patch, tile } from "./dom.js";
import { count, several } from "./format.js";
import { plainTable, table } from "./table.js";

/** @type {(agent: Agent) => number} */
const busySlots = (agent) => Math.min(agent.jobs, agent.slots);

/** @type {Column<Agent>[]} */
const AGENT_COLUMNS = [
  {
    title: "Agent",
    key: "name",
    order: (agent) => agent.name,
    cell: (agent) => [h("b", "", agent.name), !agent.confined && h("small", "", "not confined")],
  },
  { title: "State", cell: (agent) => badge(agent.draining ? "draining" : agent.jobs > 0 ? "busy" : "idle") },
  {
    title: "GPU",
    key: "gpu",
    order: (agent) => agent.gpu ?? "",
    cell: (agent) => agent.gpu ?? h("span", "soft", "none"),
  },
  {
    title: "Shares",
    cell: (agent) => (agent.shares.length > 0 ? h("code", "", agent.shares.join(" ")) : h("span", "soft", "none")),
  },
  {
    title: "Busy slots",
    key: "busy",
    isNumber: true,
    order: busySlots,
    cell: (agent) => [`${busySlots(agent)} of ${agent.slots}`, bar(busySlots(agent), agent.slots)],
  },
  {
    title: "Jobs done",
    key: "done",
    isNumber: true,
    order: (agent) => agent.reports,
    cell: (agent) => count(agent.reports),
  },
];

/** @type {Column<Toolchain>[]} */
const TOOL_COLUMNS = [
  { title: "Tool", cell: (tool) => h("b", "", tool.kind) },
  { title: "Version", cell: (tool) => tool.version },
  { title: "Digest", cell: (tool) => h("code", "", tool.digest) },
  { title: "Agents", isNumber: true, cell: (tool) => count(tool.agents) },
];

/** @returns {View<Farm | null>} */
export function farmPage() {
  const agents = table(AGENT_COLUMNS, {
    noun: "agents",
    sort: "name",
    text: (agent) => `${agent.name} ${agent.gpu ?? ""}`,
    none: empty(
      "No agents",
      "Until one attaches, each client compiles on its own machine.",
      "kfarm agent\nkfarm slurm agents --max 4",
    ),
  });
  const [tiles, tools] = [h("div", "tiles"), h("div", "")];
  const whole = h("div", "", tiles, agents.element, tools);
  const none = empty(
    "No farm",
    "Everything is compiled on this machine. To see a farm here, name it when you start the dashboard.",
    "KFARM_URL=https://farm.example:7420 kfarm dashboard",
  );
  document.title = "Farm · kfarm";
  return {
    element: h("div", "", h("h1", "", "Farm"), whole, none),
    update(farm) {
      [whole.hidden, none.hidden] = [!farm, Boolean(farm)];
      if (!farm) return;
      /** @type {(of: (agent: Agent) => number) => number} */
      const sum = (of) => farm.agents.reduce((total, agent) => total + of(agent), 0);
      patch(
        tiles,
        tile("Jobs waiting", count(farm.queue.queued), "in the queue"),
        tile(
          "Jobs running",
          count(farm.queue.running),
          `on ${several(
            sum((agent) => agent.slots),
            "slot",
          )}`,
        ),
        tile(
          "Agents",
          count(farm.agents.length),
          farm.queue.lacks_agent
            ? h("span", "bad", "work was just turned away for want of one")
            : `${count(sum((agent) => Number(agent.draining)))} draining`,
        ),
        tile("GPUs", count(sum((agent) => Number(agent.gpu !== null))), "that check images"),
      );
      agents.update(farm.agents);
      patch(
        tools,
        farm.toolchains.length > 0 && [h("h2", "", "Toolchains"), plainTable(TOOL_COLUMNS, farm.toolchains)],
      );
    },
  };
}
