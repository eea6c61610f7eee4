// The ways a bar can look. `colour` names a variable in styles/colours.css.
// Hatching marks what was not observed: it is inferred, unknown, or no part of the run.

const solid = (colour) => ({ colour, hatched: false });
const hatched = (colour) => ({ colour, hatched: true });

const NAMED = {
  compute: solid("compute"),
  paused: hatched("paused"),
  local: solid("local"),
  post: solid("post"),
  completion: solid("completion"),
  polling: solid("polling"),
  blocking: solid("blocking"),
  region: solid("region"),
  stack: solid("stack"),
  kernel: solid("kernel"),
  transferring: solid("transferring"),
  copy: solid("copy"),
  posted: solid("posted"),
  stalled: solid("stalled"),
  moving: solid("moving"),
  complete: solid("complete"),
  inferredStalled: hatched("stalled"),
  inferredMoving: hatched("moving"),
  transfer: solid("transfer"),
  waiting: solid("waiting"),
  overhead: solid("overhead"),
  file_io: solid("file"),
  off_cpu: solid("off-cpu"),
  idle: solid("idle"),
  maybe_hidden: hatched("unknown"),
  maybe_polling: hatched("polling"),
  left_out: hatched("left-out"),
  hold: solid("left-out"),
  hidden: solid("hidden"),
  pathWork: solid("path"),
};

/** A thread's state -> its style. Those that are classes of the account look like them. */
export const STATE_STYLES = {
  working: "compute", spinning: "polling", "in MPI": "local", running: "maybe_hidden",
  "no CPU": "off_cpu", asleep: "idle", "waiting for a thread": "idle",
};

export const STYLES = Object.values(NAMED);
/** name -> position in STYLES */
export const STYLE = Object.fromEntries(Object.keys(NAMED).map((name, position) => [name, position]));
