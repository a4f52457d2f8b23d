// Drawing the images in their groups, and moving the cursor among them.

import { byId, element, fill, percent } from "./dom.js";
import { cards, groupOf, isOpen, session, wordsFor } from "./session.js";
import { drafts, labelOf } from "./tags.js";

const figures = new WeakMap(); // each card's element is made once, so that its image loads once

function figureOf(card, actions) {
  if (!figures.has(card)) {
    const image = element("img", { loading: "lazy", src: `image/small/${card.id}`, alt: card.name });
    image.onerror = () => image.replaceWith(element("span.unreadable.muted", {}, "Cannot be shown"));
    const properties = { title: card.name, onclick: (event) => actions.select(card, event), ondblclick: actions.enlarge };
    const guess = card.confidence ? percent(card.confidence) : card.guess && `${wordsFor(card.guess)}?`;
    const caption = element(
      "figcaption", {}, element("span", {}, card.name.split(/[/\\]/).at(-1)), guess && element("b", {}, guess));
    figures.set(card, element("figure.card", properties, image, element("span.badge"), caption));
  }
  return figures.get(card);
}

function markInWords(card) {
  if (drafts.has(card.id)) return `${wordsFor(labelOf(drafts.get(card.id).names))} ↵`;
  if (card.saving) return "Saving…";
  const more = card.unknown ? `; ${wordsFor(card.unknown)}?` : card.confirmed ? ", confirmed" : "";
  return card.label ? `✓ ${wordsFor(card.label)}${more}` : card.skipped ? "Skipped" : "";
}

/** Whether its middle lies within the part of the page that shows the cards. */
export function isOnScreen(card) {
  const { top, height } = figures.get(card).getBoundingClientRect();
  const frame = document.querySelector("main").getBoundingClientRect();
  return top + height / 2 > Math.max(0, frame.top) && top + height / 2 < Math.min(innerHeight, frame.bottom);
}

function section(group, actions) {
  const accept = group.guess && element("button", { onclick: () => actions.accept(group) }, "Accept");
  return element(
    session.view === "label" ? "section" : "section.wide",
    {},
    element("h2", {}, group.guess ? `${group.title}?` : group.title, accept),
    group.hint && element("p.muted", {}, group.hint),
    element("div.cards", {}, ...group.cards.map((card) => figureOf(card, actions))),
  );
}

function emptyView() {
  const { groups, view, state } = session;
  let words = [session.failure ? "" : "Loading…", ""];
  if (groups && view === "label") {
    words = ["No image is left to label", "Review the labels with V, or train the final model with T."];
  } else if (groups && view === "all") {
    words = ["No such images", "Choose another filter above."];
  } else if (groups) {
    const why = state.trained_on ? "No label is in doubt, and no image stands out." : "This fills once the model has learnt from a few labels.";
    words = ["Nothing to review", why];
  }
  return element("div.empty", {}, element("h2", {}, words[0]), element("p.muted", {}, words[1]));
}

let drawn = { groups: undefined, titles: "", current: null };

export function drawCards(actions) {
  const { groups, current } = session;
  const titles = JSON.stringify([groups?.map((group) => group.title), session.state.trained_on > 0]);
  if (groups !== drawn.groups || titles !== drawn.titles) {
    const parts = groups?.length ? groups.map((group) => section(group, actions)) : [emptyView()];
    byId("cards").replaceChildren(...parts);
  }
  for (const card of cards()) {
    const figure = figures.get(card);
    const badge = figure.querySelector(".badge");
    Object.assign(badge, { textContent: markInWords(card), hidden: !markInWords(card) });
    badge.classList.toggle("quiet", Boolean(card.saving || card.unknown) || drafts.has(card.id) || !card.label);
    figure.classList.toggle("selected", session.selected.has(card));
    figure.ariaCurrent = card === current;
  }
  if (current && current !== drawn.current) {
    const figure = figures.get(current);
    if (groupOf(current).guess) figure.closest("section").scrollIntoView({ block: "nearest" });
    figure.scrollIntoView({ block: "nearest" });
  }
  drawn = { groups, titles, current };

  const large = byId("large");
  large.firstElementChild.hidden = !current;
  if (large.open && current) {
    const source = `image/large/${current.id}`;
    // A new element is blank until it loads, where the old one would go on showing the last image.
    const old = large.firstElementChild;
    if (old.getAttribute("src") !== source) old.replaceWith(element("img", { src: source, alt: "" }));
    const guess = current.guess && `The model's guess: ${wordsFor(current.guess)}`;
    const words = [current.name, markInWords(current), guess].filter(Boolean).join("  ·  ");
    fill(large.lastElementChild, words, () => [words]);
  }
}

/** The card to go to after the current one has had its answer. With none, keys do nothing. */
export function nextCard() {
  const all = cards();
  const at = all.indexOf(session.current);
  if (session.view !== "label") return all[at + 1] ?? session.current;
  const open = [...all.slice(at + 1), ...all.slice(0, at)].filter(isOpen);
  return open.find((card) => groupOf(card) === groupOf(session.current)) ?? open[0] ?? null;
}

export function cardTowards(key) {
  const all = cards();
  const at = all.indexOf(session.current);
  if (key === "ArrowLeft" || key === "ArrowRight") return all[at + (key === "ArrowRight" ? 1 : -1)];
  const here = figures.get(session.current).getBoundingClientRect();
  const sign = key === "ArrowDown" ? 1 : -1;
  const offsets = all.map((card) => {
    const there = figures.get(card).getBoundingClientRect();
    return { card, along: sign * (there.top - here.top), across: Math.abs(there.left - here.left) };
  });
  const ahead = offsets.filter(({ along }) => along > here.height / 2);
  return ahead.sort((a, b) => a.along + a.across / 4 - b.along - b.across / 4)[0]?.card;
}
