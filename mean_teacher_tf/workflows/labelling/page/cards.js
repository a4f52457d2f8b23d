// Drawing the images in their groups, and moving the cursor among them.

import { byId, element, fill, percent } from "./dom.js";
import { cards, isOpen, session, wordsFor } from "./session.js";
import { labelOf } from "./tags.js";

const figures = new WeakMap(); // each card's element is made once, so that its image loads once

function figureOf(card, actions) {
  if (!figures.has(card)) {
    const image = element("img", { src: `image/small/${card.id}`, alt: card.name });
    image.onerror = () => image.replaceWith(element("span.unreadable.muted", {}, "Cannot be shown"));
    const properties = { title: card.name, onclick: () => actions.select(card), ondblclick: actions.enlarge };
    const guess = card.confidence ? percent(card.confidence) : card.guess && `${wordsFor(card.guess)}?`;
    const caption = element(
      "figcaption", {}, element("span", {}, card.name.split(/[/\\]/).at(-1)), guess && element("b", {}, guess));
    figures.set(card, element("figure.card", properties, image, element("span.badge"), caption));
  }
  return figures.get(card);
}

export function markInWords(card) {
  if (card.draft) return `${wordsFor(labelOf(card.draft))} ↵`;
  if (card.saving) return "Saving…";
  return card.label ? `✓ ${wordsFor(card.label)}` : card.skipped ? "Skipped" : "";
}

function section(group, actions) {
  const accept = group.guess && element("button", { onclick: () => actions.accept(group) }, "Accept");
  return element(
    session.view === "review" ? "section.wide" : "section",
    {},
    element("h2", {}, group.guess ? `${group.title}?` : group.title, accept),
    group.hint && element("p.muted", {}, group.hint),
    element("div.cards", {}, ...group.cards.map((card) => figureOf(card, actions))),
  );
}

function emptyView() {
  const { groups, view, state } = session;
  let words = ["Loading…", ""];
  if (groups && view === "label") {
    words = ["No image is left to label", "Review the labels with V, or train the final model with T."];
  } else if (groups) {
    const why = state.trained_on ? "The model agrees with every label so far." : "This fills once the model has learnt from a few labels.";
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
    badge.classList.toggle("quiet", Boolean(card.saving || card.draft) || !card.label);
    figure.ariaCurrent = card === current;
  }
  if (current && current !== drawn.current) figures.get(current).scrollIntoView({ block: "nearest" });
  drawn = { groups, titles, current };

  const large = byId("large");
  large.firstElementChild.hidden = !current;
  if (large.open && current) {
    const source = `image/large/${current.id}`;
    // A new element is blank until it loads, where the old one would go on showing the last image.
    const old = large.firstElementChild;
    if (old.getAttribute("src") !== source) old.replaceWith(element("img", { src: source, alt: "" }));
    const words = [current.name, markInWords(current)].filter(Boolean).join("   ");
    fill(large.lastElementChild, words, () => [words]);
  }
}

/** The card to go to after the current one has had its answer. With none, keys do nothing. */
export function nextCard() {
  const all = cards();
  const at = all.indexOf(session.current);
  if (session.view === "review") return all[at + 1] ?? session.current;
  return [...all.slice(at + 1), ...all.slice(0, at)].find(isOpen) ?? null;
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
