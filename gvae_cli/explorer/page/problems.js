// The one error that is shown. It goes when something that was begun after it succeeds.

import { NO_ANSWER, OTHER_MODEL } from "./client.js";
import { $ } from "./dom.js";

const RETRY_MS = 1000;
let current = null, timer;

function show(error, again) {
  const text = $("#problem p"), button = $("#problem button");
  current = error;
  clearTimeout(timer);
  $("#problem").hidden = !error;
  if (text.textContent !== (error?.message ?? "")) text.textContent = error?.message ?? "";
  if (!error) return;
  const replaced = error.status === OTHER_MODEL, passing = error.status === NO_ANSWER || error.status >= 500;
  button.hidden = !replaced && !passing;
  button.textContent = replaced ? "Reload" : "Try again";
  button.onclick = replaced ? () => location.reload() : again;
  if (error.status === NO_ANSWER) timer = setTimeout(again, RETRY_MS);
}

// `retry` is what to do when the server is back, if that is not the same again.
export async function attempt(action, retry = action) {
  const before = current;
  try {
    await action();
    if (current === before) show(null);
  } catch (error) {
    show(error, () => attempt(retry));
  }
}
