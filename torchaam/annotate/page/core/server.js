// Calls to the server, which calls.py answers. Addresses are relative, so they carry the page's token.

export const UNREACHABLE = 0;
export const FORBIDDEN = 403;
export const CONFLICT = 409;
export const NOT_WRITTEN = 507;

const OUTLIVES_PAGE = 16_000; // characters; browsers finish a request of up to 64 kB after its page is closed

export class CallError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function post(name, values, read) {
  const body = JSON.stringify(values);
  const keepalive = name.startsWith("save") && body.length < OUTLIVES_PAGE;
  let response;
  try {
    response = await fetch(`call/${name}`, { method: "POST", body, keepalive });
    if (response.ok) return await read(response);
  } catch {
    throw new CallError("The server does not answer.", UNREACHABLE);
  }
  const { problem } = await response.json().catch(() => ({ problem: response.statusText }));
  throw new CallError(problem, response.status);
}

export const call = (name, values = {}) => post(name, values, (response) => response.json());

export function fetchPixels(name, shrink, window = null) {
  return post("pixels", { name, shrink, window }, async (response) => {
    const {
      shape: [height, width, channels = 1],
      type,
    } = JSON.parse(response.headers.get("X-Layout"));
    const values = new (type === "uint8" ? Uint8Array : Float32Array)(await response.arrayBuffer());
    return { width, height, channels, values };
  });
}
