// Drawing what stands around the images: the header, the classes, the model and the final run.

import { byId, counted, drawing, element, fill, percent } from "./dom.js";
import { keyOf, session } from "./session.js";
import { draftOf } from "./tags.js";

const CLASSES_AT_A_GLANCE = 8;

export function drawHeader() {
  const { state, unsaved, offline, view } = session;
  document.body.classList.toggle("tags", state.has_tags);
  for (const each of ["label", "review", "all"]) byId(`show-${each}`).ariaPressed = view === each;
  const enter = state.has_tags ? "save the tags" : { label: "accept the guesses", review: "accept the guess" }[view];
  byId("accept").lastChild.textContent = enter ?? "";
  byId("accept").hidden = !enter;
  byId("confirm").hidden = view !== "review";
  Object.assign(byId("to-review"), { textContent: state.to_review, hidden: !state.to_review });
  const skipped = state.skipped ? `, ${state.skipped.toLocaleString("en")} skipped` : "";
  byId("progress").textContent =
    `${state.labeled.toLocaleString("en")} of ${counted(state.total, "image")} labelled${skipped}`;
  const saved = state.labeled ? `Saved in ${state.table}` : "";
  fill(byId("saved"), [offline, unsaved > 0, saved], () => [
    offline ? "Not connected" : unsaved ? "Saving…" : saved,
  ]);
}

/** Those whose names hold what was typed into the search box. One that is typed in full comes first. */
export function classesFound() {
  const typed = byId("find-class").value.trim().toLowerCase();
  const found = session.classes.filter((name) => name.toLowerCase().includes(typed));
  return found.sort((a, b) => (b.toLowerCase() === typed) - (a.toLowerCase() === typed));
}

export function drawBrowsing() {
  const { view, filter, page, classes, selected } = session;
  byId("browsing").hidden = view !== "all";
  const filters = [
    ["All images", "all", ""],
    ["Not yet labelled", "unlabeled", ""],
    ["Skipped", "skipped", ""],
    ["Unreadable", "unreadable", ""],
    ...classes.map((name) => [name, "class", name]),
    ...(filter.kind === "like" ? [["More like one image", "like", filter.value]] : []),
  ];
  const option = ([title, kind, value]) =>
    new Option(title, JSON.stringify([kind, value]), false, kind === filter.kind && value === filter.value);
  fill(byId("filter"), [filters, filter], () => filters.map(option));
  const end = page && page.start + page.cards.length;
  const range = page?.total ? `${page.start + 1} to ${end} of ${page.total.toLocaleString("en")}` : "";
  byId("range").textContent = range + (selected.size ? `, ${selected.size} selected` : "");
  byId("previous").disabled = !page?.start;
  byId("next").disabled = !page || end >= page.total;
}

export function drawClasses(give) {
  const { state } = session;
  const classes = classesFound();
  byId("find-class").hidden = session.classes.length <= CLASSES_AT_A_GLANCE;
  const counts = new Map(state.classes);
  const most = Math.max(1, ...counts.values());
  const switchedOn = state.has_tags ? ((session.current && draftOf(session.current)) ?? []) : null;
  const row = (name) => {
    const bar = element("span.bar");
    bar.style.width = percent((counts.get(name) ?? 0) / most);
    const need = name === state.weakest_class && element("span.need", {}, "needs labels most");
    return element("li", {}, element(
      "button",
      { onclick: () => give(name), ariaPressed: switchedOn?.includes(name) ?? null },
      keyOf(name) ? element("kbd", {}, keyOf(name).toUpperCase()) : element("span"),
      element("span.name", {}, name, need),
      element("span.count", {}, (counts.get(name) ?? 0).toLocaleString("en")),
      bar,
    ));
  };
  fill(byId("classes"), [classes, state.keys, state.classes, state.weakest_class, switchedOn], () =>
    classes.length ? classes.map(row) : [element("li.muted", {}, session.classes.length ? "None has that name." : "None yet. Each gets a key here.")]);
  byId("rename").disabled = !session.classes.length;
}

function statusInWords({ status, trained_on: trainedOn }) {
  return {
    starting: "Loading the backbone",
    encoding: `Looking at the images: ${status.done.toLocaleString("en")} of ${status.total.toLocaleString("en")}`,
    training: "Learning from your labels",
    ready: trainedOn ? `Trained on ${counted(trainedOn, "label")}` : "Waiting for labels of two classes",
    failed: "The model has stopped",
  }[status.kind];
}

function chart(history) {
  const [left, right, top, bottom] = [30, 244, 8, 92];
  const [first, last] = [history[0].labels, history.at(-1).labels];
  const ceiling = Math.ceil(5 * Math.max(...history.map((each) => each.high))) / 5;
  const x = (point) => left + ((right - left) * (point.labels - first)) / (last - first);
  const y = (share) => bottom - ((bottom - top) * share) / ceiling;
  const line = (name) => history.map((point) => `${x(point)},${y(point[name])}`);
  const text = (words, x, y, anchor) => drawing("text", { x, y, "text-anchor": anchor }, words);
  return drawing(
    "svg",
    { viewBox: "0 0 250 110", role: "img", "aria-label": `The ${history[0].title} as labels were added` },
    ...[0, ceiling / 2, ceiling].flatMap((share) => [
      drawing("line", { class: "grid", x1: left, x2: right, y1: y(share), y2: y(share) }),
      text(percent(share), left - 4, y(share) + 3, "end"),
    ]),
    drawing("polygon", { class: "band", points: [...line("high"), ...line("low").reverse()].join(" ") }),
    drawing("polyline", { class: "curve", points: line("value").join(" ") }),
    text(first, left, 106, "start"),
    text(`${last} labels`, right, 106, "end"),
  );
}

function estimate({ metrics, history, notes, labels_needed: needed, trained_on: trainedOn }) {
  if (!metrics) {
    const advice = needed ? `${counted(needed, "more random pick")}` : "more labels of each class";
    return [trainedOn > 0 && element("p.muted", {}, `A score appears after ${advice}.`)];
  }
  const range = ({ low, high }) => `${Math.round(100 * low)} to ${percent(high)}`;
  const other = (figure) => `The ${figure.title} is ${percent(figure.value)} (${range(figure)}).`;
  return [
    element("p.error", {}, element("b", {}, percent(metrics.value)), ` ${metrics.title}`),
    element("p.muted", {}, `95% interval ${range(metrics)}, on ${counted(metrics.images, "image")}`),
    history.length > 1 && chart(history),
    ...metrics.others.map((figure) => element("p.muted.small", {}, other(figure))),
    ...notes.map((note) => element("p.muted.small", {}, note)),
  ];
}

export function drawModel(retry) {
  const { state } = session;
  const { status } = state;
  fill(byId("model"), [status, state.trained_on, state.history, state.labels_needed], () => [
    element(`p.status.${status.kind}`, {}, statusInWords(state)),
    status.kind === "encoding" && element("progress", { value: status.done, max: status.total }),
    ["starting", "encoding"].includes(status.kind) && element("p.muted.small", {}, "You can label meanwhile."),
    status.kind === "failed" && element("p.bad.small", {}, status.text),
    status.kind === "failed" && element("p.muted.small", {}, "Your labels are still saved."),
    status.kind === "failed" && element("button", { onclick: retry }, "Try again"),
    ...estimate(state),
  ]);
}

export function drawFinal() {
  const { final, classes } = session.state;
  const tooFew = classes.length < 2;
  byId("command").textContent = final.command;
  byId("report").hidden = !["done", "outdated"].includes(final.kind);
  byId("train").disabled = tooFew || final.kind === "running";
  byId("train").textContent = { idle: "Train", running: "Training…" }[final.kind] ?? "Train again";
  const title = {
    running: "Training the final model…",
    done: "The final model is ready",
    outdated: "Update the final model",
    failed: "The final model failed",
  };
  byId("open-final").firstChild.textContent = `${title[final.kind] ?? "Train the final model"} `;
  fill(byId("final-state"), [final, tooFew], () => [
    tooFew && element("p", {}, "Label images of two classes first."),
    final.kind === "outdated" && element("p", {}, element("b", {}, "The labels have changed since this model was trained.")),
    final.kind === "running" && element("p", {}, `${final.topic}…`),
    final.kind === "running" && element("progress", final.total ? { value: final.done, max: final.total } : {}),
    ...final.lines.map((line) => element(final.kind === "failed" ? "p.bad" : "p", {}, line)),
  ]);
}
