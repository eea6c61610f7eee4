// What to say about an item: on its bar, in its tooltip and in the detail panel. All of it plain text.

import { formatBytes, formatCount, formatDuration, formatInstant } from "../format.js";
import {
  NONE, PHASES, STRIP_KINDS, callOf, labelOf, laneName, outline, partnerOf, phasesOf, rankByNumber, spanOf, threadName, valueOf,
} from "./model.js";

export const MEANINGS = {
  compute: "The rank was at work, on any of its threads or on its GPU.",
  transfer: "Bytes were moving and nothing was being computed.",
  waiting: "A peer had not yet posted its side or had no core, or a polling loop slept on.",
  overhead: "The cost of the call itself.",
  file_io: "The rank was in an MPI-IO call, and nothing was being computed.",
  off_cpu: "The rank was ready to run, but had no core.",
  idle: "The rank slept outside MPI, for reasons of its own.",
  hidden: "Communication ran behind compute for at least this long. Its place within the compute is approximate.",
  maybe_hidden: "The trace cannot tell whether communication ran behind this compute, or was over or had not begun.",
  maybe_polling: "The profiler did not record the Tests that fail, so this may be work or polling.",
  left_out: outline.has_holds
    ? "The experiment held the posts of some steps until their transfers were done. This time is in no figure."
    : "It lies outside the selection, and is in no figure.",
};
const STATE_MEANINGS = {
  spinning: "It ran in MPI's code or a threading runtime's, which is no work.",
  running: "It ran, but was not sampled, so whether it worked or spun is unknown.",
  "no CPU": "It was ready to run, but had no core.",
};
const HELD = "The experiment holds a burst's last post until its transfers are done. This is not the program's own time.";

// With a GPU, the compute that is drawn is kernels.
const computeName = ({ rank }) => (rank.rows.work ? "compute" : outline.names.compute);
const stripKind = (item) => STRIP_KINDS[valueOf(item, "kind")];
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const bare = (name) => name.replace(/^MPI_/, "");
const positive = (value, format) => (value > 0 ? format(value) : null);

function durationOf(item) {
  const { start, end } = spanOf(item);
  return formatDuration(end - start);
}

function callName(call) {
  const count = valueOf(call, "count");
  if (outline.has_holds && valueOf(call, "held")) return `${labelOf(call, "function")}, held`;
  return labelOf(call, "function") + (count > 1 ? ` ×${formatCount(count)}` : "");
}

function requestName(request) {
  const bytes = valueOf(request, "bytes");
  const size = bytes === NONE ? "unknown size" : formatBytes(bytes);
  const peer = valueOf(request, "peer");
  const word = { send: "to", put: "to", receive: "from", get: "from" }[labelOf(request, "kind")];
  if (word && peer !== NONE) return `${size} ${word} rank ${peer}`;
  return labelOf(request, "function") + (bytes > 0 ? `, ${size}` : "");
}

function phaseLabels({ rank, index }) {
  const { phases } = rank.tables;
  const request = { rank, table: "requests", index: phases.request[index] };
  const [phase, within] = phases.unwitnessed[index] ? ["landed", "within "] : [PHASES[phases.phase[index]], ""];
  const lasted = `${phase} ${within}${formatDuration(rank.phaseIndex.end[index] - phases.start[index])}`;
  const name = requestName(request);
  const tag = valueOf(request, "tag");
  const tagged = tag === NONE ? name : `${name}, tag ${tag}`;
  return [`${tagged} · ${lasted}`, lasted, phase];
}

function pathName(piece) {
  const cause = labelOf(piece, "cause");
  const word = { compute: "before", idle: "before", kernel: "", "gpu-launch": "of", "gpu-copy": "" }[cause] ?? "at";
  return [cause, word, labelOf(piece, "site")].filter(Boolean).join(" ");
}

const stateName = (item) => [labelOf(item, "state"), labelOf(item, "function")].filter(Boolean).join(" in ");

const BAR_LABELS = {
  path: (piece) => [`${pathName(piece)} · ${durationOf(piece)}`, pathName(piece), labelOf(piece, "cause")],
  calls: (call) => {
    const timed = `${callName(call)} ${durationOf(call)}`;
    return [timed, bare(timed), outline.has_holds && valueOf(call, "held") ? "held" : bare(callName(call))];
  },
  phases: phaseLabels,
  compute: (item) => [`${computeName(item)} ${durationOf(item)}`, computeName(item)],
  threads: (item) => [`${stateName(item)} ${durationOf(item)}`, stateName(item), labelOf(item, "state")],
  pauses: () => ["paused"],
  strip: (item) => {
    const word = outline.names[stripKind(item)].replace("exposed ", "");
    return [`${word} ${durationOf(item)}`, word];
  },
  device_calls: (item) => [`${labelOf(item, "function")} ${durationOf(item)}`, labelOf(item, "function")],
  regions: (item) => [labelOf(item, "name")],
  work: (item) => [labelOf(item, "name").replace(/^void /, "")],
};

/** Labels for a bar, longest first. */
export const barLabels = (item) => BAR_LABELS[item.table](item);

function siteOf(call) {
  return call ? (outline.sites[valueOf(call, "site")] ?? null) : null;
}

function calledAt(call) {
  const site = siteOf(call);
  return call && labelOf(call, "function") + (site ? ` at ${site.label}` : "");
}

function communicatorOf(request) {
  const number = valueOf(request, "comm");
  const communicator = outline.communicators[number];
  return communicator && `${communicator.name || `number ${number}`} (${communicator.size} ranks)`;
}

function messageFacts(request) {
  const peer = valueOf(request, "peer");
  const tag = valueOf(request, "tag");
  return [
    [labelOf(request, "kind") === "collective" ? "Root" : "Peer", peer === NONE ? null : `rank ${peer}`],
    ["Tag", tag === NONE ? null : String(tag)],
    ["Bytes", valueOf(request, "bytes") === NONE ? "unknown" : formatCount(valueOf(request, "bytes"))],
    ["Bytes received", positive(valueOf(request, "bytes_received"), formatCount)],
    ["Communicator", communicatorOf(request)],
  ];
}

/** { fact, link }: the rank that one of these requests waited for longest, and the call with which it came. */
function lateness(requests) {
  const late = requests.filter((request) => valueOf(request, "late_rank") !== NONE);
  if (!late.length) return { fact: ["Waited for", null], link: ["Late call", null] };
  const request = late.reduce((a, b) => (valueOf(b, "waiting") > valueOf(a, "waiting") ? b : a));
  const [number, index] = [valueOf(request, "late_rank"), valueOf(request, "late_call")];
  const call = index !== NONE && rankByNumber.has(number) ? { rank: rankByNumber.get(number), table: "calls", index } : null;
  return { fact: ["Waited for", [`rank ${number}`, calledAt(call)].filter(Boolean).join(", ")], link: ["Late call", call] };
}

function requestsOf(call) {
  const { post_call: posted, complete_call: completed } = call.rank.tables.requests;
  const found = [];
  for (let index = 0; index < posted.length; index++) {
    if (posted[index] === call.index || completed[index] === call.index) {
      found.push({ rank: call.rank, table: "requests", index });
    }
  }
  return found;
}

function describeCall(call) {
  const { start, end } = spanOf(call);
  const site = siteOf(call);
  const requests = requestsOf(call);
  const late = lateness(requests.filter((request) => valueOf(request, "complete_call") === call.index));
  const folded = valueOf(call, "count") > 1;
  const sizes = requests.map((request) => valueOf(request, "bytes"));
  const total = sizes.includes(NONE) ? "unknown size" : `${formatBytes(sizes.reduce((a, b) => a + b, 0))} in all`;
  const several = requests.length ? `${formatCount(requests.length)}, of ${total}` : null;
  return {
    title: callName(call),
    facts: [
      ["Source", site?.label],
      late.fact,
      ["Held", valueOf(call, "held") ? HELD : null],
      ["Inside MPI", folded ? formatDuration(end - start - valueOf(call, "idle")) : null],
      ["Longest poll", folded ? formatDuration(valueOf(call, "longest")) : null],
      ["On the CPU", positive(valueOf(call, "cpu"), formatDuration)],
      ["Result", valueOf(call, "open") ? "never returned" : valueOf(call, "empty") ? "nothing finished" : null],
      ...(requests.length === 1 ? messageFacts(requests[0]) : [["Requests", several]]),
    ],
    more: [["Caller", site?.function], ["File", site?.file && `${site.file}:${site.line}`], ["Stack", site?.stack]],
    links: [late.link, ...requests.slice(0, 4).map((request) => [requestName(request), request])],
  };
}

/** What was observed and what was inferred never make one figure. */
function phaseFacts(request) {
  const phases = phasesOf(request);
  return PHASES.map((name) => {
    const texts = [...Map.groupBy(phases.filter((phase) => phase.name === name), (phase) => name === "posted" || phase.observed)]
      .map(([observed, parts]) => {
        const lasted = parts.reduce((sum, phase) => sum + phase.end - phase.start, 0);
        const basis = name === "posted" ? "" : observed ? ", observed" : ", inferred";
        const bound = parts.some((phase) => phase.unwitnessed) ? "at most " : "";
        return lasted > 0 && bound + formatDuration(lasted) + basis;
      });
    return [capital(name), texts.filter(Boolean).join("; ")];
  });
}

function hiddenText(request) {
  const [low, more] = [valueOf(request, "hidden"), valueOf(request, "maybe_hidden")];
  if (more <= 0.01 * low) return positive(low, formatDuration);
  return `${low ? `${formatDuration(low)} to` : "unknown, up to"} ${formatDuration(low + more)}`;
}

function describeRequest(request) {
  const [poster, completer] = [callOf(request, "post_call"), callOf(request, "complete_call")];
  const [ending, memory, completion] = ["state", "memory", "completion"].map((column) => labelOf(request, column));
  const watched = valueOf(request, "watched_words");
  const late = lateness([request]);
  return {
    title: `${labelOf(request, "function")}: ${requestName(request)}`.replace(/^(\w+): \1/, "$1"),
    facts: [
      ...messageFacts(request),
      ...phaseFacts(request),
      ["Source", siteOf(poster)?.label],
      late.fact,
      ["Its end", completion === "recorded" ? null : `${completion}: the profiler does not say which call completed it`],
      ["State", ending === "complete" ? null : ending],
    ],
    more: [
      ["Posted by", calledAt(poster)],
      [ending === "pending" ? "Awaited by" : "Completed by", calledAt(completer)],
      ["Exposed waiting", positive(valueOf(request, "waiting"), formatDuration)],
      ["Exposed transfer", positive(valueOf(request, "transfer"), formatDuration)],
      ["Hidden", hiddenText(request)],
      ["Counted under", labelOf(request, "cause")],
      ["Memory", memory === "unknown" ? null : memory],
      ["Watched words", watched ? `${valueOf(request, "seen_words")} of ${watched} changed` : null],
    ],
    links: [late.link, ["Other end", partnerOf(request)], ["Posting call", poster], ["Completing call", completer]],
  };
}

/** The innermost region or frame of a thread at a time. */
function regionAt(rank, thread, time) {
  const { length, start, end, lane, depth } = rank.tables.regions;
  let index = NONE;
  for (let row = 0; row < length && start[row] <= time; row++) {
    if (lane[row] === thread && end[row] >= time && (index === NONE || depth[row] >= depth[index])) index = row;
  }
  return index === NONE ? null : labelOf({ rank, table: "regions", index }, "name");
}

function describeWork(work) {
  const { start, end } = spanOf(work);
  const [bytes, thread, launched] = ["bytes", "launch_lane", "launch"].map((column) => valueOf(work, column));
  const [launch, call] = [callOf(work, "device_call", "device_calls"), callOf(work, "mpi_call")];
  const isKernel = labelOf(work, "kind") === "kernel";
  const role = valueOf(work, "communication") ? ", communication" : isKernel ? ", compute" : "";
  return {
    title: labelOf(work, "name"),
    facts: [
      ["Kind", labelOf(work, "kind") + role + (valueOf(work, "on_cpu") ? ", on the host's own cores" : "")],
      ["Stream", laneName(valueOf(work, "lane"))],
      ["Bytes", bytes > 0 ? formatCount(bytes) : isKernel ? null : "unknown"],
      ["Direction", labelOf(work, "kind") === "copy" ? labelOf(work, "direction") : null],
      ["Rate", bytes > 0 && end > start ? `${formatBytes((1e9 * bytes) / (end - start))}/s` : null],
      ["Source", siteOf(work)?.label],
      ["Waited for", positive(valueOf(work, "waited"), (ns) => `rank ${valueOf(work, "late_rank")}, ${formatDuration(ns)}`)],
      ["Launched by", calledAt(launch) ?? (thread === NONE ? "not recorded" : null)],
      ["Since its launch", thread === NONE ? null : formatDuration(Math.max(start - launched, 0))],
      ["Launched in", calledAt(call) ?? regionAt(work.rank, thread, launched)],
    ],
    more: [["Launching thread", laneName(thread)], ["Stack", (siteOf(work) ?? siteOf(launch) ?? siteOf(call))?.stack]],
    links: [["Launch", launch], ["MPI call", call]],
  };
}

function describeDeviceCall(call) {
  const { device_call: launches } = call.rank.tables.work;
  const index = launches.indexOf(call.index);
  return {
    title: labelOf(call, "function"),
    facts: [["Kind", labelOf(call, "kind")], ["Source", siteOf(call)?.label], ["Stream", laneName(valueOf(call, "stream_lane"))]],
    more: [["Stack", siteOf(call)?.stack]],
    links: [["Its work", index === NONE ? null : { rank: call.rank, table: "work", index }]],
  };
}

const DESCRIBERS = {
  calls: describeCall,
  requests: describeRequest,
  work: describeWork,
  device_calls: describeDeviceCall,
  threads: (item) => ({
    title: `${capital(threadName(item.rank, valueOf(item, "thread")))}: ${labelOf(item, "state")}`,
    facts: [["Most samples in", labelOf(item, "function")], ["Meaning", STATE_MEANINGS[labelOf(item, "state")]]],
  }),
  path: (piece) => ({
    title: `Critical path: ${pathName(piece)}`,
    facts: [["Meaning", "The run ends sooner if this is shorter, until another path is the longest."]],
  }),
  compute: (item) => ({ title: capital(computeName(item)), facts: [] }),
  pauses: () => ({ title: "Paused by MPI_Pcontrol", facts: [] }),
  regions: (item) => ({
    title: labelOf(item, "name"),
    facts: [["Kind", labelOf(item, "source") === "sampled" ? "Python frame, sampled" : "region"]],
  }),
  strip: (item) => ({ title: capital(outline.names[stripKind(item)]), facts: [["Meaning", MEANINGS[stripKind(item)]]] }),
};

const known = (pairs) => pairs.filter(([, value]) => value);

/** { title, facts, more, links }: [name, text] pairs for the tooltip, further ones, and related items. */
export function describe(item) {
  const { title, facts, more = [], links = [] } = DESCRIBERS[item.table](item);
  const { start, end } = spanOf(item);
  const where = [["Rank", `${item.rank.rank}`], ["Start", formatInstant(start, (end - start) / 100)]];
  return {
    title,
    facts: known([["Duration", durationOf(item)], ...facts]),
    more: known([...where, ...more]),
    links: known(links),
  };
}

export function describeFinding(finding) {
  return {
    title: `${finding.kind} at ${finding.site}. ${finding.summary}`,
    facts: known([["Evidence", finding.evidence], ["Remedy", finding.remedy], ["Predicted gain", finding.gain]]),
    code: finding.example,
    more: known([["Cost", finding.cost], ["Peer's source", finding.peer_site], ["Stack", finding.stack]]),
    links: [],
  };
}
