// What this tab knows, and every request to the server. Nothing here draws.

import { inWords } from "./tags.js";

const CLASS_KEYS = "1234567890abcdefghijklmopqwxyz"; // n, r, s, t, u and v do other things
const POLL_MILLISECONDS = 1000;

export const session = {
  state: null, // the server's last answer
  view: "label",
  groups: null, // [{title, hint, guess, cards}], or null while they load
  current: null, // the card under the cursor
  slots: JSON.parse(sessionStorage.getItem("slots") ?? "[]"), // the class of each key, or null
  get classes() {
    return this.slots.filter(Boolean);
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
export const keyOf = (name) => CLASS_KEYS[session.slots.indexOf(name)];
export const classOf = (key) => session.slots[CLASS_KEYS.indexOf(key)];
export const wordsFor = (label) => (session.state?.has_tags ? inWords(label) : label);
export const isOpen = (card) => !card.label && !card.skipped && !card.saving;

async function request(path, body) {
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

/** A class keeps its key when others come or go, so a key never changes its meaning. */
function setSlots(slots) {
  session.slots = slots.map((name, i) => (slots.indexOf(name) === i ? name : null));
  sessionStorage.setItem("slots", JSON.stringify(session.slots));
}

async function readState() {
  const state = await request(`state?ids=${cards().map((card) => card.id)}`);
  const added = state.classes.map(([name]) => name).filter((name) => !session.slots.includes(name));
  setSlots([...session.slots, ...added]);
  if (session.state && state.restored > session.state.restored) {
    session.notice = "The table was saved elsewhere without some labels from this page. They are back in it.";
  }
  session.state = state;
  for (const card of cards()) Object.assign(card, state.marks[card.id]);
}

function groupsOfBatch(batch) {
  const guesses = [...new Set(batch.map((card) => card.guess).filter(Boolean))].sort();
  const guessed = guesses.map((guess) => ({
    title: wordsFor(guess),
    guess,
    cards: batch.filter((card) => card.guess === guess).sort((a, b) => b.confidence - a.confidence),
  }));
  const others = batch.filter((card) => !card.guess);
  return [
    ...guessed.sort((a, b) => b.cards.length - a.cards.length),
    {
      title: "Chosen for variety",
      hint: "Each stands for many images like it.",
      cards: others.filter((card) => !card.random),
    },
    {
      title: "Picked at random",
      hint: "These measure the model, so they show no guess.",
      cards: others.filter((card) => card.random),
    },
  ];
}

function groupsOfReview({ doubtful, unfamiliar }) {
  return [
    {
      title: "Doubtful labels",
      hint: "A model that had not seen these labels disagrees with them. Correct any that are wrong.",
      cards: doubtful,
    },
    {
      title: "Unfamiliar images",
      hint: "These are the least like all the others. They may need a label, a new class, or none.",
      cards: unfamiliar,
    },
  ];
}

async function readCards(wantedId) {
  const view = session.view;
  const answer = await (view === "label" ? request("batch", {}) : request("review"));
  await readState();
  if (view !== session.view) return;
  const groups = view === "label" ? groupsOfBatch(answer.cards) : groupsOfReview(answer);
  session.groups = groups.filter((group) => group.cards.length);
  session.current = cards().find((card) => card.id === wantedId) ?? cards()[0] ?? null;
  session.shownAt = performance.now();
}

/** Read the state again, and the next images once these are done. */
async function catchUp(wantedId, isOutdated = false) {
  await readState();
  const isDone = session.view === "label" ? !cards().some((card) => isOpen(card) || card.draft) : !cards().length;
  const isElsewhere = wantedId && !cards().some((card) => card.id === wantedId);
  if (!session.unsaved && (isDone || isElsewhere || isOutdated)) await readCards(wantedId ?? session.current?.id);
  else session.current = cards().find((card) => card.id === wantedId) ?? session.current ?? cards().find(isOpen);
}

/** Send a change. `send` adds to the server's answer a card to move to, or the slots before a renaming. */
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
    if (answer.undo?.length) session.undos.push({ changes: answer.undo, slots: answer.slots });
    if (answer.conflicts?.length) {
      session.notice = "That image had been labelled elsewhere meanwhile, so its label is kept. Change it again to overrule that.";
    }
    await catchUp(answer.moveTo, Boolean(answer.slots));
  });
}

export function mark(chosen, label, skipped = false) {
  const seen = chosen.map((card) => (card.saving ? card.saving.label : card.label));
  const pending = { label, skipped };
  for (const card of chosen) Object.assign(card, { saving: pending, draft: null });
  const changes = chosen.map((card, i) => ({ id: card.id, label, skipped, was: seen[i] }));
  return save(() => request("change", { changes }), (answer) => {
    for (const card of chosen) {
      if (answer && !answer.conflicts.includes(card.id)) Object.assign(card, pending);
      if (card.saving === pending) card.saving = null;
    }
    if (!answer) session.current = chosen[0];
  });
}

export function undo() {
  return save(async () => {
    if (!session.undos.length) return {};
    const { changes, slots } = session.undos.at(-1);
    const { conflicts } = await request("change", { changes });
    session.undos.pop();
    if (slots) setSlots([...slots, ...session.slots.slice(slots.length)]);
    const waitsAgain = !changes[0].label && !changes[0].skipped;
    return { conflicts, slots, moveTo: waitsAgain ? changes[0].id : undefined };
  });
}

export function rename(old, name) {
  return save(async () => {
    const answer = await request("rename", { old, new: name });
    const { slots } = session;
    const joined = slots.find((each) => each !== old && isSame(each, name)) ?? old;
    setSlots(slots.map((each) => (each === joined ? name : each === old ? null : each)));
    return { ...answer, slots };
  });
}

const isSame = (one, other) => one?.toLowerCase() === other.toLowerCase();

/** The class's name as it is spelt here. A new one gets a key. */
export function withKey(name) {
  const known = session.slots.find((each) => isSame(each, name));
  if (!known) setSlots([...session.slots, name]);
  return known ?? name;
}

/** A new class gets its key at once, and loses it again if the server refuses its name. */
export function markByName(card, name) {
  const known = session.slots.find((each) => isSame(each, name));
  if (known) return mark([card], known);
  setSlots([...session.slots, name]);
  return mark([card], name).then(() => {
    if (session.failure && session.slots.at(-1) === name) setSlots(session.slots.slice(0, -1));
    session.onChange();
  });
}

export function show(view) {
  Object.assign(session, { view, groups: null, current: null });
  session.onChange();
  return inTurn(readCards);
}

export const useFolders = () => save(() => request("folders", {}));
export const tell = (action) => inTurn(() => request(action, {}).then(readState));

export async function poll() {
  await inTurn(() => catchUp());
  setTimeout(poll, POLL_MILLISECONDS);
}
