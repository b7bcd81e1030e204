// The state that views share. The page is a function of it: change it, then call `renderPage`.

/**
 * `connection` is "starting", "ok", "offline", "unauthorized", "forbidden" or "failed", and `error` is why it is not
 * "ok". `now`, `about`, `people` and `recent` are the daemon's latest responses. `layoutRevision` changes when the user
 * closes a dialog or navigates, which is when a list may be reordered.
 */
export const state = {
  connection: "starting",
  error: null,
  now: null,
  about: null,
  people: null,
  recent: null,
  layoutRevision: 0,
};

let renderer = () => {};

export function setRenderer(newRenderer) {
  renderer = newRenderer;
}

/** Updates the DOM in place, synchronously. An element whose type and key are unchanged is never replaced. */
export const renderPage = () => renderer();

export const getPeople = () => state.people?.speakers ?? [];
export const getDecisions = () => state.recent?.decisions ?? [];

/** Returns those of `people` whose name contains `query`, ignoring case. */
export const searchPeople = (query, people = getPeople()) =>
  people.filter(({ name }) => name.toLowerCase().includes(query.trim().toLowerCase()));

/** Returns the person called `name`, ignoring case and spacing as the store does, or undefined. */
export function findPerson(name) {
  const normalize = (text) => text.normalize("NFKC").toLowerCase().replaceAll("’", "'").trim().split(/\s+/).join(" ");
  return getPeople().find((person) => normalize(person.name) === normalize(name));
}

/** Returns the person who has the recording `recordingId`, or undefined. */
export const findOwner = (recordingId) =>
  getPeople().find((person) => person.recordings.some(({ id }) => id === recordingId));

/** Returns whether the daemon still has the audio of the utterance `id`. */
export const hasAudio = (id) => getDecisions().some(({ utterance, audio }) => utterance === id && audio);

/** Returns the health problems of all nodes that have one of `codes`. */
export const getProblems = (...codes) =>
  state.now.nodes.flatMap((node) => node.problems).filter(({ code }) => codes.includes(code));
