// Requests to the server. Each failure becomes an error that can be shown, with the reply's `status`.

export const NO_ANSWER = 0, OTHER_MODEL = 409;
const FORGOTTEN = 410;
let identity = "";

const failure = (status, message) => Object.assign(new Error(message), { status });

function unanswered() {
  throw failure(NO_ANSWER, "gvae explore is not answering. Start it again, and this page will carry on.");
}

async function ask(path, options = {}) {
  const headers = { "X-Model": identity, ...options.headers };
  const reply = await fetch(path, { ...options, headers, cache: "no-store" }).catch(unanswered);
  const body = await reply.blob().catch(unanswered);
  if (reply.ok) return { body, headers: reply.headers };
  const { detail } = await parsed({ body }).catch(() => ({}));
  const otherwise = `gvae explore failed, with error ${reply.status}. Its terminal may say why.`;
  throw failure(reply.status, typeof detail === "string" ? detail : otherwise);
}

const parsed = async ({ body }) => JSON.parse(await body.text());

export async function describe() {
  const model = await parsed(await ask("model"));
  identity = model.identity;
  return model;
}

export async function heldOut(first) {
  let found = null;
  while (!found) found = await parsed(await ask(`held-out?first=${first}`));
  return found;
}

// A random draw, a held-out example or a file, with the values that are set on it.
export class Source {
  values = new Map();

  constructor(kind, query, body) {
    Object.assign(this, { kind, query, body });
  }

  async send() {
    const path = `start/${this.kind}?${new URLSearchParams(this.query)}`;
    Object.assign(this, await parsed(await ask(path, { method: "POST", body: this.body })));
  }

  // The server holds only the last few, and none after a restart.
  async post(path) {
    const values = Object.fromEntries(this.values), headers = { "Content-Type": "application/json" };
    const request = () => ask(path, { method: "POST", headers, body: JSON.stringify({ token: this.token, values }) });
    return request().catch((error) => {
      if (error.status !== FORGOTTEN) throw error;
      return this.send().then(request);
    });
  }

  async edit() {
    return this.values.size ? parsed(await this.post("edit")) : this.original;
  }

  async download() {
    const { body, headers } = await this.post("download");
    return { body, name: decodeURIComponent(headers.get("Content-Disposition").split("''")[1]) };
  }
}
