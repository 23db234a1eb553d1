// What the reviewer has decided, kept in the browser so that a reload loses nothing.
// Other local files may be able to read that storage, so it holds positions only: no ids and no names.

const UNDO_LIMIT = 2000;

class Decisions {
  constructor(key, rowCount, labels) {
    this.key = key;
    this.labels = labels;
    this.remembered = true;
    // A choice is a position in `labels`, or null. `saved` is the choices as they were last downloaded.
    this.state = { choices: Array(rowCount).fill(null), saved: Array(rowCount).fill(null), history: [], row: 0 };
    this.load();
  }

  load() {
    try {
      const stored = JSON.parse(localStorage.getItem(this.key));
      const rowCount = this.state.choices.length;
      if (stored?.choices.length === rowCount && stored.saved.length === rowCount) this.state = stored;
    } catch {
      // Storage is blocked or damaged. Storing finds out which.
    }
  }

  store() {
    try {
      localStorage.setItem(this.key, JSON.stringify(this.state));
      this.remembered = true;
    } catch {
      this.remembered = false;
    }
  }

  get row() {
    return this.state.row;
  }

  set row(row) {
    this.state.row = Math.max(0, Math.min(row, this.state.choices.length - 1));
  }

  get count() {
    return this.state.choices.filter((choice) => choice !== null).length;
  }

  get unsaved() {
    return this.state.choices.filter((choice, row) => choice !== this.state.saved[row]).length;
  }

  label(row) {
    return this.labels[this.state.choices[row]] ?? null;
  }

  // A label of null leaves the current row undecided.
  decide(label) {
    if (label === this.label(this.row)) return;
    const { choices, history } = this.state;
    history.push([this.row, choices[this.row]]);
    if (history.length > UNDO_LIMIT) history.shift();
    choices[this.row] = label === null ? null : this.labels.indexOf(label);
  }

  // Goes back to the row as well. Returns false if there was nothing to undo.
  undo() {
    const last = this.state.history.pop();
    if (!last) return false;
    this.row = last[0];
    this.state.choices[this.row] = last[1];
    return true;
  }

  // Wraps around at the end. Returns -1 once every row is decided.
  nextUndecided() {
    const later = this.state.choices.indexOf(null, this.row + 1);
    return later >= 0 ? later : this.state.choices.indexOf(null);
  }

  markSaved() {
    this.state.saved = [...this.state.choices];
  }
}
