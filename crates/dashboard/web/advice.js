// The advice tab.
import { empty, h, patch } from "./dom.js";
import { duration, share } from "./format.js";

/** @type {(advice: Advice, build: Build) => HTMLElement} */
const adviceCard = (advice, build) =>
  h(
    "section",
    "card padded advice",
    h(
      "div",
      "",
      h("strong", "", duration(advice.seconds)),
      h("small", "", `${share(advice.seconds, build.summary.seconds)} of the build`),
    ),
    h("div", "", h("b", "", advice.title), h("div", "soft", advice.detail)),
  );

/** @returns {View<Build>} */
export function adviceTab() {
  const element = h("div", "");
  return {
    element,
    update(build) {
      if (build.summary.state === "running")
        return patch(element, empty("Not yet", "A build gets advice once it has ended."));
      if (build.advice.length === 0)
        return patch(element, empty("No advice", "kfarm sees nothing that would shorten this build much."));
      patch(
        element,
        h("small", "", "Each time is an estimate of how much sooner this build would have ended. They do not add up."),
        build.advice.map((advice) => adviceCard(advice, build)),
      );
    },
  };
}
