// Beside the enlarged image: where the model looked, and the labelled images that are most alike.

import { byId, element, percent } from "./dom.js";
import { request, session, wordsFor } from "./session.js";

let explained = null; // the card that the panel is about

/** A heatmap takes seconds, so it is made only when asked for, and goes with its image. */
export function drawWhy() {
  if (byId("large").open && explained === session.current) return;
  explained = null;
  byId("why").replaceChildren();
}

export async function askWhy() {
  const card = (explained = session.current);
  const parts = await request(`why/${card.id}`).then(
    (answer) => panel(card, answer),
    (error) => [element("p", {}, error.message)],
  );
  if (explained === card) byId("why").replaceChildren(...parts);
}

function panel(card, { guess, confidence, nearest }) {
  const hint = element("p.muted", {}, "Hiding one part after another…");
  const heatmap = element("img.heatmap", { src: `heatmap/${card.id}?${Date.now()}`, alt: "" });
  heatmap.onload = () => (hint.textContent = "Hiding the coloured parts weakens that most. They should be on the subject.");
  heatmap.onerror = () => (hint.textContent = "The heatmap could not be made.");
  const figures = nearest.map((each) => element(
    "figure", { title: each.name },
    element("img", { src: `image/small/${each.id}`, alt: each.name }),
    element("figcaption", {}, wordsFor(each.label))));
  const title = guess ? `Why ${wordsFor(guess)} (${percent(confidence)})?` : "Why this answer?";
  return [element("h2", {}, title), heatmap, hint, element("h2", {}, "Labelled and alike"), element("div.nearest", {}, ...figures)];
}
