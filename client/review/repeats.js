// A double click, a double tap and a held key each act once. The repeat would land on a row that nobody has seen.

const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PX = 32;

function ignoreRepeats() {
  let last = null;
  // By place and not by button, as the first click may put another button under the pointer.
  // Some browsers do not count taps, hence the clock.
  const repeats = (event) =>
    event.detail > 1 ||
    (last &&
      performance.now() - last.time < DOUBLE_CLICK_MS &&
      Math.hypot(event.clientX - last.x, event.clientY - last.y) < DOUBLE_CLICK_PX);

  function onClick(event) {
    // A key's click has no detail.
    if (!event.detail || !event.target.closest("button:not(.repeatable), [role=option]")) return;
    if (repeats(event)) event.stopPropagation();
    else last = { time: performance.now(), x: event.clientX, y: event.clientY };
  }

  function onKey(event) {
    if (!event.repeat || !/^(Enter|\S)$/.test(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
  }

  addEventListener("click", onClick, true);
  addEventListener("keydown", onKey, true);
}
