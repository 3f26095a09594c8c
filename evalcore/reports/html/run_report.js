"use strict";
// A case's details lie in the page as unparsed text, and become elements only when the case is opened.
// The address names what was opened last, as #case/ID or #case/ID/ARM/REPEAT.
const stored = (key) => document.getElementById(`stored-${key}`).textContent;
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const rows = all(document, "tr[data-case]");
const filters = document.getElementById("filters");
const openerOf = (row) => row.querySelector(".opener");
const detailOf = (row) => document.getElementById(`${row.dataset.case}-detail`);
const rowOf = (element) => element.closest("tr[data-case]") ?? element.closest(".run-detail")?.previousElementSibling;
const isOpen = (row) => openerOf(row)?.getAttribute("aria-expanded") === "true";
const has = (element, tag) => element.dataset.tags.split(" ").includes(tag);
let addressed = null;

function showTrial(button) {
  const arm = button.closest(".run-arm");
  for (const other of all(arm, "[data-show]")) other.setAttribute("aria-pressed", other === button);
  arm.querySelector(".run-trial").innerHTML = stored(button.dataset.show);
}

function showMostTellingTrials(detail) {
  const tags = [filters?.elements.only.value, "failed", "error"];
  for (const arm of all(detail, ".run-arm")) {
    const buttons = all(arm, "[data-show]");
    const wanted = tags.flatMap((tag) => buttons.filter((each) => has(each, tag)));
    if (buttons.length) showTrial(wanted[0] ?? buttons[0]);
  }
}

function build(row) {
  const detail = document.createElement("tr");
  detail.id = `${row.dataset.case}-detail`;
  detail.className = "run-detail";
  const cell = detail.insertCell();
  cell.colSpan = row.cells.length;
  cell.innerHTML = stored(row.dataset.case);
  row.after(detail);
  showMostTellingTrials(detail);
  return detail;
}

function setOpen(row, open) {
  const detail = detailOf(row) ?? build(row);
  detail.hidden = !open || row.hidden;
  openerOf(row).setAttribute("aria-expanded", open);
  return detail;
}

// On a narrow screen the arms lie below each other, and this one may be far down.
function bringIntoView(button) {
  const arm = button.closest(".run-arm");
  const isStacked = getComputedStyle(arm.parentElement).display === "block";
  if (isStacked) arm.scrollIntoView();
  return isStacked;
}

function addressOf(row, button) {
  const trial = button ? [button.closest(".run-arm").dataset.name, button.dataset.repeat] : [];
  return `#case/${[openerOf(row).textContent, ...trial].map(encodeURIComponent).join("/")}`;
}

function setAddressed(row) {
  addressed = row;
  // The browser's own position would be off by the other cases that were open.
  history.scrollRestoration = row ? "manual" : "auto";
}

function setAddress(row, button) {
  const address = row ? addressOf(row, button) : "";
  if (address !== location.hash) history.pushState(null, "", address || location.href.split("#")[0]);
  setAddressed(row);
}

function namesInAddress() {
  try {
    return location.hash.startsWith("#case/") ? location.hash.split("/").slice(1).map(decodeURIComponent) : [];
  } catch {
    return [];
  }
}

function followAddress() {
  const [id, name, repeat] = namesInAddress();
  const row = id && rows.find((each) => openerOf(each)?.textContent === id);
  if (addressed && addressed !== row) setOpen(addressed, false);
  setAddressed(row);
  if (!row) return;
  if (row.hidden) {
    filters.reset();
    filter();
  }
  const detail = setOpen(row, true);
  const buttons = all(detail, "[data-show]").filter((each) => each.closest(".run-arm").dataset.name === name);
  const button = buttons.find((each) => each.dataset.repeat === repeat);
  if (button) showTrial(button);
  else showMostTellingTrials(detail);
  openerOf(row).focus({ preventScroll: true });
  if (!(button && bringIntoView(button))) row.scrollIntoView();
}

function toggle(row) {
  setOpen(row, !isOpen(row));
  if (isOpen(row)) setAddress(row);
  else if (row === addressed) setAddress(null);
}

function filter() {
  const tag = filters.elements.only.value;
  const words = filters.elements.words.value.trim().toLowerCase();
  for (const row of rows) {
    row.hidden = !((tag === "all" || has(row, tag)) && row.cells[0].textContent.toLowerCase().includes(words));
    if (detailOf(row)) detailOf(row).hidden = row.hidden || !isOpen(row);
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent =
    shown === rows.length ? "" : shown ? `Showing ${shown} of ${rows.length} cases.` : "No case matches.";
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("a[href^='#case/']")?.hash === location.hash) return followAddress();
  const control = target.closest(".opener, [data-trial], [data-show]");
  const row = control && rowOf(control);
  if (!row) return;
  if (control.matches(".opener")) return toggle(row);
  const button = setOpen(row, true).querySelector(`[data-show="${control.dataset.trial ?? control.dataset.show}"]`);
  showTrial(button);
  setAddress(row, button);
  if (button !== control) bringIntoView(button);
});

document.addEventListener("keydown", ({ key, target }) => {
  // Safari gives a clicked button no focus.
  const row = key === "Escape" && (rowOf(target) ?? (target.matches("body, main") && addressed));
  if (row && isOpen(row)) {
    toggle(row);
    openerOf(row).focus();
  }
});

filters?.addEventListener("input", filter);
filters?.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", followAddress);
addEventListener("pageshow", () => {
  // A browser may restore the form's values on a reload.
  if (filters) filter();
  if (addressed?.hidden) followAddress();
});
followAddress();
