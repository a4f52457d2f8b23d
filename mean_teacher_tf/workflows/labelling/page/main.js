// What each key and button does.

import { cardTowards, drawCards, nextCard } from "./cards.js";
import { byId, element, fill } from "./dom.js";
import { drawClasses, drawFinal, drawHeader, drawModel } from "./panels.js";
import * as server from "./session.js";
import { NONE, draftOf, labelOf, toggle } from "./tags.js";

const { session } = server;
const GLANCE_MILLISECONDS = 200; // a key that comes sooner was not meant for the new images
const FIRST_CLASS = "Start by naming the class of the outlined image. After that, one key labels an image.";
const FIRST_TAG = "Start by naming a tag of the outlined image. Keys switch tags on and off, and Enter saves them.";

function select(card) {
  session.current = card ?? session.current;
  draw();
}

function answer(label, skipped = false) {
  if (!session.current || performance.now() - session.shownAt < GLANCE_MILLISECONDS) return;
  const keepsLabel = skipped && (session.current.saving ?? session.current).label;
  if (!keepsLabel) server.mark([session.current], label, skipped);
  if (label || skipped) moveOn();
}

/** A class's key or button. A tag is switched on or off, and the cursor stays. */
function give(name) {
  if (!session.state.has_tags) return answer(name);
  if (session.current) toggle(session.current, name);
  draw();
}

/** With tags, Enter saves the one image: its draft, or else the model's guess. */
function enter() {
  const card = session.current;
  if (!session.state?.has_tags || !card) return accept();
  const names = card.draft ?? (session.view === "review" && card.guess ? null : draftOf(card));
  return names ? answer(labelOf(names)) : session.view === "review" && accept();
}

function moveOn() {
  session.current = nextCard();
  draw();
}

/** Give the guess to those in the group that have had no other answer. */
function accept(group = session.groups?.find((each) => each.cards.includes(session.current))) {
  const isSingle = session.view === "review" || byId("large").open;
  if (isSingle) return session.current?.guess && answer(session.current.guess);
  const open = group?.guess ? group.cards.filter((card) => server.isOpen(card) && !card.draft) : [];
  if (!open.length) return;
  server.mark(open, group.guess);
  session.current = group.cards.at(-1);
  moveOn();
}

function enlarge() {
  if (byId("large").open) byId("large").close();
  else if (session.current) byId("large").showModal();
  draw();
}

function askName(renaming) {
  const card = session.current;
  const hasTags = session.state?.has_tags;
  if (renaming ? !session.classes.length : !card) return;
  const options = () => session.classes.map((name) => new Option(name, name));
  byId("naming-title").textContent = renaming ? "Rename a class" : `Give this image a ${hasTags ? "tag" : "class"}`;
  byId("name").pattern = hasTags ? "(?!\\s*[Nn][Oo][Nn][Ee]\\s*$)[^,;\\|]*[^,;\\|\\s][^,;\\|]*" : ".*\\S.*";
  byId("name").title = hasTags ? "A name without commas, semicolons or bars, and other than none" : "";
  byId("naming-hint").textContent = renaming
    ? "With the name of another class, the two become one."
    : "Type a new name, or one that you have used.";
  byId("old-name-field").hidden = !renaming;
  byId("old-name").replaceChildren(...options());
  byId("known-names").replaceChildren(...options());
  byId("name").value = "";
  byId("naming").showModal();
  byId(renaming ? "old-name" : "name").focus();
  byId("naming").firstElementChild.onsubmit = () => {
    const name = byId("name").value.trim();
    if (renaming) server.rename(byId("old-name").value, name);
    else if (hasTags) card.draft = [...new Set([...(draftOf(card) ?? []), server.withKey(name)])];
    else server.markByName(card, name);
    if (!renaming && !hasTags && card === session.current) moveOn();
    draw();
  };
}

function notices() {
  const { state, failure, notice, offline } = session;
  const line = (kind, text, button) => text && element(`p.notice.${kind}`, {}, element("span", {}, text), button);
  const folders = state?.folders ?? [];
  const named = folders.slice(0, 5).join(", ") + (folders.length > 5 ? ", …" : "");
  const isNew = state && !session.classes.length && session.view === "label" && server.cards().length > 0;
  fill(byId("notices"), [offline, failure, notice, state?.fault, folders, isNew], () => [
    offline && line("bad", "The server has stopped, so nothing more can be saved. All that shows a tick is in the table. Run the command again, and open its new address."),
    state?.fault && line("bad", `The table cannot be read, so nothing is saved until it is mended. ${state.fault}`),
    !state?.fault && line("bad", failure),
    line("", notice),
    isNew && line("", state.has_tags ? FIRST_TAG : FIRST_CLASS,
      element("button", { onclick: () => askName(false) }, state.has_tags ? "Name a tag " : "Name a class ", element("kbd", {}, "N"))),
    isNew && folders.length > 0 && line("", `The images lie in ${folders.length} folders: ${named}. Are those their classes?`,
      element("button", { onclick: server.useFolders }, "Use them as labels ", element("kbd", {}, "F"))),
  ]);
}

function draw() {
  notices();
  if (!session.state) return;
  drawHeader();
  drawClasses(give);
  drawModel(() => server.tell("retry"));
  drawFinal();
  drawCards({ select, accept, enlarge });
}

const switchView = () => server.show(session.view === "label" ? "review" : "label");
const openFinal = () => session.state && byId("final").showModal();
const KEYS = {
  Enter: enter,
  "-": () => session.state?.has_tags && answer(NONE),
  " ": enlarge,
  Backspace: () => answer(""),
  Delete: () => answer(""),
  n: () => askName(false),
  r: () => askName(true),
  s: () => answer("", true),
  t: openFinal,
  u: server.undo,
  v: switchView,
};

function actionFor(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (key.startsWith("Arrow") && !hasModifier) return () => session.current && select(cardTowards(key));
  if (event.repeat) return null; // a key that is held down must not label images unseen
  if (hasModifier) return key === "z" && !event.altKey && !event.shiftKey ? server.undo : null;
  if (["Enter", " "].includes(key) && event.target.closest("button, a")) return null;
  if (key === "f" && !session.classes.length && session.state?.folders.length) return server.useFolders;
  return KEYS[key] ?? (server.classOf(key) && (() => give(server.classOf(key))));
}

document.addEventListener("keydown", (event) => {
  const action = !byId("naming").open && !byId("final").open && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

// After a click with the mouse, Enter and Space belong to the images again.
document.addEventListener("click", (event) => {
  if (event.detail && !document.querySelector("dialog[open]")) byId("cards").focus({ preventScroll: true });
});
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclose = () => byId("cards").focus({ preventScroll: true });
  dialog.querySelector("[data-close]")?.addEventListener("click", () => dialog.close());
}
window.addEventListener("beforeunload", (event) => (session.unsaved || server.cards().some((card) => card.draft)) && event.preventDefault());

const BUTTONS = {
  "show-label": () => server.show("label"),
  "show-review": () => server.show("review"),
  "open-final": openFinal,
  "new-class": KEYS.n,
  rename: KEYS.r,
  accept: KEYS.Enter,
  none: KEYS["-"],
  enlarge,
  large: enlarge,
  skip: KEYS.s,
  clear: KEYS.Delete,
  undo: server.undo,
  train: () => server.tell("train"),
};
for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = () => action();

session.onChange = draw;
server.poll();
