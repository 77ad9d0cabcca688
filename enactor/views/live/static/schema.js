// Inputs made from a JSON Schema. What has no simple input is typed as JSON. The store does the checking.

import { el } from "./dom.js";
import { labelled } from "./forms.js";
import { parseField } from "./json.js";

const MAX_DEPTH = 3;
const INPUT_TYPES = { date: "date", time: "time", "date-time": "datetime-local" };

/** One input for a transition's free variables, which reads as its binding. */
export function bindingInput(free) {
  const inputs = Object.entries(free).map(([name, { schema, required }]) => [
    name,
    input(name, schema, { root: schema, required, depth: 0 }),
  ]);
  return {
    node: el(
      ".inputs",
      inputs.map(([, each]) => each.node),
    ),
    read: () => readAll(inputs) ?? {},
  };
}

/** Gives `{node, read}`. An optional input that is blank reads as undefined, and so takes its default. */
function input(name, given, where) {
  const schema = resolved(given, where.root);
  const alternatives = schema.anyOf?.filter((each) => each.type !== "null");
  if (alternatives?.length === 1 && schema.anyOf.length === 2) {
    const { node, read } = input(
      name,
      { description: schema.description, ...alternatives[0] },
      { ...where, required: false },
    );
    return { node, read: () => read() ?? (where.required ? null : undefined) };
  }
  if (schema.properties && where.depth < MAX_DEPTH) return record(name, schema, where);
  const { control, read, kind } = scalar(name, schema, where.required);
  const fallback =
    "default" in schema && schema.default !== null ? `default ${JSON.stringify(schema.default)}` : "optional";
  const notes = [kind, !where.required && fallback, schema.description].filter(Boolean).join(" · ");
  control.required = where.required;
  return {
    node: labelled(name, control, notes || null),
    read: () => (control.value === "" ? undefined : read(control.value)),
  };
}

function record(name, schema, where) {
  const inputs = Object.entries(schema.properties).map(([field, each]) => {
    const required = where.required && (schema.required ?? []).includes(field);
    return [field, input(field, each, { ...where, required, depth: where.depth + 1 })];
  });
  const node = el(
    "fieldset.record",
    el("legend", name),
    inputs.map(([, each]) => each.node),
  );
  return { node, read: () => readAll(inputs) ?? (where.required ? {} : undefined) };
}

function scalar(name, schema, required) {
  const choices =
    schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : null);
  if (choices) {
    const word = (choice) =>
      choice === true ? "yes" : choice === false ? "no" : typeof choice === "string" ? choice : JSON.stringify(choice);
    const options = choices.map((choice, index) => el("option", { value: String(index) }, word(choice)));
    const blank = (choices.length > 1 || !required) && el("option", { value: "" }, "");
    return { control: el("select", blank, options), read: (index) => choices[index] };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    const [min, max] = [schema.minimum, schema.maximum].map((bound) => JSON.stringify(bound));
    const control = el("input", { type: "number", step, min, max });
    return { control, read: (text) => (/^-?\d+$/.test(text) ? parseField(name, `${BigInt(text)}`) : Number(text)) };
  }
  if (schema.type === "string") {
    const read = schema.format === "date-time" ? (text) => new Date(text).toISOString() : (text) => text;
    const type = INPUT_TYPES[schema.format];
    return { control: type ? el("input", { type }) : el("textarea", { rows: 1 }), read };
  }
  const control = el("textarea.code", { rows: 2, spellcheck: "false", placeholder: schema.type === "array" && "[…]" });
  return { control, read: (text) => parseField(name, text), kind: "JSON" };
}

function resolved(schema, root) {
  const name = schema.$ref?.match(/^#\/\$defs\/(.+)$/)?.[1];
  return name ? { ...root.$defs?.[name], ...schema } : Object(schema);
}

function readAll(inputs) {
  const entries = inputs.map(([name, each]) => [name, each.read()]).filter(([, value]) => value !== undefined);
  return entries.length ? Object.fromEntries(entries) : undefined;
}
