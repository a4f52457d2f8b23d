// How each view's cards are grouped and headed. A group is {title, hint, guess, cards}.

export function groupsOfBatch(all, wordsFor) {
  const batch = all.filter((card) => !card.unknown);
  const guesses = [...new Set(batch.map((card) => card.guess).filter(Boolean))].sort();
  const guessed = guesses.map((guess) => ({
    title: wordsFor(guess),
    guess,
    cards: batch.filter((card) => card.guess === guess).sort((a, b) => b.confidence - a.confidence),
  }));
  const others = batch.filter((card) => !card.guess);
  return [
    ...guessed.sort((a, b) => b.cards.length - a.cards.length),
    {
      title: "Chosen for variety",
      hint: "Each stands for many images like it.",
      cards: others.filter((card) => !card.random),
    },
    {
      title: "Picked at random",
      hint: "These measure the model, so they show no guess.",
      cards: others.filter((card) => card.random),
    },
    {
      title: "Labelled before a tag existed",
      hint: "Switch it on if the image has it, and save. Until then, that tag is unknown.",
      cards: all.filter((card) => card.unknown),
    },
  ];
}

export function groupsOfReview({ doubtful, unfamiliar }) {
  return [
    {
      title: "Doubtful labels",
      hint: "A model that had not seen these labels disagrees with them. Correct each, or confirm it with =.",
      cards: doubtful,
    },
    {
      title: "Unfamiliar images",
      hint: "These are the least like all the others. They may need a label, a new class, or none.",
      cards: unfamiliar,
    },
  ];
}

export function groupsOfAll({ cards }, { kind }) {
  const title = kind === "like" ? "The images that are most like the first" : "Images";
  return [{ title, hint: "Select several with Shift or Ctrl, and one key labels them all.", cards }];
}
