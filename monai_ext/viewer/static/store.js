// What TensorBoard holds, by addresses relative to the plugin's own, which keeps any path prefix.

import { readRecord } from "./record.js";

const MOST_MEMORY = 2 ** 29;
const records = new Map(); // The most recently used comes last.
const PATIENCE_MILLISECONDS = 60_000;

/** `read` names a method of the response. An error that asking again may cure has `mayPass`. */
async function get(route, read, signal) {
  const silence = () => {
    throw Object.assign(new Error("TensorBoard does not answer. Trying again…"), { mayPass: true });
  };
  const signals = [AbortSignal.timeout(PATIENCE_MILLISECONDS), ...(signal ? [signal] : [])];
  const response = await fetch(new URL(`../${route}`, import.meta.url), { signal: AbortSignal.any(signals) }).catch(silence);
  if (response.ok) return response[read]().catch(silence);
  const mayPass = ![413, 422].includes(response.status); // Those are about the record itself.
  const isExplained = response.status < 500 && response.headers.get("Content-Type")?.startsWith("text/plain");
  const message = isExplained ? await response.text() : `TensorBoard cannot read this (status ${response.status}).`;
  throw Object.assign(new Error(mayPass ? `${message} Trying again…` : message), { mayPass });
}

/** Each run and tag with its steps, sorted as a person would: "worst/2" before "worst/10". */
export async function listSeries() {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const series = await get("index", "json");
  for (const { steps } of series) steps.sort((a, b) => a.step - b.step);
  return series.sort((a, b) => compare(a.run, b.run) || compare(a.tag, b.tag));
}

/** A resumed run writes a step again, so the time is part of a record's identity. */
export const recordKey = ({ run, tag, step, time }) => JSON.stringify([run, tag, step, time]);

export async function loadRecord(wanted, signal) {
  const { run, tag, step } = wanted;
  const key = recordKey(wanted);
  const fetched = () => get(`record?${new URLSearchParams({ run, tag, step })}`, "arrayBuffer", signal);
  const record = records.get(key) ?? (await readRecord(await fetched()));
  records.delete(key);
  records.set(key, record);
  let memory = [...records.values()].reduce((sum, each) => sum + each.memory, 0);
  for (const [oldest, each] of records) {
    if (memory <= MOST_MEMORY) break;
    records.delete(oldest);
    memory -= each.memory;
  }
  return record;
}
