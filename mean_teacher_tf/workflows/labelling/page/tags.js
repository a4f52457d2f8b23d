// Labels that list several tags. Keys change a card's draft, and Enter saves that.

export const NONE = "none";

export const tagsIn = (label) => label.split(";").filter((name) => name && name !== NONE);
export const labelOf = (names) => names.join(";") || NONE;
export const inWords = (label) => tagsIn(label).join(" + ") || NONE;

/** The tags that Enter would save, or null if nothing has been said of the card. */
export function draftOf(card) {
  const start = (card.saving ?? card).label || card.guess;
  return card.draft ?? (start ? tagsIn(start) : null);
}

export function toggle(card, name) {
  const names = draftOf(card) ?? [];
  card.draft = names.includes(name) ? names.filter((each) => each !== name) : [...names, name];
}
