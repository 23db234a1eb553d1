// The page itself: ties the keys and buttons to the decisions, and shows the result.

const data = JSON.parse(byId("data").textContent);
const { rows } = data;
const earlier = new Map(data.earlier.map(([id, ...labelAndQueue]) => [id, labelAndQueue]));
const decisions = new Decisions(data);
const queues = new Queues(data.queues, decisions);
const [card, list, chooser] = rows.length
  ? [new Card(data.columns, earlier), new RowList(rows, pick), new Chooser(byId("chooser"), data.classes, decide)]
  : [];

// Showing

function show() {
  const { unsaved } = decisions;
  // A page cannot see whether the browser has written the file, so it never says "saved".
  byId("save-state").textContent = unsaved ? `${count(unsaved, "change")} not saved` : "";
  byId("check-download").hidden = Boolean(unsaved) || byId("next-steps").hidden;
  byId("no-storage").hidden = decisions.remembered;
  if (!rows.length) return;
  chooser.close();
  for (const [name, order] of Object.entries(data.queues)) {
    const button = byId(`queue-${name}`);
    button.ariaPressed = name === queues.name;
    button.querySelector(".done").textContent = `${number(queues.decided(name))} of ${number(order.length)}`;
  }
  Object.assign(byId("progress"), { max: queues.order.length, value: queues.decided() });
  byId("progress-text").textContent = `${number(queues.decided())} of ${number(queues.order.length)} decided`;
  card.show(rows[queues.row], decisions.outcome(queues.row), queues);
  list.show(queues, decisions);
}

// Every action ends here. The message also names the new row, as a screen reader would not notice the change.
function update(message = "") {
  decisions.store();
  show();
  if (!rows.length) return;
  const { id, given, predicted } = rows[queues.row];
  const now = ` Row ${queues.place + 1}, ${id}: given ${given}${queues.hidesModel ? "" : `, suggested ${predicted}`}.`;
  byId("status").replaceChildren(element("span", message), element("span", now, "spoken"));
}

function showNextSteps() {
  byId("file-text").value = correctionsText(corrections());
  byId("saved-count").textContent = count(corrections().length, "row");
  byId("next-steps").hidden = false;
}

// Acting

function goTo(place, message = "") {
  queues.place = place;
  update(message);
}

function pick(place) {
  goTo(place);
  card.bringIntoView();
}

function openQueue(name) {
  queues.name = name;
  const { row, place } = queues;
  goTo(decisions.has(row) && decisions.origin(row) !== name ? queues.after(place) : place);
}

function decide(label) {
  const { row, place, name, order } = queues;
  decisions.decide(row, label, name);
  const rest = queues.decided() === order.length ? " Every row of this queue is decided: save your corrections." : "";
  goTo(queues.after(place), `Row ${number(place + 1)} ${decisions.outcome(row).text}.${rest}`);
}

function accept() {
  if (queues.name === "audit") return update("The audit needs your own judgement: keep, choose or exclude.");
  if (!queues.hidesModel) return decide(rows[queues.row].predicted);
  queues.revealed.add(queues.row);
  update("The suggestion is shown. The row is not decided yet.");
}

function undo() {
  const step = decisions.undo();
  if (!step) return update("Nothing to undo.");
  queues.name = step.queue;
  const place = queues.order.indexOf(step.row);
  goTo(place, `Undid the last step. Row ${number(place + 1)} is ${decisions.outcome(step.row).text || "undecided"}.`);
}

function corrections() {
  const all = new Map(earlier);
  rows.forEach(({ id }, row) => {
    if (decisions.has(row)) all.set(id, [decisions.label(row), decisions.origin(row)]);
  });
  return [...all].map((line) => line.flat());
}

function save() {
  // An empty file is still saved after a change, as it replaces the one saved before.
  if (!corrections().length && !decisions.unsaved) return update("There is nothing to save yet. Decide a row first.");
  download(data.fileName, correctionsText(corrections()));
  decisions.markSaved();
  showNextSteps();
  update(`Asked the browser to download ${data.fileName}. Check that it arrived.`);
}

// Each name is a button's id. That button's aria-keyshortcuts gives the key.
const actions = {
  "queue-audit": () => openQueue("audit"),
  "queue-next": () => openQueue("next"),
  "queue-suspects": () => openQueue("suspects"),
  accept,
  keep: () => decide(rows[queues.row].given),
  choose: () => chooser.open(),
  exclude: () => decide(data.exclude),
  previous: () => goTo(queues.place - 1),
  next: () => goTo(queues.place + 1),
  undecided() {
    const place = queues.nextUndecided();
    if (place < 0) update("Every row of this queue is decided.");
    else goTo(place);
  },
  undo,
  clear() {
    const { row, place, name } = queues;
    decisions.decide(row, null, name);
    goTo(place, `Row ${number(place + 1)} is undecided.`);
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
byId("more")?.addEventListener("click", () => card.scroll(1));

ignoreRepeats();

document.addEventListener("keydown", (event) => {
  if (chooser?.isOpen) return chooser.press(event);
  if (event.altKey || !event.key || event.target === byId("file-text")) return;
  const pages = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (pages && card?.scroll(pages)) return event.preventDefault();
  // On a keyboard without Latin letters, the key's place stands for the letter.
  const key = (/^[^\x00-\x7f]$/.test(event.key) ? event.code.replace("Key", "") : event.key).toLowerCase();
  const id = event.ctrlKey || event.metaKey ? !event.shiftKey && { s: "save", z: "undo" }[key] : keys.get(key);
  if (!id || !byId(id)) return;
  event.preventDefault();
  actions[id]();
});

// Without storage, a download that the browser refused would be lost with the page.
addEventListener("beforeunload", (event) => {
  if (decisions.unsaved || (decisions.count && !decisions.remembered)) event.preventDefault();
});

// The same page in a second tab would otherwise overwrite this one's decisions.
addEventListener("storage", (event) => {
  if (event.key !== data.storageKey) return;
  const { view } = queues;
  decisions.load();
  decisions.state.view = view;
  show();
});

goTo(queues.place, decisions.count ? `Welcome back. ${count(decisions.count, "decision")} restored.` : "");
