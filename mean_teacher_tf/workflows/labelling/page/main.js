// What each key and button does.

import { cardTowards, drawCards, nextCard } from "./cards.js";
import { byId, element, fill } from "./dom.js";
import { drawClasses, drawFinal, drawHeader, drawModel } from "./panels.js";
import * as server from "./session.js";

const { session } = server;
const GLANCE_MILLISECONDS = 200; // a key that comes sooner was not meant for the new images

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

function moveOn() {
  session.current = nextCard();
  draw();
}

/** Give the guess to those in the group that have had no other answer. */
function accept(group = session.groups?.find((each) => each.cards.includes(session.current))) {
  const isSingle = session.view === "review" || byId("large").open;
  if (isSingle) return session.current?.guess && answer(session.current.guess);
  const open = group?.guess ? group.cards.filter(server.isOpen) : [];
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
  if (renaming ? !session.classes.length : !card) return;
  const options = () => session.classes.map((name) => new Option(name, name));
  byId("naming-title").textContent = renaming ? "Rename a class" : "Give this image a class";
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
    else server.markByName(card, name);
    if (!renaming && card === session.current) moveOn();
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
    isNew && line("", "Start by naming the class of the outlined image. After that, one key labels an image.",
      element("button", { onclick: () => askName(false) }, "Name a class ", element("kbd", {}, "N"))),
    isNew && folders.length > 0 && line("", `The images lie in ${folders.length} folders: ${named}. Are those their classes?`,
      element("button", { onclick: server.useFolders }, "Use them as labels ", element("kbd", {}, "F"))),
  ]);
}

function draw() {
  notices();
  if (!session.state) return;
  drawHeader();
  drawClasses(answer);
  drawModel(() => server.tell("retry"));
  drawFinal();
  drawCards({ select, accept, enlarge });
}

const switchView = () => server.show(session.view === "label" ? "review" : "label");
const openFinal = () => session.state && byId("final").showModal();
const KEYS = {
  Enter: () => accept(),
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
  return KEYS[key] ?? (server.classOf(key) && (() => answer(server.classOf(key))));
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
window.addEventListener("beforeunload", (event) => session.unsaved && event.preventDefault());

const BUTTONS = {
  "show-label": () => server.show("label"),
  "show-review": () => server.show("review"),
  "open-final": openFinal,
  "new-class": KEYS.n,
  rename: KEYS.r,
  accept: KEYS.Enter,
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
