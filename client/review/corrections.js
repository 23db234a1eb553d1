// The corrections file.

// The rule of `protect` in common/data/spreadsheet.py, whose `unprotect` reads the file back.
function protect(text) {
  return /^'*[=+\-@\t\r]/.test(text) && !/^[+-]?\p{Nd}+(\.\p{Nd}+)?$/u.test(text) ? `'${text}` : text;
}

// Other separators are quoted too: some spreadsheets split on them, which would leave a formula unprotected.
function quote(text) {
  return /[",;|\t\r\n]|^ | $/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// Each correction is an id, a label and a queue, which is empty if an earlier file did not name it.
function correctionsText(corrections) {
  const lines = [["id", "corrected_label", "queue"], ...corrections];
  return lines.map((cells) => `${cells.map(protect).map(quote).join(",")}\r\n`).join("");
}

function download(fileName, text) {
  // Without the byte-order mark, Excel does not read the file as UTF-8.
  const file = new Blob(["\ufeff", text], { type: "text/csv;charset=utf-8" });
  Object.assign(element("a"), { href: URL.createObjectURL(file), download: fileName }).click();
}
