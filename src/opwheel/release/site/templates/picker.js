// Looks up the answers that opwheel computed. Text reaches the page only through textContent.
// The address is the whole state: each change goes there, and the page is drawn from it.
// It may hold any word, so its words are looked up only in arrays and Maps.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const names = data.axes.map((axis) => axis.name);
const labels = new Map(data.axes.map((axis) => [axis.name, new Map(axis.values)]));
const rows = new Map(data.rows.map(([key, values, remark]) => [key.join(), { values, remark }]));
const rowOf = (axis, chosen) => rows.get([axis.name, ...axis.scope.map((name) => chosen[name])].join()) ?? { values: [] };
const keyOf = (chosen) => names.map((name) => chosen[name]).join();
const named = (fields, values) => Object.fromEntries(fields.map((field, n) => [field, values[n]]));
// A list holds the numbers of its items, which come before it.
const shared = [];
for (const value of data.shared) shared.push(Array.isArray(value) ? value.map((n) => shared[n]) : value);
const options = data.tables.flatMap(({ values, answers }) => {
  const all = values.reduce((starts, row) => starts.flatMap((start) => row.map((value) => [...start, value])), [[]]);
  return answers.flatMap((n, at) => (n ? { ...named(names, all[at]), answer: named(data.fields, shared[n]) } : []));
});
const answers = new Map(options.map((option) => [keyOf(option), option.answer]));
const tools = [...document.getElementsByName("tool")];
// Between double quotes a shell still acts on these, and the client's command has single quotes too.
const escapeForShells = (url) => url.replace(/[$!`"'\\]/g, (c) => "%" + c.charCodeAt(0).toString(16).toUpperCase());
const site = data.site || escapeForShells(new URL(".", location.href).href.replace(/\/\/[^/]*@/, "//"));
const withSite = (text) => text?.replaceAll(data.placeholder, () => site);
const agent = navigator.userAgent;
const linux = /aarch64/.test(agent) ? "linux-aarch64" : "linux-x86_64";
const visitorsOs = /Windows/.test(agent) ? "windows-amd64" : /Macintosh/.test(agent) ? "macos-arm64" : linux;
let chosen = { tool: "pip" };

const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const addressOf = (wanted) => `#${new URLSearchParams([...names, "tool"].map((name) => [name, wanted[name]]))}`;
const labelOf = (name, value) => labels.get(name).get(value) ?? value;

// The option nearest to `wanted`. Where that leaves a choice: one that was checked, and the newest of each version.
function nearest(wanted, among = options) {
  const prefer = (cost) => {
    const least = among.reduce((low, each) => Math.min(low, cost(each)), Infinity);
    among = among.filter((each) => Number(cost(each)) === least);
  };
  for (const name of ["framework", "os", "release", "python", "version", "cuda", "flavour"]) prefer((each) => each[name] !== wanted[name]);
  prefer((each) => each.answer.gaps);
  prefer((each) => each.os !== visitorsOs);
  prefer((each) => !each.answer.is_current);
  prefer((each) => each.python.endsWith("t"));
  prefer((each) => each.framework !== among[0].framework);
  for (const name of ["version", "cuda", "python"]) {
    const values = [...labels.get(name).keys()].reverse();
    prefer((each) => (each[name] === "cpu" ? Infinity : Math.abs(values.indexOf(each[name]) - values.indexOf(wanted[name]))));
  }
  return among[0];
}

// Answers that are given stay, whether or not a wheel has them. An open one gets a value that its row shows.
function completed(wanted) {
  const filled = { ...(names.every((name) => name in wanted) ? {} : nearest({ release: "latest", ...wanted })), ...wanted };
  for (const axis of data.axes.filter(({ name }) => !(name in wanted))) {
    const { values } = rowOf(axis, filled);
    if (values.length && !values.includes(filled[axis.name])) filled[axis.name] = values.at(-1);
  }
  return filled;
}

// The answers after one is changed. Those that depend on it are asked anew, unless their new row still has them.
function changed(name, value) {
  const wanted = { ...chosen, [name]: value };
  for (const axis of data.axes.filter(({ scope }) => scope.includes(name) && value !== chosen[name])) {
    // Two frameworks' versions can share a number, and nothing else.
    if (axis.name === "version" || !rowOf(axis, wanted).values.includes(wanted[axis.name])) delete wanted[axis.name];
  }
  return completed(wanted);
}

function drawAxis(axis) {
  const { values, remark } = rowOf(axis, chosen);
  const [row, value] = [byId(`axis-${axis.name}`), chosen[axis.name]];
  const inputs = [...row.querySelectorAll("input")];
  const checked = inputs.find((input) => input.value === value) ?? Object.assign(inputs.at(-1), { value });
  checked.nextSibling.textContent = labelOf(axis.name, value);
  checked.checked = true;
  row.hidden = values.length < (axis.optional ? 2 : 1);
  row.lastElementChild.textContent = remark;
  for (const input of inputs) {
    const isOffered = !row.hidden && !input.checked && values.includes(input.value);
    const isDashed = isOffered && !answers.has(keyOf(changed(axis.name, input.value)));
    Object.assign(input.parentElement, { hidden: !isOffered && !input.checked, className: isDashed ? "elsewhere" : "" });
    input.ariaDescription = isDashed ? "No wheel" : null;
  }
}

// For each answer, a link to the nearest wheel that changes it alone; and one to the nearest of all.
function drawNoWheel() {
  const changes = (option) => names.filter((name) => name !== "flavour" && option[name] !== chosen[name]);
  const shown = options.filter((each) => data.axes.every((axis) => axis.optional || rowOf(axis, each).values.includes(each[axis.name])));
  const groups = [shown, ...names.map((name) => shown.filter((option) => changes(option).join() === name))];
  const links = [...new Set(groups.filter((group) => group.length).map((group) => nearest(chosen, group)))].map((option) => {
    const prefixes = { python: "Python ", version: `${labelOf("framework", option.framework)} ` };
    const describe = (name) => `${prefixes[name] ?? ""}${labelOf(name, option[name])} instead of ${labelOf(name, chosen[name])}`;
    const link = element("a", (changes(option).length ? changes(option) : ["flavour"]).map(describe).join(", "));
    link.href = addressOf({ ...option, tool: chosen.tool });
    return element("li", "").appendChild(link).parentElement;
  });
  const hasMinor = data.minors.includes(`${chosen.framework} ${chosen.version}`);
  const isKnown = hasMinor && names.every((name) => name === "version" || labels.get(name).has(chosen[name]));
  show({ unserved: isKnown, unknown: !isKnown });
  byId("nearest").replaceChildren(...links.slice(0, 4));
  byId("command").replaceChildren();
}

function partsOf(commands) {
  const parts = commands[tools.findIndex((tool) => tool.checked)];
  const host = chosen.tool === "pip" && parts.join().includes(data.placeholder) && site.match(data.untrusted_host)?.[1];
  // `uv run` takes a script on this machine only by its path.
  const asPath = (part) => part.replace(/^"file:\/\/(?:\/(?=\w:))?(.*\.py)"$/, (_, path) => `"${escapeForShells(decodeURI(path))}"`);
  return [...parts.map(withSite).map(asPath), ...(host ? [`--trusted-host "${host}"`] : [])];
}

function drawWheel(answer) {
  const parts = partsOf(answer.commands);
  byId("command").replaceChildren(...parts.flatMap((part, n) => [n ? " " : "", element("span", part)]));
  show({ where: chosen.tool === "pyproject", prerelease: answer.stage });
  for (const place of document.querySelectorAll("[data-field]")) place.textContent = answer[place.dataset.field];
  byId("level").className = `dot ${answer.level}`;
  byId("notes").replaceChildren(...answer.notes.map((note) => element("li", note)));
  if (answer.url) byId("wheel").href = answer.url;
  else byId("wheel").removeAttribute("href");
  showLine("sha256", answer.sha256);
  showLine("from-site", answer.from_site && partsOf(answer.from_site).join(" "));
}

function show(ids) {
  for (const [id, isShown] of Object.entries(ids)) byId(id).hidden = !isShown;
}

function showLine(id, text) {
  byId(id).textContent = text;
  byId(`${id}-line`).hidden = !text;
}

function draw() {
  const [answer, queries] = [answers.get(keyOf(chosen)), new Map(data.queries)];
  data.axes.forEach(drawAxis);
  for (const tool of tools) tool.checked = tool.value === chosen.tool;
  for (const button of document.querySelectorAll(".copy")) button.firstChild.textContent = "Copy";
  show({ answer, "no-wheel": !answer, dashes: document.querySelector(".elsewhere"), keeps: chosen.flavour });
  if (answer) drawWheel(answer);
  else drawNoWheel();
  showLine("query", (queries.get(chosen.framework) ?? queries.get(""))[chosen.tool]);
  for (const [id, commands] of Object.entries(data.client)) showLine(`client-${id}`, withSite(commands[chosen.tool]));
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const wanted = Object.fromEntries(names.map((name) => [name, given.get(name)]).filter(([, value]) => value));
  // A pre-release's page links to that row, which is there only while the pre-release is newer than some release.
  if (wanted.release === "pre" && !labels.get("release").has("pre")) wanted.release = "latest";
  const isSection = Boolean(byId(location.hash.slice(1)));
  if (isSection && chosen.os) return;
  chosen = { ...completed(wanted), tool: tools.find((each) => each.value === given.get("tool"))?.value ?? chosen.tool };
  if (!isSection) history.replaceState(null, "", addressOf(chosen));
  draw();
}

async function copy(button) {
  const source = byId(button.dataset.copies);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.firstChild.textContent = "Copied";
  } catch {
    // Browsers give the clipboard only to secure pages.
    getSelection().selectAllChildren(source);
    button.firstChild.textContent = "Selected: press Ctrl+C";
  }
}

// A grid is one stop for the Tab key. Inside it, the arrow keys go from mark to mark.
function moveInGrid(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!step || event.altKey) return;
  const rows = [...event.currentTarget.querySelectorAll("tbody tr")];
  const cell = event.target.closest("td");
  let target = cell ? null : event.currentTarget.querySelector("a.mark");
  let [row, column] = cell ? [rows.indexOf(cell.parentElement), cell.cellIndex] : [-9, -9];
  while (!target && rows[(row += step[0])]?.cells[(column += step[1])]) target = rows[row].cells[column].querySelector("a");
  if (!target) return;
  event.preventDefault();
  target.focus();
}

for (const button of document.querySelectorAll(".copy")) button.addEventListener("click", () => copy(button));
for (const grid of document.querySelectorAll(".scroll")) grid.addEventListener("keydown", moveInGrid);
byId("picker").addEventListener("change", ({ target }) => {
  chosen = changed(target.name, target.value);
  history.pushState(null, "", addressOf(chosen));
  draw();
});
// After a link, the keyboard goes on from the command, since the link may be gone or far below.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a.mark, #nearest a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.hash);
  readAddress();
  byId("install").scrollIntoView();
  byId("copy").focus({ preventScroll: true });
});
addEventListener("hashchange", readAddress);
if (options.length) {
  readAddress();
  byId("picker").hidden = false;
}
