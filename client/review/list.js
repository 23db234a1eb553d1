// The list of the open queue's rows. It shows nothing that comes from the model.

const SNIPPET_LENGTH = 120;

class RowList {
  constructor(rows, onPick) {
    this.rows = rows;
    this.onPick = onPick;
    this.list = byId("list");
  }

  entry(row, place) {
    const { id, texts } = this.rows[row];
    const snippet = texts.map(([, text]) => text.trim()).filter(Boolean).join(" · ").slice(0, SNIPPET_LENGTH);
    // The arrow keys reach every row, and a thousand tab stops would be in the way.
    const button = Object.assign(element("button"), { title: id, tabIndex: -1 });
    button.append(element("span", number(place + 1), "rank"), element("bdi", snippet || id), element("span"));
    button.addEventListener("click", () => this.onPick(place));
    this.list.appendChild(element("li")).append(button);
    return button;
  }

  show({ order, place }, decisions) {
    const { list } = this;
    if (order !== this.order) {
      list.replaceChildren();
      this.order = order;
      this.buttons = order.map((row, at) => this.entry(row, at));
    }
    this.buttons.forEach((button, at) => {
      const { kind, text } = decisions.outcome(order[at]);
      const note = button.lastElementChild;
      const wanted = text || this.rows[order[at]].given;
      if (note.textContent !== wanted) Object.assign(note, { className: kind, textContent: wanted });
      button.ariaCurrent = at === place ? "true" : null;
    });
    // Not scrollIntoView, which would move the whole page where the list is below the row.
    const { offsetTop, offsetHeight } = this.buttons[place];
    if (offsetTop < list.scrollTop || offsetTop + offsetHeight > list.scrollTop + list.clientHeight) {
      list.scrollTop = offsetTop - list.clientHeight / 3;
    }
  }
}
