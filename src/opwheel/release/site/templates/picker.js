// Chooses among the options that opwheel computed. Text reaches the page only through textContent.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const names = data.axes.map((axis) => axis.name);
// When a choice rules out the others, those late in this list give way first.
const firmness = ["os", "framework", "python", "version", "cuda", "flavour"];
// Between double quotes a shell still acts on these.
const escapeForShells = (url) => url.replace(/[$!`"\\]/g, (c) => "%" + c.charCodeAt(0).toString(16).toUpperCase());
const site = data.site || escapeForShells(new URL(".", location.href).href.replace(/\/\/[^/]*@/, "//"));
const agent = navigator.userAgent;
const linux = /aarch64/.test(agent) ? "linux-aarch64" : "linux-x86_64";
const visitorsOs = /Windows/.test(agent) ? "windows-amd64" : /Macintosh/.test(agent) ? "macos-arm64" : linux;
let chosen;

function element(tag, text, className) {
  return Object.assign(document.createElement(tag), { textContent: text, className: className || "" });
}

// The option nearest to `wanted`. Where that leaves a choice: the current release, and the newest of each version.
function nearest(wanted, first) {
  let options = data.options;
  const prefer = (test) => (options = options.some(test) ? options.filter(test) : options);
  for (const name of [first, ...firmness].filter(Boolean)) prefer((each) => each.selection[name] === wanted[name]);
  prefer((each) => each.selection.os === visitorsOs);
  prefer((each) => each.current);
  prefer((each) => !each.selection.python.endsWith("t"));
  for (const name of ["os", "framework", "version", "cuda", "python", "flavour"]) {
    const values = data.axes[names.indexOf(name)].values.map(([value]) => value);
    if (["version", "cuda", "python"].includes(name)) values.reverse();
    const present = new Set(options.map((each) => each.selection[name]));
    const best = values.find((value) => present.has(value));
    prefer((each) => each.selection[name] === best);
  }
  return options[0];
}

function drawAxis(axis) {
  const now = chosen.selection;
  // Versions, CUDA builds and flavours belong to a framework, so the others' are not shown.
  const scope = { version: ["framework"], cuda: ["framework"], flavour: ["framework", "os", "version", "cuda"] };
  const valuesWith = (fixed) =>
    new Set(
      data.options
        .filter((each) => fixed.every((name) => each.selection[name] === now[name]))
        .map((each) => each.selection[axis.name]),
    );
  const shown = valuesWith(scope[axis.name] || []);
  const ready = valuesWith(names.slice(0, names.indexOf(axis.name)));
  const row = byId(`axis-${axis.name}`);
  const hasFramework = now.framework in data.queries;
  const isMoot = axis.name === "flavour" || (!hasFramework && ["framework", "version"].includes(axis.name));
  row.hidden = isMoot && shown.size < 2;
  for (const input of row.querySelectorAll("input")) {
    const label = input.parentElement;
    input.checked = input.value === now[axis.name];
    label.hidden = !shown.has(input.value);
    label.classList.toggle("elsewhere", !ready.has(input.value));
    label.title = ready.has(input.value) ? "" : "Not with the choices above; picking it changes them";
  }
}

function draw() {
  data.axes.forEach(drawAxis);
  const tool = byId("tools").elements.tool.value;
  const command = data.commands[chosen.commands][tool].replaceAll(data.placeholder, () => site);
  // Lines break between arguments, not at the hyphens inside them.
  const words = tool === "pyproject" ? [command] : command.split(/(?<!index|index-url) /);
  byId("command").replaceChildren(...words.flatMap((word, n) => [n ? " " : "", element("span", word, tool)]));
  byId("copy").textContent = "Copy";
  byId("level").className = `dot ${chosen.level}`;
  byId("proof-text").textContent = chosen.proof;
  byId("notes").replaceChildren(...chosen.notes.map((note) => element("li", note)));
  Object.assign(byId("wheel"), { textContent: chosen.wheel, href: chosen.url });
  const [unit, scale] = chosen.size >= 1e6 ? ["MB", 1e6] : ["kB", 1e3];
  byId("size").textContent = `${(chosen.size / scale).toFixed(1)} ${unit}`;
  const query = data.queries[chosen.selection.framework];
  byId("query").textContent = query || "";
  byId("query-line").hidden = !query;
}

function readAddress() {
  const wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const picked = names.some((name) => name in wanted);
  if (chosen && !picked) return;
  if (chosen) byId("install").scrollIntoView();
  chosen = nearest(wanted);
  draw();
}

for (const axis of data.axes) {
  const row = Object.assign(element("div", "", "axis"), { id: `axis-${axis.name}`, role: "radiogroup" });
  row.ariaLabel = axis.heading;
  const choices = element("div", "", "choices");
  for (const [value, text] of axis.values) {
    const input = Object.assign(document.createElement("input"), { type: "radio", name: axis.name, value });
    choices.appendChild(element("label", "")).append(input, element("span", text));
  }
  row.append(element("span", axis.heading, "heading"), choices);
  byId("axes").append(row);
}

byId("axes").addEventListener("change", ({ target }) => {
  const wanted = { ...chosen.selection, [target.name]: target.value };
  if (target.name === "framework") delete wanted.version;
  chosen = nearest(wanted, target.name);
  history.replaceState(null, "", `#${new URLSearchParams(chosen.selection)}`);
  draw();
});
byId("tools").addEventListener("change", draw);
byId("copy").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    // Browsers give the clipboard only to secure pages.
    getSelection().selectAllChildren(byId("command"));
    byId("copy").textContent = "Selected: press Ctrl+C";
  }
});
addEventListener("hashchange", readAddress);
if (data.options.length) {
  readAddress();
  byId("picker").hidden = false;
}
