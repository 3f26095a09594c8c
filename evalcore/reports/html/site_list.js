// Search, sorting and categories. The choice is kept after the # of the address, so that it can be linked to.
const form = document.getElementById("finder");
const list = document.getElementById("reviews");
const fold = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").replaceAll("ß", "ss");
const cards = [...list.children].map((element) => ({ element, ...element.dataset, words: fold(element.dataset.words) }));
const highestFirst = (key) => (a, b) => (b[key] === "" ? -1e9 : b[key]) - (a[key] === "" ? -1e9 : a[key]);
const orders = {
  verdict: () => 0,
  total: highestFirst("total"),
  lift: highestFirst("lift"),
  newest: highestFirst("date"),
  name: (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }),
};

// Enough for "making videos" to find "Makes a video".
const stem = (word) => word.replace(/(?<=\p{L}{3})(ies|ied|y?ing|ion|ed|es|e|s|y)$/u, "").replace(/(?<=\p{L}{2})(\p{L})\1$/u, "$1");
const filler = new Set("a an and for how i in is it me my of on or skill skills that the to with".split(" "));
const wordsOf = (text) => text.match(/[\p{L}\p{M}\p{N}+#]+/gu) ?? [];

// "safe" must not find "unsafe", nor "recommended" its opposite, so a verdict or a badge has to be the card's own.
function parse(text) {
  const labels = /\b(not recommended|no verdict|recommended|situational|unsafe|safe|caution)\b/g;
  const query = wordsOf(fold(text)).join(" ");
  const words = wordsOf(query.replace(labels, " "));
  const telling = words.filter((word) => !filler.has(word));
  const asked = query.match(labels) ?? [];
  return { labels: asked, terms: telling.length || asked.length ? telling : words };
}

function termsFound(card, terms) {
  const own = wordsOf(card.words).map(stem);
  const begins = (term) => [card.verdict, card.badge].some((label) => label.startsWith(term));
  const has = (term) => card.words.includes(term) || own.some((word) => word.startsWith(stem(term)));
  return terms.filter((term) => has(term) || begins(term)).length;
}

function show() {
  const { q, sort, category } = form.elements;
  const within = (key, parent) => `${key}/`.startsWith(`${parent}/`);
  const { labels, terms } = parse(q.value);
  const fits = (card) =>
    (!category.value || within(card.category, category.value)) &&
    labels.every((label) => [card.verdict, card.badge].includes(label) || ` ${wordsOf(fold(card.name)).join(" ")} `.includes(` ${label} `));
  // If no card has all the words, those with the most are shown.
  const found = cards.map((card) => (fits(card) ? termsFound(card, terms) : -1));
  const best = Math.max(...found, Math.min(terms.length, 1));
  cards.forEach((card, index) => (card.element.hidden = found[index] < best));
  for (const chip of form.querySelectorAll("[data-parent]")) chip.hidden = !within(category.value, chip.dataset.parent);
  list.append(...[...cards].sort(orders[sort.value]).map((card) => card.element));
  const shown = cards.filter((card) => !card.element.hidden).length;
  const all = `${cards.length} review${cards.length === 1 ? "" : "s"}`;
  document.getElementById("shown").textContent = shown === cards.length ? all : `${shown} of ${all}`;
  document.getElementById("partly").hidden = shown === 0 || best === terms.length;
  document.getElementById("nothing").hidden = shown > 0;
}

function remember() {
  const chosen = [...new FormData(form)].filter(([name, value]) => value && !(name === "sort" && value === "verdict"));
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  show();
}

function recall() {
  if (location.hash === "#content") return;
  const asked = new URLSearchParams(location.hash.slice(1));
  form.reset();
  form.elements.q.value = asked.get("q") ?? "";
  form.elements.category.value = asked.get("category") ?? "";
  if (Object.hasOwn(orders, asked.get("sort"))) form.elements.sort.value = asked.get("sort");
  show();
}

form.addEventListener("input", remember);
form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("clear").addEventListener("click", () => {
  form.reset();
  remember();
  form.elements.q.focus();
});
addEventListener("hashchange", recall);
form.hidden = false;
recall();
