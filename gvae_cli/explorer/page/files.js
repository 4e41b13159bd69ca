// Files in and out.

import { Source } from "./client.js";
import { $, make } from "./dom.js";

const MOST_FILES = 24;

// The contents are kept, as the file may change or go before they are sent again.
async function read(file, largest) {
  if (file.size > largest) throw new Error(`${file.name} is over the limit of ${largest >> 20} MB.`);
  const contents = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} is a folder, or can't be read. Open image files; gvae edit takes whole folders.`);
  });
  return new Source("file", { name: file.name }, new Blob([contents]));
}

export async function sourcesOf(files, largest) {
  if (files.length > MOST_FILES) throw new Error(`Open up to ${MOST_FILES} files at once; gvae edit takes any number.`);
  return Promise.all(files.map((file) => read(file, largest)));
}

export function onFiles(open) {
  const picker = $("#file"), dragging = (on) => document.body.classList.toggle("dragging", on);
  const given = (files) => files.length && open([...files]);
  $("#open").onclick = () => picker.click();
  picker.onchange = () => {
    given(picker.files);
    picker.value = "";
  };
  addEventListener("dragover", (event) => {
    event.preventDefault();
    dragging(true);
  });
  addEventListener("dragleave", () => dragging(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    dragging(false);
    given(event.dataTransfer.files);
  });
}

export function save({ name, body }) {
  const href = URL.createObjectURL(body);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
