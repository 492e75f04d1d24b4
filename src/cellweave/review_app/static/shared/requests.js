// Requests to the server.

import { Refusal } from "./messages.js";
import { tracked } from "./status.js";

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Refusal("cellweave review is not running. Start it again, and open its new address.");
  });
  if (response.ok) return response;
  const failed = { error: "cellweave review failed. Its terminal says why." };
  throw new Refusal((response.status < 500 ? await response.json() : failed).error, response.status);
}

function address(path, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return `${path}?${new URLSearchParams(pairs.filter(([, value]) => value != null))}`;
}

export const get = async (path, query = {}) => (await request(address(path, query))).json();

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

export function save(path, body) {
  const headers = { "Content-Type": "application/json" };
  return tracked(request(path, { method: "POST", headers, body: JSON.stringify(body) }).then((reply) => reply.json()));
}
