// Starts the diff page: the timelines in its frames get one time scale, one theme and one link.

import { byId } from "../ui/dom.js";

const frames = [...document.querySelectorAll("iframe")];
const lengthOf = ({ start, end }) => end - start;

function started(frame) {
  return new Promise((resolve) => {
    const look = () => (frame.contentWindow.timeline ? resolve(frame.contentWindow.timeline) : setTimeout(look, 20));
    look();
  });
}

function showLanesOnly(frame) {
  const style = byId("lanes-only").content.firstChild.cloneNode(true);
  frame.contentDocument.head.append(style);
  const button = frame.parentNode.querySelector("button");
  const { state, framed } = frame.contentWindow.timeline;
  const expand = (wanted) => {
    style.disabled = wanted;
    button.setAttribute("aria-expanded", wanted);
    button.textContent = wanted ? "Back to the diff" : "Expand";
    if (!wanted) framed.update({ tab: "timeline" });
  };
  button.onclick = () => expand(!style.disabled);
  // A link may lead to one of the timeline's other views.
  framed.subscribe(["tab"], () => state.tab !== "timeline" && expand(true));
  // Its canvases were sized for the whole page.
  frame.contentWindow.dispatchEvent(new Event("resize"));
  frame.classList.add("ready");
}

/** One legend serves both timelines, if it has all the other's keys. */
function dropRepeatedLegend() {
  const legends = frames.map((frame) => frame.contentDocument.getElementById("legend"));
  const keys = (legend) => legend.ariaLabel.split(/[:,.] /);
  const isCovered = (legend) => legends.some((other) => other !== legend && keys(legend).every((key) => keys(other).includes(key)));
  legends.find(isCovered)?.classList.add("repeated");
}

/** Each keeps its own place, since the runs do not line up, and follows the other's zoom. */
function followZoom(leader, follower) {
  let before = leader.state.view;
  leader.framed.subscribe(["view"], () => {
    const [from, to, own] = [before, leader.state.view, follower.state.view];
    before = to;
    if (Math.abs(lengthOf(own) / lengthOf(to) - 1) < 1e-6) return;
    // The same point of the screen stays still in both.
    const still = Math.min(Math.max((to.start - from.start) / (lengthOf(from) - lengthOf(to)) || 0, 0), 1);
    const start = own.start + still * (lengthOf(own) - lengthOf(to));
    follower.setView({ start, end: start + lengthOf(to) });
  });
}

const timelines = await Promise.all(frames.map(started));
const prefixes = frames.map((frame) => `${frame.title.toLowerCase()}.`);

/** Each timeline's own fields, as before.view and after.view. */
function currentLink() {
  const fields = timelines.flatMap(({ framed }, i) => framed.fragment().slice(1).split("&").map((field) => prefixes[i] + field));
  const link = `${location.href.split("#")[0]}#${fields.join("&")}`;
  if (["file:", "http:", "https:"].includes(location.protocol)) history.replaceState(null, "", link);
  return link;
}

function followLink() {
  const fields = location.hash.slice(1).split("&");
  const own = (prefix) => fields.filter((field) => field.startsWith(prefix)).map((field) => field.slice(prefix.length));
  timelines.forEach(({ framed }, i) => framed.restore(`#${own(prefixes[i]).join("&")}`));
}

async function copyLink() {
  try {
    await navigator.clipboard.writeText(currentLink());
    byId("status").value = "Link copied";
  } catch {
    byId("status").value = "Copy the link from the address bar";
  }
}

const longest = (view) => Math.max(...timelines.map(({ framed }) => framed.viewLengths()[view]));
const lengths = { opening: longest("opening"), widest: longest("widest") };
dropRepeatedLegend();
frames.forEach(showLanesOnly);
for (const timeline of timelines) {
  const { framed, state } = timeline;
  framed.widenViews(lengths);
  framed.linkThrough(currentLink);
  framed.subscribe(["view", "selection"], () => (byId("status").value = ""));
  framed.subscribe(["theme"], () => {
    document.documentElement.dataset.theme = state.theme;
    for (const other of timelines) other.framed.update({ theme: state.theme });
  });
  for (const other of timelines) if (other !== timeline) followZoom(timeline, other);
}
followLink();
addEventListener("hashchange", followLink);

byId("show-step").onclick = () => timelines.forEach(({ framed }) => framed.jumpToOpening());
byId("show-all").onclick = () => timelines.forEach(({ framed }) => framed.jumpToWholeRun());
byId("copy-link").onclick = copyLink;
byId("show-tables").onclick = () => byId("tables").scrollIntoView();
