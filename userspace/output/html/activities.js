// What a thread can be doing, as docs/time.md defines it.

export const ACTIVITIES = [
  { tone: "ops", title: "Ops", hint: "running PyTorch's ops" },
  { tone: "python", title: "Python", hint: "running Python, or native code outside ops" },
  { tone: "data", title: "Data", hint: "waiting for a DataLoader's batch" },
  { tone: "gil", title: "GIL", hint: "waiting for the GIL" },
  { tone: "gc", title: "GC", hint: "collecting garbage" },
  { tone: "compiling", title: "Compiling", hint: "in torch.compile" },
  { tone: "queued", title: "Queued", hint: "waiting for a processor" },
  { tone: "throttled", title: "Throttled", hint: "held back by a cgroup's quota" },
  { tone: "blocked", title: "Blocked", hint: "sleeping or waiting" },
  { tone: "native", title: "Native", hint: "running outside ops, with no Python" },
];

/** Of all the rows together. @param {Activities[]} rows */
export function activityParts(...rows) {
  return ACTIVITIES.map((activity) => ({
    ...activity,
    amount: rows.reduce((total, row) => total + row[`${activity.tone}_ns`], 0),
  }));
}

/** @param {string} tone */
export function activityTitle(tone) {
  return ACTIVITIES.find((activity) => activity.tone === tone)?.title ?? tone;
}
