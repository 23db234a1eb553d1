// Where the reviewer is in each queue, and what the audit keeps hidden.
// A row is a position in the page's rows, and a place is a position in one queue.

class Queues {
  constructor(orders, decisions) {
    this.orders = orders;
    this.decisions = decisions;
    this.audited = new Set(orders.audit);
    this.revealed = new Set();
  }

  get view() {
    return this.decisions.state.view;
  }

  get name() {
    return this.view.queue in this.orders ? this.view.queue : Object.keys(this.orders)[0];
  }

  set name(name) {
    this.view.queue = name;
  }

  get order() {
    return this.orders[this.name] ?? [];
  }

  get place() {
    const wanted = this.view.places[this.name] ?? this.firstUndecided();
    return Math.max(0, Math.min(wanted, this.order.length - 1));
  }

  set place(place) {
    this.view.places[this.name] = place;
  }

  get row() {
    return this.order[this.place];
  }

  decided(name = this.name) {
    return (this.orders[name] ?? []).filter((row) => this.decisions.has(row)).length;
  }

  firstUndecided(from = 0) {
    return this.order.findIndex((row, place) => place >= from && !this.decisions.has(row));
  }

  // The place of a row that the audit has skipped, or -1.
  get gap() {
    const first = this.firstUndecided();
    return this.name === "audit" && first < this.place ? first : -1;
  }

  // Wraps around at the end, and is -1 once every row is decided.
  nextUndecided() {
    const later = this.gap < 0 ? this.firstUndecided(this.place + 1) : -1;
    return later >= 0 ? later : this.firstUndecided();
  }

  // Where to go on from a place. Nobody should judge a row twice because it is in two queues.
  after(from) {
    const doneElsewhere = (row) => this.decisions.has(row) && this.decisions.origin(row) !== this.name;
    const found = this.order.findIndex((row, place) => place > from && !doneElsewhere(row));
    return found < 0 ? from : found;
  }

  // A decision counts in the audit wherever it was made, so other queues show an audit's row only on request.
  get hidesModel() {
    const { row } = this;
    return this.audited.has(row) && !this.decisions.has(row) && (this.name === "audit" || !this.revealed.has(row));
  }
}
