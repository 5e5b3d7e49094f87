// Brightness and contrast. They work on the file's own numbers, so a 16-bit image keeps all of its shades.

import { changed } from "../core/state.js";

const STEPS = 4096; // between black and white, for gamma
const SAMPLES = 100_000;
export const PLAIN = { brightness: 0, contrast: 0, gamma: 0, isInverted: false }; // the last two are log2
export let tone = PLAIN;

export function setTone(values) {
  tone = { ...tone, ...values };
  changed();
}

// The values that are shown as black and as white. `range` is the same pair for the plain tone.
export function blackAndWhite([low, high]) {
  const centre = (low + high) / 2 - tone.brightness * (high - low);
  const half = (high - low) / 2 ** (tone.contrast + 1);
  return [centre - half, centre + half];
}

export function showBetween([black, white], [low, high]) {
  const brightness = (low + high - black - white) / 2 / (high - low);
  setTone({ brightness, contrast: Math.log2((high - low) / (white - black)), gamma: 0 });
}

// An even sample of the values in a box of the pixels, in order.
export function sortedSample({ width, height, channels, values }, box = [0, 0, width, height]) {
  const [left, top] = [Math.max(0, Math.floor(box[0])), Math.max(0, Math.floor(box[1]))];
  const [right, bottom] = [Math.min(width, box[2]), Math.min(height, box[3])];
  const step = Math.ceil(Math.sqrt(Math.max(1, ((right - left) * (bottom - top)) / SAMPLES)));
  const sample = [];
  for (let y = top; y < bottom; y += step) {
    for (let x = left; x < right; x += step)
      sample.push(values[(y * width + x) * channels + (sample.length % channels)]);
  }
  return Float32Array.from(sample).sort();
}

// Where the sample lies, less the share `tail` at each end: a few hot pixels must not darken all the rest.
export function rangeOf(sample, tail) {
  const cut = Math.floor(sample.length * tail);
  const [low, high] = [sample[cut], sample.at(-1 - cut)];
  if (high > low) return [low, high];
  return sample.at(-1) > sample[0] ? [sample[0], sample.at(-1)] : [low - 1, low + 1];
}

export function paint(canvas, { width, height, channels, values }, range) {
  const [black, white] = blackAndWhite(range);
  const shades = Uint8Array.from({ length: STEPS + 1 }, (_, step) => {
    const shade = (step / STEPS) ** (2 ** -tone.gamma);
    return Math.round(255 * (tone.isInverted ? 1 - shade : shade));
  });
  const gain = STEPS / (white - black);
  const shadeOf = (value) => shades[Math.min(Math.max((value - black) * gain + 0.5, 0), STEPS) | 0];
  const ofBytes =
    values instanceof Uint8Array && Uint8Array.from({ length: 256 }, (_, value) => shadeOf(value));
  const shown = new Uint8Array(values.length);
  if (ofBytes) for (let at = 0; at < values.length; at++) shown[at] = ofBytes[values[at]];
  else for (let at = 0; at < values.length; at++) shown[at] = shadeOf(values[at]);

  const image = new ImageData(width, height);
  const words = new Uint32Array(image.data.buffer);
  const [green, blue] = channels === 3 ? [1, 2] : [0, 0];
  for (let at = 0, from = 0; at < words.length; at++, from += channels) {
    words[at] = 0xff000000 | (shown[from + blue] << 16) | (shown[from + green] << 8) | shown[from];
  }
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}
