const table = document.getElementById("worklist");
const rows = [...table.tBodies[0].rows];
const searchInput = document.getElementById("search");
const statusSelect = document.getElementById("status");
const countLabel = document.getElementById("count");
const compareText = new Intl.Collator(undefined, { numeric: true }).compare;

function filterRows() {
  const words = searchInput.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    const hasStatus = ["", row.dataset.status].includes(statusSelect.value);
    row.hidden = !(hasStatus && words.every((word) => text.includes(word)));
  }
  countLabel.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} machines`;
}

function sortRows(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const compareCells = (a, b) =>
    // Empty cells sort last in both directions.
    !a.textContent - !b.textContent ||
    sign * (a.dataset.value ? a.dataset.value - b.dataset.value : compareText(a.textContent, b.textContent));
  const getCell = (row) => row.cells[header.cellIndex];
  table.tBodies[0].append(...[...rows].sort((a, b) => compareCells(getCell(a), getCell(b))));
}

for (const header of table.tHead.rows[0].cells) header.addEventListener("click", () => sortRows(header));
for (const control of [searchInput, statusSelect]) {
  for (const event of ["input", "change"]) control.addEventListener(event, filterRows);
}
addEventListener("pageshow", filterRows);
