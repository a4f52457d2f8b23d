// What each key and button does.

import { accept, answer, confirm, enter, give, select, selectAll, skip } from "./answers.js";
import { cardTowards, drawCards } from "./cards.js";
import { byId, element, fill } from "./dom.js";
import { askName, askRename } from "./naming.js";
import { classesFound, drawBrowsing, drawClasses, drawFinal, drawHeader, drawModel } from "./panels.js";
import * as server from "./session.js";
import { NONE, drafts } from "./tags.js";
import { askWhy, drawWhy } from "./why.js";

const { session } = server;
const DOUBLE_MILLISECONDS = 400; // a second Enter that comes sooner is part of the first
const VIEWS = ["label", "review", "all"];
const FIRST_CLASS = "Start by naming the class of the outlined image. After that, one key labels an image.";
const FIRST_TAG = "Start by naming a tag of the outlined image. Keys switch tags on and off, and Enter saves them.";

function enlarge() {
  if (byId("large").open) byId("large").close();
  else if (session.current) byId("large").showModal();
  draw();
}

function explain() {
  if (!session.current) return;
  if (!byId("large").open) enlarge();
  askWhy();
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
      element("button", { onclick: askName }, state.has_tags ? "Name a tag " : "Name a class ", element("kbd", {}, "N"))),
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
  drawBrowsing();
  drawCards({ select, accept, enlarge });
  drawWhy();
}

const switchView = () => server.show(VIEWS[(VIEWS.indexOf(session.view) + 1) % VIEWS.length]);
const browse = (kind, value = "", start = 0) => server.show("all", { kind, value, start });
const turnPage = (by) => browse(session.filter.kind, session.filter.value, session.page.start + by * session.page.page_size);
const openFinal = () => session.state && byId("final").showModal();
const KEYS = {
  Enter: enter,
  "-": () => session.state?.has_tags && answer(NONE),
  "=": confirm,
  "+": () => session.current && browse("like", session.current.id),
  "/": () => byId("find-class").focus(),
  "?": explain,
  " ": enlarge,
  Backspace: () => answer(""),
  Delete: () => answer(""),
  n: askName,
  r: askRename,
  s: skip,
  t: openFinal,
  u: server.undo,
  v: switchView,
};

function actionFor(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (key.startsWith("Arrow") && !hasModifier) return () => session.current && select(cardTowards(key), event);
  if (event.repeat) return null; // a key that is held down must not label images unseen
  if (hasModifier && key === "a" && session.view === "all") return selectAll;
  if (hasModifier) return key === "z" && !event.altKey && !event.shiftKey ? server.undo : null;
  if (["Enter", " "].includes(key) && event.target.closest("button, a")) return null;
  if (key === "f" && !session.classes.length && session.state?.folders.length) return server.useFolders;
  return KEYS[key] ?? (server.classOf(key) && (() => give(server.classOf(key))));
}

const focusCards = () => byId("cards").focus({ preventScroll: true });
let lastKey = {};

document.addEventListener("keydown", (event) => {
  const isDouble = event.key === "Enter" && lastKey.key === "Enter" && event.timeStamp - lastKey.timeStamp < DOUBLE_MILLISECONDS;
  lastKey = event;
  if (isDouble) return event.preventDefault();
  const isTyping = event.target.closest("input, select") || byId("naming").open || byId("final").open;
  const action = !isTyping && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

// A double click acts once: its second click would land on whatever has come next.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.stopPropagation();
}, { capture: true });

// After a click with the mouse, Enter and Space belong to the images again.
document.addEventListener("click", (event) => {
  if (event.detail && !document.querySelector("dialog[open]") && !event.target.closest("input, select")) focusCards();
});

byId("find-class").oninput = draw;
byId("find-class").onkeydown = (event) => {
  if (!["Enter", "Escape"].includes(event.key)) return;
  const [first] = classesFound();
  if (event.key === "Enter" && event.target.value.trim() && first) give(first);
  event.target.value = "";
  focusCards();
  draw();
};
byId("filter").onchange = (event) => {
  browse(...JSON.parse(event.target.value));
  focusCards();
};
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclose = focusCards;
  dialog.querySelector("[data-close]")?.addEventListener("click", () => dialog.close());
}
window.addEventListener("beforeunload", (event) => (session.unsaved || drafts.size) && event.preventDefault());

const BUTTONS = {
  "show-label": () => server.show("label"),
  "show-review": () => server.show("review"),
  "show-all": () => browse("all"),
  "select-all": selectAll,
  previous: () => turnPage(-1),
  next: () => turnPage(1),
  confirm,
  alike: KEYS["+"],
  "open-final": openFinal,
  "new-class": KEYS.n,
  rename: KEYS.r,
  accept: KEYS.Enter,
  none: KEYS["-"],
  enlarge,
  explain,
  large: enlarge,
  skip: KEYS.s,
  clear: KEYS.Delete,
  undo: server.undo,
  train: () => server.tell("train"),
};
for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = () => action();

session.onChange = draw;
server.poll();
