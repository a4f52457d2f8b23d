// What this tab knows, and every request to the server. Nothing here draws.

import { counted } from "./dom.js";
import { groupsOfAll, groupsOfBatch, groupsOfReview } from "./groups.js";
import { drafts, inWords, renameInDrafts } from "./tags.js";

const CLASS_KEYS = "1234567890abcdefghijklmopqwxyz"; // n, r, s, t, u and v do other things
const POLL_MILLISECONDS = 1000;

export const session = {
  state: null, // the server's last answer
  view: "label", // or review, or all
  filter: { kind: "all", value: "", start: 0 }, // of the view of all images
  page: null, // where its cards lie among all that pass the filter
  groups: null, // null while they load
  current: null, // the card under the cursor
  selected: new Set(), // cards, if there are several
  passed: new Set(), // the ids of images with an unknown tag that were skipped
  get classes() {
    return (this.state?.keys ?? []).filter(Boolean);
  },
  shownAt: 0, // when these cards came
  undos: [],
  unsaved: 0,
  failure: "",
  notice: "",
  offline: false,
  onChange: () => {},
};

export const cards = () => (session.groups ?? []).flatMap((group) => group.cards);
export const groupOf = (card) => session.groups?.find((group) => group.cards.includes(card));
export const chosen = () => (session.selected.size ? [...session.selected] : [session.current].filter(Boolean));
export const keyOf = (name) => CLASS_KEYS[session.state.keys.indexOf(name)];
export const classOf = (key) => session.state?.keys[CLASS_KEYS.indexOf(key)];
export const wordsFor = (label) => (session.state?.has_tags ? inWords(label) : label);
export const knownAs = (name) => session.classes.find((each) => each.toLowerCase() === name.toLowerCase());

export function isOpen(card) {
  const isAnswered = card.unknown ? session.passed.has(card.id) : card.label || card.skipped;
  return !isAnswered && !card.saving;
}

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  let response;
  try {
    response = await fetch(`api/${path}`, body ? { ...post, body: JSON.stringify(body) } : {});
  } catch {
    response = null;
  }
  session.offline = !response || response.status === 403;
  if (session.offline) throw new Error("The server does not answer.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// Requests go one after another, so that the table takes changes in the order they were made.
let queue = Promise.resolve();

function inTurn(job) {
  queue = queue.then(job).catch((error) => {
    if (!session.offline) session.failure = error.message;
  }).then(session.onChange);
  return queue;
}

async function readState() {
  const state = await request(`state?ids=${cards().map((card) => card.id)}`);
  if (session.state && state.restored > session.state.restored) {
    session.notice = "The table was saved elsewhere without some labels from this page. They are back in it.";
  }
  session.state = state;
  for (const card of cards()) Object.assign(card, state.marks[card.id]);
}

async function readCards(wantedId) {
  const { view, filter } = session;
  const answer = await {
    label: () => request("batch", { passed: [...session.passed] }),
    review: () => request("review"),
    all: () => request("browse", filter),
  }[view]();
  await readState();
  if (view !== session.view || filter !== session.filter) return;
  const groups = {
    label: () => groupsOfBatch(answer.cards, wordsFor),
    review: () => groupsOfReview(answer),
    all: () => groupsOfAll(answer, filter),
  }[view]();
  session.groups = groups.filter((group) => group.cards.length);
  session.page = view === "all" ? answer : null;
  session.current = cards().find((card) => card.id === wantedId) ?? cards()[0] ?? null;
  session.selected.clear();
  session.shownAt = performance.now();
}

/** Read the state again, and the next images once these are done. */
async function catchUp(wantedId, isOutdated = false) {
  await readState();
  const isLabelling = session.view === "label";
  const isLeft = (card) => !isLabelling || isOpen(card) || drafts.has(card.id);
  const isDone = session.view === "all" ? !session.groups && !session.failure : !cards().some(isLeft);
  const isElsewhere = isLabelling && wantedId && !cards().some((card) => card.id === wantedId);
  if (!session.unsaved && (isDone || isElsewhere || isOutdated)) await readCards(wantedId ?? session.current?.id);
  else session.current = cards().find((card) => card.id === wantedId) ?? session.current ?? cards().find(isOpen);
}

/** Send a change. `send` may add to the server's answer a card to move to, or the names of a renaming. */
function save(send, after = () => {}) {
  session.unsaved += 1;
  session.failure = session.notice = "";
  session.onChange();
  return inTurn(async () => {
    let answer;
    try {
      answer = await send();
    } catch (error) {
      throw new Error(`Not saved. ${error.message}`);
    } finally {
      session.unsaved -= 1;
      after(answer);
    }
    if (answer.undo?.length) session.undos.push({ changes: answer.undo, renamed: answer.renamed });
    if (answer.renamed) renameInDrafts(...answer.renamed);
    if (answer.conflicts?.length) {
      session.notice = "That image had been labelled elsewhere meanwhile, so its label is kept. Change it again to overrule that.";
    }
    await catchUp(answer.moveTo, Boolean(answer.renamed));
  });
}

/** `answerFor(card)` gives its label, and whether it is skipped or confirmed. */
export function mark(some, answerFor) {
  const pending = some.map((card) => ({ skipped: false, confirmed: false, unknown: "", ...answerFor(card) }));
  const unsent = some.map((card) => drafts.get(card.id));
  const changes = some.map((card, i) => ({ id: card.id, ...pending[i], was: unsent[i]?.was ?? (card.saving ?? card).label }));
  some.forEach((card, i) => {
    card.saving = pending[i];
    drafts.delete(card.id);
  });
  return save(() => request("change", { changes }), (answer) => {
    some.forEach((card, i) => {
      if (answer && !answer.conflicts.includes(card.id)) Object.assign(card, pending[i]);
      if (card.saving === pending[i]) card.saving = null;
      if (!answer && unsent[i]) drafts.set(card.id, unsent[i]);
    });
    if (!answer) session.current = some[0];
  });
}

function undoneInWords({ changes, renamed }) {
  if (renamed) return `Undone: ${renamed[1]} is ${renamed[0]} again.`;
  const relabelled = changes.filter((each) => each.label !== each.was);
  if (relabelled.length > 1) return `Undone, for ${counted(relabelled.length, "image")}.`;
  const { name, label, skipped } = relabelled[0] ?? changes[0];
  return `Undone: ${name} ${label ? `is ${wordsFor(label)}` : skipped ? "is skipped" : "has no label"}.`;
}

export function undo() {
  return save(async () => {
    if (!session.undos.length) return {};
    const { changes, renamed } = session.undos.at(-1);
    const { conflicts } = await request("change", { changes, is_undo: true });
    session.notice = undoneInWords(session.undos.pop());
    const isShown = cards().some((card) => card.id === changes[0].id);
    const waitsAgain = !changes[0].label && !changes[0].skipped;
    return { conflicts, renamed: renamed?.toReversed(), moveTo: isShown || waitsAgain ? changes[0].id : undefined };
  });
}

export function rename(old, name) {
  return save(async () => ({ ...(await request("rename", { old, new: name })), renamed: [old, name] }));
}

export function show(view, filter = session.filter) {
  Object.assign(session, { view, filter, groups: null, page: null, current: null, failure: "" });
  session.selected.clear();
  session.onChange();
  return inTurn(() => session.groups ?? readCards()); // a request before it may have brought them
}

export const useFolders = () => save(() => request("folders", {}));
export const tell = (action, body = {}) => inTurn(() => request(action, body).then(readState));

export async function poll() {
  await inTurn(() => catchUp());
  setTimeout(poll, POLL_MILLISECONDS);
}
