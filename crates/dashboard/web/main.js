// Chooses the page, keeps it fresh, and handles the token, the theme and the keys.
import { buildPage, buildsPage } from "./builds.js";
import { empty, fill, h } from "./dom.js";
import { farmPage } from "./farm.js";
import { remember, route, stored } from "./route.js";

const REFRESH_MILLIS = 1000;
const SLOW_AFTER_MILLIS = 4000;
const ANSWER_WITHIN_MILLIS = 60_000;

/** @type {(selector: string) => HTMLElement} */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {Build | null} */
const embedded = JSON.parse(part("#data").textContent ?? "null");
/** The token that is being tried. It is stored only once the server has taken it. */
let token = stored("token") ?? "";
/** @type {Pick<View<never>, "press">} */
let page = {};
let visit = 0;
/** The section and the build on the screen. */
let shown = "";
/** A page that changed under a pressed button would lose the click. */
let isPressed = false;

/** @type {(millis: number) => Promise<void>} */
const sleep = (millis) => new Promise((wake) => setTimeout(wake, millis));

function signIn() {
  page = {};
  document.title = "Token · kfarm";
  const field = h("input", { type: "password", "aria-label": "Token", placeholder: "Token", autocomplete: "off" });
  const [form, alert] = [h("form", "row tools", field, h("button", "", "Open")), h("p", { role: "alert" })];
  form.onsubmit = (event) => {
    event.preventDefault();
    // The whole link may have been pasted.
    const typed = field.value.trim().replace(/^https?:.*[?&]token=/, "");
    if (typed === "") return fill(alert, h("span", "bad", "Type or paste the token first."));
    token = typed;
    show();
  };
  const card = empty(
    token ? "That token is not known here" : "This dashboard needs a token",
    `${token ? "It is mistyped, or the dashboard has a new one. " : ""}The token is in the address that the dashboard printed when it started. On a coordinator, use your client token.`,
  );
  card.append(form, alert);
  fill(part("main"), card);
  field.focus();
}

/**
 * Returns null if the dashboard itself did not answer. A proxy's page of HTML is no answer.
 * @param {string} path
 */
async function ask(path) {
  const headers = { authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` };
  try {
    const got = await fetch(`api/${path}`, { headers, signal: AbortSignal.timeout(ANSWER_WITHIN_MILLIS) });
    const text = await got.text();
    const data = JSON.parse(text);
    return got.ok || typeof data.error === "string" ? { status: got.status, text, data } : null;
  } catch {
    return null;
  }
}

/** @type {(status: number, error: string) => HTMLElement} */
const refusal = (status, error) =>
  status === 404
    ? empty("No such build", "The history keeps only the latest builds.")
    : empty(status === 403 ? "The farm refuses this dashboard" : "The farm does not answer", error);

/**
 * Shows the view with the route's data, until another page is chosen.
 * @template T
 * @param {View<T>} view
 * @param {string} path
 * @param {(data: T) => boolean} isSettled
 */
async function follow(view, path, isSettled) {
  const own = visit;
  let last = "";
  while (own === visit) {
    const began = performance.now();
    const slow = setTimeout(() => {
      if (own === visit) part("#notice").textContent = "The server is slow to answer…";
    }, SLOW_AFTER_MILLIS);
    const answer = await ask(path);
    clearTimeout(slow);
    const took = performance.now() - began;
    while (isPressed) await sleep(50);
    if (own !== visit) return;
    part("#notice").textContent = answer ? "" : "The server does not answer. Trying again…";
    const kept = stored("token");
    if (answer?.status === 401 && kept && kept !== token) {
      token = kept;
      continue;
    }
    if (answer?.status === 401) return signIn();
    if (answer && kept !== token) stored("token", token);
    if (answer && answer.text !== last) {
      last = answer.text;
      const element = answer.status === 200 ? view.element : refusal(answer.status, answer.data.error);
      if (!element.isConnected) fill(part("main"), element);
      page = answer.status === 200 ? view : {};
      if (answer.status === 200) view.update(answer.data);
    }
    const pause = answer?.status === 200 && isSettled(answer.data) ? 30 : 1;
    // A large build is asked for less often.
    await sleep(Math.max(pause * REFRESH_MILLIS, answer ? 4 * took : 0));
  }
}

function show() {
  visit += 1;
  page = {};
  if (route().query.has("token")) {
    token = route().query.get("token") ?? "";
    remember({ token: "" });
  }
  const [section, id, tab, other] = route().path;
  if (shown !== `${section}/${id}`) scrollTo(0, 0);
  shown = `${section}/${id}`;
  part("#sections")
    .querySelectorAll("a")
    .forEach((link, at) => {
      link.ariaCurrent = (section === "farm") === (at === 1) ? "page" : null;
    });
  if (embedded) {
    const view = buildPage(embedded.summary.id, tab, true);
    page = view;
    fill(part("main"), view.element);
    view.update(embedded);
  } else if (section === "build") {
    const against = tab === "compare" ? `/against/${encodeURIComponent(other || "previous")}` : "";
    const path = `builds/${encodeURIComponent(id)}${against}`;
    follow(buildPage(id, tab, false), path, (build) => build.summary.state !== "running");
  } else if (section === "farm") {
    follow(farmPage(), "farm", () => false);
  } else {
    follow(buildsPage(), "builds", () => false);
  }
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {boolean} [isToggled] */
function applyTheme(isToggled) {
  const { dataset } = document.documentElement;
  const wanted = (isToggled ? dataset.theme : stored("theme")) ?? (prefersDark.matches ? "dark" : "light");
  dataset.theme = isToggled ? (stored("theme", wanted === "dark" ? "light" : "dark") ?? "") : wanted;
  part("#theme").textContent = dataset.theme === "dark" ? "Light" : "Dark";
  document.querySelector("canvas")?.dispatchEvent(new Event("theme"));
}

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  b: () => location.assign("#/"),
  f: () => location.assign("#/farm"),
  t: () => applyTheme(true),
  "/": () => document.querySelector("input")?.focus(),
  "?": () => document.querySelector("dialog")?.showModal(),
};

function clearSearch() {
  const search = document.querySelector("input[type=search]");
  if (!(search instanceof HTMLInputElement)) return;
  search.value = "";
  search.dispatchEvent(new Event("input"));
}

document.onpointerdown = (event) => {
  // A menu that opens takes the button's release for itself.
  isPressed = event.button === 0 && !(event.target instanceof HTMLSelectElement);
};
for (const name of ["pointerup", "pointercancel", "blur"])
  addEventListener(name, () => {
    isPressed = false;
  });
// A click anywhere in a row follows the row's link.
document.onclick = ({ target }) => {
  if (target instanceof Element && !target.closest("a, button") && getSelection()?.isCollapsed)
    target.closest("tbody tr")?.querySelector("a")?.click();
};
addEventListener("storage", (event) => {
  if (event.key !== "token" || embedded) return;
  token = event.newValue ?? "";
  show();
});
document.onkeydown = (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog")?.open) clearSearch();
  if (event.target instanceof HTMLInputElement) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.type === "search")) event.target.blur();
  } else if (
    !(
      event.target instanceof HTMLSelectElement ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      document.querySelector("dialog")?.open
    )
  ) {
    SHORTCUTS[event.key]?.();
    if (event.key in SHORTCUTS || page.press?.(event.key)) event.preventDefault();
  }
};
part("#theme").onclick = SHORTCUTS.t;
part("#help").onclick = SHORTCUTS["?"];
part("#keys").onclick = () => document.querySelector("dialog")?.close();
if (embedded) part("#sections").replaceChildren();
prefersDark.onchange = () => applyTheme();
window.onhashchange = show;
applyTheme();
show();
