// Moving the cursor, and giving answers for the images under it.

import { isOnScreen, nextCard } from "./cards.js";
import { byId } from "./dom.js";
import * as server from "./session.js";
import { draftOf, drafts, labelOf, setTag } from "./tags.js";

const { session } = server;
const GLANCE_MILLISECONDS = 200; // a key that comes sooner was not meant for the new images

let correcting = null; // the group in which a key last gave an answer, until the cursor is moved
let anchor = null; // where a selection with Shift starts

const hasBeenSeen = () => performance.now() - session.shownAt >= GLANCE_MILLISECONDS;

/** Among all images, Shift selects a range and Ctrl one more. */
export function select(card, { shiftKey, ctrlKey, metaKey } = {}) {
  if (!card) return;
  const all = server.cards();
  if (session.view === "all" && shiftKey) {
    anchor = all.includes(anchor) && session.selected.size ? anchor : session.current;
    const [from, to] = [all.indexOf(anchor), all.indexOf(card)].sort((a, b) => a - b);
    session.selected = new Set(all.slice(from, to + 1));
  } else if (session.view === "all" && (ctrlKey || metaKey)) {
    session.selected = new Set(server.chosen());
    if (!session.selected.delete(card)) session.selected.add(card);
  } else {
    session.selected.clear();
  }
  [session.current, correcting] = [card, null];
  session.onChange();
}

export function selectAll() {
  session.selected = new Set(server.cards());
  session.onChange();
}

function moveOn() {
  if (!session.selected.size) session.current = nextCard();
  session.onChange();
}

function answerWith(answerFor, some = server.chosen(), stays = false) {
  if (!server.chosen().length || !hasBeenSeen()) return;
  const group = server.groupOf(session.current);
  correcting = group?.guess ? group : null;
  if (some.length) server.mark(some, answerFor);
  if (!stays) moveOn();
}

export const answer = (label) => answerWith(() => ({ label }), server.chosen(), !label);
const labelled = (card) => (card.saving ?? card).label;

export function skip() {
  for (const card of server.chosen().filter((each) => each.unknown)) session.passed.add(card.id);
  answerWith(() => ({ label: "", skipped: true }), server.chosen().filter((card) => !labelled(card)));
}

export function confirm() {
  const some = server.chosen().filter(labelled);
  if (some.length) answerWith((card) => ({ label: labelled(card), unknown: card.unknown, confirmed: true }), some);
}

/** A class's key or button. A tag is switched on or off, and the cursor stays. */
export function give(name, isOn = !server.chosen().every((card) => draftOf(card)?.includes(name))) {
  if (!session.state.has_tags) return answer(name);
  for (const card of server.chosen()) setTag(card, name, isOn);
  session.onChange();
}

/** Give a group's guess to those of its images that are in sight and have had no other answer. */
export function accept(group) {
  correcting = null;
  const isLeft = (card) => server.isOpen(card) && !drafts.has(card.id) && isOnScreen(card);
  const open = group?.guess && hasBeenSeen() ? group.cards.filter(isLeft) : [];
  if (!open.length) return;
  server.mark(open, () => ({ label: group.guess }));
  session.current = open.at(-1);
  moveOn();
}

/** With tags it saves those that are switched on. Otherwise it accepts a guess that is shown. */
export function enter() {
  const { current, view, state } = session;
  if (state?.has_tags) {
    const some = server.chosen().filter(draftOf);
    const confirmed = view === "review";
    return some.length && answerWith((card) => ({ label: labelOf(draftOf(card)), confirmed }), some);
  }
  if (view === "review" || byId("large").open) return current?.guess && answer(current.guess);
  accept(correcting ?? server.groupOf(current));
}
