// The card: one row's evidence, its labels and its decision.

function pair(name, value) {
  const both = element("div");
  // Each text finds its own direction, also for its alignment.
  both.append(element("dt", name), Object.assign(element("dd", value), { dir: "auto" }));
  return both;
}

class Card {
  constructor(columns, earlier) {
    this.columns = columns;
    this.earlier = earlier;
    this.evidence = byId("evidence");
    this.evidence.addEventListener("scroll", () => this.showMore());
    new ResizeObserver(() => this.showMore()).observe(this.evidence);
  }

  show(entry, outcome, queues) {
    byId("position").textContent = `${number(queues.place + 1)} of ${number(queues.order.length)}`;
    byId("given").textContent = entry.given;
    if (entry !== this.entry) this.showEvidence(entry);
    this.showModel(entry, queues);
    const before = this.earlier.get(entry.id);
    const undecided = before ? `An earlier review chose ${before[0]}.` : "Not decided yet.";
    byId("decision").className = outcome.kind;
    byId("decision").textContent = outcome.text ? `Your decision: ${outcome.text}` : undecided;
  }

  showEvidence(entry) {
    const { id, picture, texts, cells } = (this.entry = entry);
    byId("row-id").textContent = id;
    byId("picture").hidden = !picture;
    if (picture) Object.assign(byId("picture"), { src: picture, alt: `Picture ${id}` });
    byId("texts").replaceChildren(...texts.map(([column, text]) => pair(column, text)));
    byId("cells").replaceChildren(...cells.map((cell, column) => pair(this.columns[column], cell)));
    byId("no-preview").hidden = Boolean(picture || texts.length || cells.length);
    for (const box of byId("card").querySelectorAll("#evidence, #row-id, .labels bdi")) box.scrollTo(0, 0);
    this.showMore();
  }

  showModel(entry, { hidesModel, name, gap }) {
    byId("flag").textContent = hidesModel ? "" : entry.flagged ? "Probably wrong" : "Not flagged";
    byId("flag").classList.toggle("flagged", !hidesModel && entry.flagged);
    byId("predicted").textContent = hidesModel ? "Hidden until you decide" : entry.predicted;
    byId("predicted").classList.toggle("withheld", hidesModel);
    // Nor after the decision: second thoughts that only the model prompts would flatter it.
    byId("accept").ariaDisabled = name === "audit" ? "true" : null;
    byId("accept").lastElementChild.textContent =
      name === "audit" ? "No suggestion in the audit" : hidesModel ? "Show the suggestion" : "Accept the suggestion";

    let hint = `Chance that the given label is right, by the labels alone: ${entry.chance}`;
    if (gap >= 0) hint = `You skipped row ${number(gap + 1)}. Go back to it, as the audit counts only up to there.`;
    else if (hidesModel && name === "audit") hint = "Judge the row by yourself, so that the audit is fair.";
    else if (hidesModel) hint = "This row is in the audit too, so judge it by yourself if you can.";
    Object.assign(byId("hint"), { textContent: hint, className: gap >= 0 ? "gap" : "quiet" });
  }

  // Phones and some desktops hide their scroll bars.
  showMore() {
    const { scrollHeight, scrollTop, clientHeight } = this.evidence;
    byId("more").hidden = scrollHeight - scrollTop - clientHeight < 8;
  }

  // Returns whether there was more in that direction.
  scroll(pages) {
    const before = this.evidence.scrollTop;
    this.evidence.scrollTop += pages * 0.7 * this.evidence.clientHeight;
    return this.evidence.scrollTop !== before;
  }

  bringIntoView() {
    if (byId("card").getBoundingClientRect().top < 0) byId("card").scrollIntoView();
  }
}
