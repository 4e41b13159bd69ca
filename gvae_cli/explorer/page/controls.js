// A card for each dial. Controls write to a source's `values`, which are as `gvae edit --set` takes them.

import { $, make } from "./dom.js";

const MOST_UNFOLDED = 12;
const DIALS = "A dial is a property that the model has learned to change, while keeping the rest as it is.";
const AUDIT = "The audit tried each on held-out examples, and says whether it works.";
const LATENTS = "Latents are the numbers by which the model describes an example. These have no names, and no audit.";

const soft = (text) => make("p", { className: "soft" }, text);
const folded = (title, ...children) => make("details", {}, make("summary", {}, title), ...children);
const card = (title, ...children) => make("fieldset", { className: "card" }, make("legend", {}, ...title), ...children);
const rounded = (value, decimals) => +value.toFixed(decimals);

function badge(verdict) {
  const grade = verdict?.grade;
  return make("span", { className: `grade ${grade ?? ""}` }, grade ? `Audit: ${grade}` : "No verdict");
}

function explanation(verdict) {
  if (!verdict) return "";
  const reasons = make("p", { className: verdict.grade ?? "soft" }, verdict.reasons.join(" "));
  const advice = verdict.advice && folded("What to try", make("p", {}, verdict.advice));
  return make("div", { className: "verdict" }, verdict.grade === "works" ? folded("Evidence", reasons) : reasons, advice);
}

export class Controls {
  refreshers = [];

  constructor(model, changed) {
    Object.assign(this, { model, changed });
    const named = new Set(model.dials.flatMap((dial) => dial.slots));
    const rest = [...model.keys.keys()].filter((slot) => !named.has(slot));
    const title = named.size ? "Other latents" : "Latents";
    this.elements = [
      ...(named.size ? [make("p", {}, `${DIALS} ${model.unaudited || AUDIT}`)] : []),
      ...model.dials.map((dial, index) => this.dial(dial, index)),
      ...(rest.length ? [card([title], soft(LATENTS), ...this.sliders(rest))] : []),
    ];
  }

  // `view` is the server's last word on where the source's values leave each latent and dial.
  show(source, view) {
    Object.assign(this, { values: source.values, original: source.original, view });
    this.refreshers.forEach((refresh) => refresh());
    if (!$("#controls").hasChildNodes()) $("#controls").append(...this.elements);
  }

  dial(dial, index) {
    const own = dial.scale ? this.number(dial, index) : this.sliders(dial.slots, dial);
    if (dial.classes.length) own.unshift(...this.classes(dial, index));
    const meaning = dial.scale ? `${dial.meaning} Its ${dial.scale.range} is ${dial.scale.ends}.` : dial.meaning;
    return card([make("span", {}, dial.name), badge(dial.verdict)], soft(meaning), ...own, explanation(dial.verdict));
  }

  classes(dial, index) {
    const note = soft("");
    const buttons = dial.classes.map((name) => {
      const button = make("button", {}, name);
      button.onclick = () => {
        dial.slots.forEach((slot) => this.values.delete(this.model.keys[slot]));
        this.values.set(dial.name, name);
        this.changed();
      };
      this.refreshers.push(() => { button.ariaPressed = name === (this.values.get(dial.name) ?? this.view.readings[index]); });
      return button;
    });
    this.refreshers.push(() => { note.textContent = `The model reads the original as ${this.original.readings[index]}.`; });
    return [make("div", { className: "buttons" }, ...buttons), note];
  }

  number(dial, index) {
    const { low, high, decimals, suffix, range, ends } = dial.scale;
    const slider = make("input", { type: "range", min: low, max: high, step: "any", ariaLabel: dial.name });
    const field = make("input", { type: "number", step: "any", ariaLabel: `${dial.name}, as a number` });
    const warning = make("p", { className: "warning" }), note = soft("");
    const set = (value) => {
      if (Number.isNaN(value)) this.values.delete(dial.name);
      else this.values.set(dial.name, value);
      this.changed();
    };
    let written; // The field is left alone while it holds the value, so that "1." or "-" can be typed.
    slider.oninput = () => set(rounded(slider.valueAsNumber, decimals));
    field.oninput = () => { if (field.value) set(written = field.valueAsNumber); };
    field.onchange = () => { if (!field.value) set(written = NaN); };
    this.refreshers.push(() => {
      const own = rounded(this.original.readings[index], decimals), value = this.values.get(dial.name) ?? own;
      if (value !== written) field.value = written = value;
      slider.value = value;
      slider.ariaValueText = value + suffix;
      warning.textContent = value < low || value > high ? `${value}${suffix} is outside the ${range}, ${ends}.` : "";
      note.textContent = `The model reads the original as ${own}${suffix}.`;
    });
    const row = make("div", { className: "row number" }, slider, field, make("span", {}, suffix));
    return [row, make("div", { ariaLive: "polite" }, warning), note];
  }

  sliders(slots, dial) {
    const rows = slots.map((slot, i) => this.slider(slot, dial?.classes.at(i - slots.length), dial));
    return rows.length > MOST_UNFOLDED ? [folded(`${rows.length} sliders`, ...rows)] : rows;
  }

  slider(slot, name, dial) {
    const { keys, spans } = this.model, shown = make("span", { ariaHidden: "true" });
    const input = make("input", { type: "range", id: `z${slot + 1}`, step: "any" });
    input.oninput = () => {
      // A class that was chosen gives way to its latents, as they stand.
      if (dial && this.values.delete(dial.name)) {
        dial.slots.forEach((each) => this.values.set(keys[each], rounded(this.view.latents[each], 2)));
      }
      this.values.set(keys[slot], rounded(input.valueAsNumber, 2));
      this.changed();
    };
    this.refreshers.push(() => {
      const own = this.original.latents[slot];
      const value = this.values.get(keys[slot]) ?? (this.values.has(dial?.name) ? this.view.latents[slot] : own);
      input.min = rounded(Math.min(spans[slot][0], own, value), 2);
      input.max = rounded(Math.max(spans[slot][1], own, value), 2);
      input.value = value;
      input.ariaValueText = shown.textContent = value.toFixed(2);
    });
    const label = make("label", { htmlFor: input.id }, `${input.id} ${name ?? ""}`.trim());
    return make("div", { className: "row" }, label, input, shown);
  }
}
