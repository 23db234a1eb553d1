// The page itself: shows one row at a time, and ties the keys and buttons to the decisions.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const suspects = (data.queues.suspects ?? []).map((row) => data.rows[row]);
const earlier = new Map(data.earlier);
const decisions = new Decisions(data.storageKey, suspects.length, [...data.classes, data.exclude]);
const chooser = suspects.length ? new Chooser(byId("chooser"), data.classes, decide) : null;

const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const current = () => suspects[decisions.row];

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function outcome(row) {
  const label = decisions.label(row);
  if (label === null) return { kind: "undecided", text: "" };
  if (label === data.exclude) return { kind: "excluded", text: "excluded" };
  if (label === suspects[row].given) return { kind: "kept", text: `kept as ${label}` };
  return { kind: "changed", text: `changed to ${label}` };
}

// Showing

const listButtons = suspects.map((suspect, row) => {
  const button = element("button");
  button.append(element("span", number(row + 1), "rank"), element("bdi", suspect.id), element("span"));
  button.title = suspect.id;
  // The arrow keys reach every row, and a thousand tab stops would be in the way.
  button.tabIndex = -1;
  button.addEventListener("click", () => goTo(row));
  byId("list").appendChild(element("li")).append(button);
  return button;
});

function showRow() {
  const suspect = current();
  byId("position").textContent = `${number(decisions.row + 1)} of ${number(suspects.length)}`;
  byId("row-id").textContent = suspect.id;
  byId("flag").textContent = suspect.flagged ? "Probably wrong" : "Not flagged";
  byId("flag").classList.toggle("flagged", suspect.flagged);
  for (const field of ["given", "predicted", "chance"]) byId(field).textContent = suspect[field];

  byId("picture").hidden = !suspect.picture;
  byId("cells").hidden = !suspect.cells.length;
  byId("no-preview").hidden = Boolean(suspect.picture || suspect.cells.length);
  if (suspect.picture) Object.assign(byId("picture"), { src: suspect.picture, alt: `Picture ${suspect.id}` });
  const cells = (suspect.cells ?? []).map((text, column) => {
    const pair = element("div");
    pair.append(element("dt", data.columns[column]), element("dd", text));
    return pair;
  });
  byId("cells").firstElementChild.replaceChildren(...cells);

  const { kind, text } = outcome(decisions.row);
  const before = earlier.has(suspect.id) ? `An earlier review chose ${earlier.get(suspect.id)}.` : "Not decided yet.";
  Object.assign(byId("decision"), { className: kind, textContent: text ? `Your decision: ${text}` : before });
}

function showList() {
  listButtons.forEach((button, row) => {
    const { kind, text } = outcome(row);
    const note = button.lastElementChild;
    const wanted = text || suspects[row].given;
    if (note.textContent !== wanted) Object.assign(note, { className: kind, textContent: wanted });
    button.ariaCurrent = row === decisions.row ? "true" : null;
  });
  // Not scrollIntoView, which would move the whole page where the list is below the row.
  const [list, shown] = [byId("list"), listButtons[decisions.row]];
  if (shown.offsetTop < list.scrollTop || shown.offsetTop + shown.offsetHeight > list.scrollTop + list.clientHeight) {
    list.scrollTop = shown.offsetTop - list.clientHeight / 3;
  }
}

function show() {
  const { unsaved } = decisions;
  byId("progress").value = decisions.count;
  byId("progress-text").textContent = `${number(decisions.count)} of ${number(suspects.length)} decided`;
  byId("save-state").textContent = unsaved ? `${count(unsaved, "change")} not saved` : decisions.count ? "Saved" : "";
  byId("no-storage").hidden = decisions.remembered;
  if (unsaved) byId("next-steps").hidden = true;
  if (suspects.length) {
    showRow();
    showList();
  }
}

// Every action ends here. The message also names the new row, as a screen reader would not notice the change.
function update(message = "") {
  decisions.store();
  show();
  if (!suspects.length) return;
  const { id, given, predicted } = current();
  const now = ` Row ${decisions.row + 1}, ${id}: given ${given}, suggested ${predicted}.`;
  byId("status").replaceChildren(element("span", message), element("span", now, "spoken"));
}

// Acting

function goTo(row, message = "") {
  decisions.row = row;
  update(message);
}

function decide(label) {
  const { row } = decisions;
  decisions.decide(label);
  const rest = decisions.count === suspects.length ? " Every row is decided: press S to save." : "";
  goTo(row + 1, `Row ${number(row + 1)} ${outcome(row).text}.${rest}`);
}

function save() {
  const corrections = new Map(earlier);
  suspects.forEach(({ id }, row) => {
    if (decisions.label(row) !== null) corrections.set(id, decisions.label(row));
  });
  // An empty file is still saved after a change, as it replaces the one saved before.
  if (!corrections.size && !decisions.unsaved) return update("There is nothing to save yet. Decide a row first.");
  downloadCorrections(data.fileName, corrections);
  decisions.markSaved();
  update(`Saved ${data.fileName}.`);
  byId("saved-count").textContent = `the decisions (${count(corrections.size, "row")})`;
  byId("next-steps").hidden = false;
  byId("next-steps").focus();
}

// Each name is a button's id. That button's aria-keyshortcuts gives the key.
const actions = {
  accept: () => decide(current().predicted),
  keep: () => decide(current().given),
  choose: () => chooser.open(),
  exclude: () => decide(data.exclude),
  previous: () => goTo(decisions.row - 1),
  next: () => goTo(decisions.row + 1),
  undecided() {
    const row = decisions.nextUndecided();
    if (row < 0) update("Every row is decided.");
    else goTo(row);
  },
  undo: () => update(decisions.undo() ? `Undid the last step, on row ${decisions.row + 1}.` : "Nothing to undo."),
  clear() {
    decisions.decide(null);
    update(`Row ${number(decisions.row + 1)} is undecided.`);
  },
  save,
};

const keys = new Map();
for (const [id, action] of Object.entries(actions)) {
  const button = byId(id);
  if (!button) continue;
  button.addEventListener("click", action);
  keys.set(button.getAttribute("aria-keyshortcuts").toLowerCase(), id);
}

document.addEventListener("keydown", (event) => {
  if (chooser?.dialog.open || event.altKey || !event.key) return;
  // On a keyboard without Latin letters, the key's place stands for the letter.
  const key = (/^[^\x00-\x7f]$/.test(event.key) ? event.code.replace("Key", "") : event.key).toLowerCase();
  const id = event.ctrlKey || event.metaKey ? !event.shiftKey && { s: "save", z: "undo" }[key] : keys.get(key);
  if (!id || !byId(id)) return;
  event.preventDefault();
  // A key that is held down must not decide rows that nobody has looked at.
  if (!event.repeat || key.startsWith("arrow")) actions[id]();
});

addEventListener("beforeunload", (event) => {
  if (decisions.unsaved) event.preventDefault();
});

// The same page in a second tab would otherwise overwrite this one's decisions.
addEventListener("storage", (event) => {
  if (event.key !== data.storageKey) return;
  const { row } = decisions;
  decisions.load();
  decisions.row = row;
  show();
});

update(decisions.count ? `Welcome back. ${count(decisions.count, "decision")} restored.` : "");
