// The thumbnails to start from: files that were opened, and held-out examples.

import { heldOut, NO_ANSWER, Source } from "./client.js";
import { $, make } from "./dom.js";

const RETRY_MS = 1000;
const buttons = new Map();

function thumbnail(source, name, picture, choose) {
  const image = make("img", { src: picture, alt: name, draggable: false });
  const button = make("button", { className: "thumbnail", title: name, ariaPressed: false }, image);
  button.onclick = () => choose(source);
  buttons.set(source, button);
  return button;
}

export function markChosen(chosen) {
  buttons.forEach((button, source) => { button.ariaPressed = source === chosen; });
}

export function addOpened(source, choose) {
  $("#opened").hidden = false;
  $("#opened .strip").prepend(thumbnail(source, source.name, source.original.picture, choose));
}

export function listHeldOut(choose) {
  const note = $("#held-out p"), more = $("#more");
  let listed = 0, busy = false;

  function add({ examples, count }) {
    const added = examples.map(({ row, name, picture }) => thumbnail(new Source("held-out", { row }), name, picture, choose));
    more.before(...added);
    if (document.activeElement === more) added[0]?.focus();
    listed += added.length;
    more.hidden = listed >= count;
    note.textContent = "";
  }

  async function extend() {
    if (busy) return;
    busy = true;
    try {
      add(await heldOut(listed));
    } catch (error) {
      note.textContent = error.status === NO_ANSWER ? "Waiting for gvae explore…" : error.message;
      if (error.status === NO_ANSWER) setTimeout(extend, RETRY_MS);
    } finally {
      busy = false;
    }
  }

  note.textContent = "Reading the data…";
  more.onclick = extend;
  extend();
}
