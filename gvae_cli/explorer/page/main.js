import { describe, Source } from "./client.js";
import { Controls } from "./controls.js";
import { $, keepFocusClearOf } from "./dom.js";
import { onFiles, save, sourcesOf } from "./files.js";
import { attempt } from "./problems.js";
import { addOpened, listHeldOut, markChosen } from "./strips.js";

const COARSE = 128; // Images up to this width are enlarged as square pixels.
let model, controls, source, view, wanted, drawing;
let seed = 0, moved = false, stale = false, saving = false;

function summary() {
  const drop = model.look === "chart" ? "" : " Drop an image anywhere to start from it.";
  if (source.kind === "random") return `Starting from a random draw.${drop}`;
  const part = model.cropped ? "Only the part that the model sees is shown. " : "";
  return `Starting from ${source.name}.${source.file ? ` ${part}Download gives the whole file, at its own size.` : ""}`;
}

function refresh() {
  const put = (element, key, value) => { if (element[key] !== value) element[key] = value; };
  put($("#original"), "src", source.original.picture);
  put($("#picture"), "src", view.picture);
  put($("#status"), "textContent", summary());
  $("#origin").textContent = source.kind === "random" ? "Random draw" : "Original";
  $("#state").textContent = stale ? "Out of date" : view.picture === source.original.picture ? "Unchanged" : "Edited";
  $("#pictures").classList.toggle("stale", stale);
  $("#pictures").ariaBusy = Boolean(drawing);
  $("#download").disabled = stale;
  $("#download").textContent = saving ? "Saving…" : "Download";
  controls.show(source, view);
  markChosen(source);
}

// One request at a time: moves made meanwhile are drawn together when it returns.
async function catchUp() {
  while (moved) {
    moved = false;
    const asked = source;
    try {
      const found = await asked.edit();
      if (asked === source) [view, stale] = [found, false];
      refresh();
    } catch (error) {
      if (moved) continue;
      stale = true;
      throw error;
    }
  }
}

function draw() {
  moved = true;
  drawing ??= catchUp().finally(() => {
    drawing = null;
    refresh();
  });
  refresh();
  return drawing;
}

// Of two that are chosen in quick succession, the later is shown, whichever is ready first.
async function begin(chosen) {
  wanted = chosen;
  if (!chosen.original) {
    await chosen.send();
    if (chosen.kind === "file") addOpened(chosen, choose);
  }
  if (wanted !== chosen) return;
  [source, view] = [chosen, chosen.original];
  await draw();
}

const choose = (chosen) => attempt(() => begin(chosen));

async function open(files) {
  if (model.look === "chart") throw new Error("This model takes vectors of features, so it opens no images.");
  for (const each of await sourcesOf(files, model.largestFile)) await begin(each);
}

async function download() {
  if (saving) return;
  saving = true;
  refresh();
  try {
    save(await source.download());
  } finally {
    saving = false;
    refresh();
  }
}

// A download is not begun again unasked, so this only finds out whether the server is back.
const reconnect = () => source.send().then(draw);

function reset() {
  source.values.clear();
  return draw();
}

async function load() {
  model = await describe();
  document.title = `${model.title} – gvae explore`;
  document.body.dataset.look = model.look;
  $("#title").textContent = model.title;
  $("#open").hidden = model.look === "chart";
  controls = new Controls(model, () => attempt(draw));
  await begin(new Source("random", { seed }));

  $("#random").onclick = () => choose(new Source("random", { seed: ++seed }));
  $("#reset").onclick = () => attempt(reset);
  $("#download").onclick = () => attempt(download, reconnect);
  onFiles((files) => attempt(() => open(files)));
  for (const id of ["#open", "#random", "#reset"]) $(id).disabled = false;
  $("#pictures").hidden = $("#starts").hidden = false;
  listHeldOut(choose);
}

// Loading doesn't bubble, but it can be captured.
document.addEventListener("load", ({ target }) => {
  target.classList.toggle("coarse", model?.look !== "chart" && target.naturalWidth <= COARSE);
}, true);
keepFocusClearOf($("#stage"));
attempt(load);
