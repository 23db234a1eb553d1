// What the reviewer has decided, kept in the browser so that a reload loses nothing.
// Other local files may be able to read that storage, so it holds positions only: no ids and no names.

const UNDO_LIMIT = 2000;

class Decisions {
  constructor({ storageKey, suspectsKey, rows, classes, exclude }) {
    this.keys = [storageKey, suspectsKey];
    this.rows = rows;
    this.labels = [...classes, exclude];
    this.remembered = true;
    this.load();
  }

  // A page with suspects only has stored fewer rows and fields. Its rows are the first of ours.
  load() {
    let stored;
    try {
      stored = JSON.parse(this.keys.map((key) => localStorage.getItem(key)).find(Boolean) ?? null);
    } catch {
      // Storage is blocked or damaged. Storing finds out which.
    }
    const byRow = (values, otherwise = null) => this.rows.map((_, row) => values?.[row] ?? otherwise);
    this.state = {
      // A choice is a position in `labels`, or null. `saved` is the choices as they were last downloaded.
      choices: byRow(stored?.choices),
      saved: byRow(stored?.saved),
      origins: byRow(stored?.origins, "suspects"),
      steps: stored?.steps ?? [],
      view: stored?.view ?? { places: { suspects: stored?.row } },
    };
  }

  store() {
    try {
      localStorage.setItem(this.keys[0], JSON.stringify(this.state));
      this.remembered = true;
    } catch {
      this.remembered = false;
    }
  }

  get count() {
    return this.state.choices.filter((choice) => choice !== null).length;
  }

  get unsaved() {
    return this.state.choices.filter((choice, row) => choice !== this.state.saved[row]).length;
  }

  has(row) {
    return this.label(row) !== null;
  }

  label(row) {
    return this.labels[this.state.choices[row]] ?? null;
  }

  // The queue in which the row was decided.
  origin(row) {
    return this.state.origins[row];
  }

  outcome(row) {
    const label = this.label(row);
    if (label === null) return { kind: "undecided", text: "" };
    if (label === this.labels.at(-1)) return { kind: "excluded", text: "excluded" };
    if (label === this.rows[row].given) return { kind: "kept", text: `kept as ${label}` };
    return { kind: "changed", text: `changed to ${label}` };
  }

  // A label of null leaves the row undecided. A repeated decision is a step too, or Undo would skip it.
  decide(row, label, queue) {
    const { choices, origins, steps } = this.state;
    steps.push({ row, queue, choice: choices[row], origin: origins[row] });
    if (steps.length > UNDO_LIMIT) steps.shift();
    if (label === this.label(row)) return;
    choices[row] = label === null ? null : this.labels.indexOf(label);
    origins[row] = queue;
  }

  // Returns the step that was taken back, if there was one.
  undo() {
    const step = this.state.steps.pop();
    if (step) {
      this.state.choices[step.row] = step.choice;
      this.state.origins[step.row] = step.origin;
    }
    return step;
  }

  markSaved() {
    this.state.saved = [...this.state.choices];
  }
}
