// Labels that list several tags. Keys change a card's draft, and Enter saves that.

export const NONE = "none";

export const tagsIn = (label) => label.split(";").filter((name) => name && name !== NONE);
export const labelOf = (names) => names.join(";") || NONE;
export const inWords = (label) => tagsIn(label).join(" + ") || NONE;

/** By card id, so that they outlast the cards: the tags, and the label that they began from. */
export const drafts = new Map();

/** The tags that Enter would save, or null if nothing has been said of the card. */
export function draftOf(card) {
  const start = (card.saving ?? card).label || card.guess;
  return drafts.get(card.id)?.names ?? (start ? tagsIn(start) : null);
}

export function setTag(card, name, isOn) {
  const others = (draftOf(card) ?? []).filter((each) => each !== name);
  const was = drafts.get(card.id)?.was ?? (card.saving ?? card).label;
  drafts.set(card.id, { names: isOn ? [...others, name] : others, was });
}

export function renameInDrafts(old, name) {
  const renamed = (names) => [...new Set(names.map((each) => (each === old ? name : each)))];
  for (const draft of drafts.values()) {
    draft.names = renamed(draft.names);
    draft.was &&= labelOf(renamed(tagsIn(draft.was)));
  }
}
