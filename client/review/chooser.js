// Finds one class among thousands. It is not modal, so the reviewer can still see and scroll the row.

// Letter case and accents make no difference.
const searchable = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

class Chooser {
  constructor(dialog, classes, onChoice) {
    this.dialog = dialog;
    this.onChoice = onChoice;
    this.input = dialog.querySelector("#filter");
    this.list = dialog.querySelector("#options");
    this.entries = classes.map((name, index) => {
      const option = Object.assign(element("li", name), { id: `option-${index}` });
      option.setAttribute("role", "option");
      option.addEventListener("click", () => this.choose(name));
      return { name, option, text: searchable(name) };
    });
    this.input.addEventListener("input", () => this.filter());
    dialog.querySelector("#cancel").addEventListener("click", () => this.close());
  }

  get isOpen() {
    return !this.dialog.hidden;
  }

  open() {
    this.opener = document.activeElement;
    this.input.value = "";
    this.dialog.hidden = false;
    byId("actions").inert = true;
    this.filter();
    // An on-screen keyboard would push the row out of view.
    (matchMedia("(pointer: coarse)").matches ? this.list : this.input).focus();
  }

  close() {
    if (!this.isOpen) return;
    this.dialog.hidden = true;
    byId("actions").inert = false;
    // Or the hidden field would keep the focus.
    document.activeElement.blur();
    this.opener.focus({ preventScroll: true });
  }

  choose(name) {
    this.close();
    this.onChoice(name);
  }

  filter() {
    const query = searchable(this.input.value);
    const words = query.split(/\s+/);
    // "cat" comes before "cattle", and both before "bobcat", so that a whole name and Enter is always right.
    const rank = ({ name, text }) =>
      name === this.input.value ? 0 : text === query ? 1 : text.startsWith(query) ? 2 : 3;
    this.matches = this.entries
      .filter(({ text }) => words.every((word) => text.includes(word)))
      .sort((first, second) => rank(first) - rank(second));
    this.list.replaceChildren(...this.matches.map(({ option }) => option));
    this.dialog.querySelector("#matches").textContent = this.matches.length
      ? `${this.matches.length.toLocaleString("en")} of ${this.entries.length.toLocaleString("en")} classes`
      : "No class has that in its name.";
    this.highlight(0);
  }

  highlight(position) {
    this.active?.option.removeAttribute("aria-selected");
    this.position = Math.max(0, Math.min(position, this.matches.length - 1));
    this.active = this.matches[this.position];
    this.active?.option.setAttribute("aria-selected", "true");
    this.active?.option.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", this.active?.option.id ?? "");
  }

  // Takes all keys while the chooser is open, wherever a click has left the focus.
  press(event) {
    if (event.isComposing || event.ctrlKey || event.metaKey) return;
    if (["Enter", " "].includes(event.key) && event.target.closest("button")) return;
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
    if (step) this.highlight(this.position + step);
    else if (event.key === "Escape") this.close();
    else if (event.key === "Enter") this.active && this.choose(this.active.name);
    else return ["Tab", "Shift"].includes(event.key) || this.input.focus();
    event.preventDefault();
  }
}
