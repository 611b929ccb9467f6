// Chooses the page, keeps it fresh, and handles the token, the theme and the keys.
import { buildPage, buildsPage } from "./builds.js";
import { empty, fill, h } from "./dom.js";
import { farmPage } from "./farm.js";
import { remember, route, stored } from "./route.js";

const REFRESH_MILLIS = 1000;

/** @type {(selector: string) => HTMLElement} */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {Build | null} */
const embedded = JSON.parse(part("#data").textContent ?? "null");
let token = stored("token") ?? "";
/** @type {Pick<View<never>, "press">} */
let page = {};
let visit = 0;

function signIn() {
  const field = h("input", { type: "password", "aria-label": "Token", placeholder: "Token", autocomplete: "off" });
  const form = h("form", "row tools", field, h("button", "", "Open"));
  form.onsubmit = (event) => {
    event.preventDefault();
    token = stored("token", field.value.trim()) ?? "";
    show();
  };
  const card = empty(
    token ? "That token is not known here" : "This dashboard needs a token",
    "It is in the address that the dashboard printed when it started. On a coordinator, use your client token.",
  );
  card.append(form);
  fill(part("main"), card);
  field.focus();
}

/**
 * Shows the view with the route's data, until another page is chosen.
 * @template T
 * @param {View<T>} view
 * @param {string} path
 * @param {(data: T) => boolean} isSettled
 */
async function follow(view, path, isSettled) {
  const own = visit;
  let [last, pause] = ["", 1];
  while (own === visit) {
    const began = performance.now();
    const headers = { authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` };
    const answer = await fetch(`api/${path}`, { headers })
      .then(async (got) => ({ status: got.status, text: await got.text() }))
      .catch(() => null);
    if (own !== visit) return;
    part("#notice").textContent = answer ? "" : "The server does not answer. Trying again…";
    if (answer?.status === 401) return signIn();
    if (answer && answer.text !== last) {
      last = answer.text;
      const data = JSON.parse(last);
      if (answer.status === 200) {
        if (!view.element.isConnected) fill(part("main"), view.element);
        page = view;
        view.update(data);
        pause = isSettled(data) ? 30 : 1;
      } else {
        const isGone = answer.status === 404;
        fill(
          part("main"),
          empty(
            isGone ? "No such build" : "The farm does not answer",
            isGone ? "The history keeps only the latest builds." : data.error,
          ),
        );
      }
    }
    // A large build is asked for less often.
    await new Promise((wake) => setTimeout(wake, Math.max(pause * REFRESH_MILLIS, 4 * (performance.now() - began))));
  }
}

function show() {
  visit += 1;
  page = {};
  if (route().query.has("token")) {
    token = stored("token", route().query.get("token") ?? "") ?? "";
    remember({ token: "" });
  }
  const [section, id, tab] = route().path;
  part("#sections")
    .querySelectorAll("a")
    .forEach((link, at) => {
      link.ariaCurrent = (section === "farm") === (at === 1) ? "page" : null;
    });
  if (embedded) {
    const view = buildPage(embedded.summary.id, tab);
    page = view;
    fill(part("main"), view.element);
    view.update(embedded);
  } else if (section === "build") {
    follow(buildPage(id, tab), `builds/${encodeURIComponent(id)}`, (build) => build.summary.state !== "running");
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

document.onkeydown = (event) => {
  if (event.target instanceof HTMLInputElement) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.type === "search")) event.target.blur();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")?.open)) {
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
