// A click on a column's header sorts the table by it. Cells that have no value stay at the end.
const { compare } = new Intl.Collator(undefined, { numeric: true });
for (const table of document.querySelectorAll("table.sortable")) {
  const [body] = table.tBodies;
  for (const head of table.querySelectorAll("thead th:not(.unsorted)")) {
    // Chromium leaves a real button out of the header that it repeats on each printed page.
    const button = Object.assign(document.createElement("span"), { role: "button", tabIndex: 0 });
    button.append(...head.childNodes);
    head.append(button);
    button.onkeydown = (event) => {
      if (!["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      button.click();
    };
    button.onclick = () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of head.parentNode.cells) other.ariaSort = null;
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const rows = [...body.rows].map((row) => {
        const text = row.cells[head.cellIndex].textContent.trim();
        return { row, text, number: Number(text.split(/\s/)[0]), isBlank: ["", "undefined"].includes(text) };
      });
      const byNumber = rows.every(({ number, isBlank }) => isBlank || !Number.isNaN(number));
      rows.sort((a, b) => a.isBlank - b.isBlank || sign * (byNumber ? a.number - b.number : compare(a.text, b.text)));
      for (const { row } of rows) body.append(row);
    };
  }
}
