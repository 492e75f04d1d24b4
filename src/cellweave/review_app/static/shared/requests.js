// Requests to the server.

import { Refusal, toast } from "./messages.js";
import { setOutcome, tracked } from "./status.js";

const NO_ANSWER = "cellweave review does not answer. If it was stopped, start it again and open its new address.";
const wait = (ms) => new Promise((resume) => setTimeout(resume, ms));

function unanswered() {
  throw new Refusal(NO_ANSWER, 0);
}

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(unanswered);
  if (response.ok) return response;
  const failed = { error: "cellweave review failed. Its terminal says why." };
  throw new Refusal((response.status < 500 ? await response.json() : failed).error, response.status);
}

function address(path, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return `${path}?${new URLSearchParams(pairs.filter(([, value]) => value != null))}`;
}

const requestJson = async (path, options) => (await request(path, options)).json().catch(unanswered);
export const get = (path, query = {}) => requestJson(address(path, query));
export const post = (path) => requestJson(path, { method: "POST" });

export async function getArrays(path, query) {
  const buffer = await (await request(address(path, query))).arrayBuffer();
  const types = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array };
  const length = new DataView(buffer).getUint32(0, true);
  const { arrays, ...found } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let end = 4 + length;
  for (const [name, type, shape] of arrays) {
    const array = new types[type](
      buffer,
      Math.ceil(end / 4) * 4,
      shape.reduce((a, b) => a * b),
    );
    found[name] = Object.assign(array, { shape });
    end = array.byteOffset + array.byteLength;
  }
  return found;
}

/** Saves a change. The server acts on each key once, so one whose reply is lost can safely be sent again. */
export const save = (path, body) => tracked(send(path, JSON.stringify(body), crypto.randomUUID()));

async function send(path, body, key) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  for (const pause of [0, 200, 800]) {
    if (pause) await wait(pause);
    try {
      return await requestJson(path, { method: "POST", headers, body });
    } catch (error) {
      if (error.status !== 0) throw error;
    }
  }
  findOut(key);
  throw new Refusal(`It is not known whether that was saved. ${NO_ANSWER}`, 0);
}

/** Asks what became of a change until the server answers, and tells the user. */
async function findOut(key) {
  let status = 0;
  while (!status) {
    await wait(1000);
    const reply = await fetch("api/outcome", { headers: { "Idempotency-Key": key } }).catch(() => null);
    status = reply?.status;
  }
  if (status === 403) return toast("cellweave review was started again. Its new address shows what was saved.", "bad");
  const isSaved = status === 200;
  setOutcome(isSaved ? "good" : "bad");
  toast(`The connection is back. Your last change ${isSaved ? "was" : "was not"} saved.`, isSaved ? "good" : "bad");
  dispatchEvent(new CustomEvent("answered", { detail: isSaved }));
}
