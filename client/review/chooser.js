// The dialog that finds one class among thousands.

// Letter case and accents make no difference.
const searchable = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

class Chooser {
  constructor(dialog, classes, onChoice) {
    this.dialog = dialog;
    this.onChoice = onChoice;
    this.input = dialog.querySelector("#filter");
    this.list = dialog.querySelector("#options");
    this.entries = classes.map((name, index) => {
      const option = Object.assign(document.createElement("li"), { id: `option-${index}`, textContent: name });
      option.setAttribute("role", "option");
      option.addEventListener("click", () => this.choose(name));
      return { name, option, text: searchable(name) };
    });
    this.input.addEventListener("input", () => this.filter());
    this.input.addEventListener("keydown", (event) => this.press(event));
    dialog.querySelector("#cancel").addEventListener("click", () => dialog.close());
  }

  open() {
    this.input.value = "";
    this.dialog.showModal();
    this.filter();
  }

  choose(name) {
    this.dialog.close();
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

  press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (step) this.highlight(this.position + step);
    else if (this.active) this.choose(this.active.name);
  }
}
