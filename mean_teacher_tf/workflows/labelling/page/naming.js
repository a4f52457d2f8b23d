// The dialog that gives an image a class by name, or renames a class.

import { give } from "./answers.js";
import { byId } from "./dom.js";
import * as server from "./session.js";

const { session } = server;
const TAG_PATTERN = "(?!\\s*[Nn][Oo][Nn][Ee]\\s*$)[^,;\\|]*[^,;\\|\\s][^,;\\|]*";

function open(title, hint, isRenaming, onSubmit) {
  const hasTags = session.state.has_tags;
  byId("naming-title").textContent = title;
  byId("naming-hint").textContent = hint;
  Object.assign(byId("name"), {
    value: "",
    pattern: hasTags ? TAG_PATTERN : ".*\\S.*",
    title: hasTags ? "A name without commas, semicolons or bars, and other than none" : "",
  });
  byId("old-name-field").hidden = !isRenaming;
  byId("name-anyway").hidden = true;
  for (const id of ["old-name", "known-names"]) {
    byId(id).replaceChildren(...session.classes.map((name) => new Option(name, name)));
  }
  byId("naming").showModal();
  byId(isRenaming ? "old-name" : "name").focus();
  byId("naming").firstElementChild.onsubmit = (event) => onSubmit(byId("name").value.trim(), event);
}

export function askRename() {
  if (!session.classes.length) return;
  const hint = "With the name of another class, the two become one.";
  open("Rename a class", hint, true, (name) => server.rename(byId("old-name").value, name));
}

export function askName() {
  const card = session.current;
  if (!card) return;
  const noun = session.state.has_tags ? "tag" : "class";

  function giveName(name) {
    if (!server.cards().includes(card)) {
      session.failure = "Not saved, since the images changed while you were typing.";
      return session.onChange();
    }
    session.current = card;
    if (session.state.has_tags) server.tell("reserve", { name });
    give(server.knownAs(name) ?? name, true);
  }

  open(`Give this image a ${noun}`, "Type a new name, or one that you have used.", false, (name, event) => {
    const longer = session.classes.find((each) => each.toLowerCase().includes(name.toLowerCase()));
    if (server.knownAs(name) || !longer) return giveName(name);
    event.preventDefault();
    byId("naming-hint").textContent = `There is no ${noun} “${name}”. Did you mean “${longer}”?`;
    byId("name").value = longer;
    byId("name").select();
    Object.assign(byId("name-anyway"), { hidden: false, textContent: `New ${noun} “${name}”` });
    byId("name-anyway").onclick = () => {
      byId("naming").close();
      giveName(name);
    };
  });
}
