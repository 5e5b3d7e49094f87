// An image's pixels: an overview, and for a large image the sharper tiles of whatever is in view.

import { fetchPixels } from "../core/server.js";
import { changed } from "../core/state.js";
import { paint, rangeOf, sortedSample, tone } from "./tone.js";

const TILE = 512;
const MOST_TILES = 160; // enough to fill a 4K screen twice over
const MOST_PICTURES = 6;
const BLOCKY_FROM = 24; // screen pixels per pixel, from which the pixels are shown as they are
const pictures = new Map();

// `image` is the server's description of it. The last few are kept.
export function loadPicture({ name, fingerprint, shrink }) {
  const key = `${fingerprint} ${name}`;
  const loading =
    pictures.get(key) ?? fetchPixels(name, shrink).then((pixels) => new Picture(name, shrink, pixels));
  pictures.delete(key);
  pictures.set(key, loading);
  loading.catch(() => pictures.delete(key));
  if (pictures.size > MOST_PICTURES) pictures.delete(pictures.keys().next().value);
  return loading;
}

class Picture {
  #tiles = new Map();
  tileCount = 0; // that have arrived

  constructor(name, shrink, pixels) {
    Object.assign(this, { name, shrink, overview: { pixels }, sample: sortedSample(pixels) });
    this.range = pixels.values instanceof Uint8Array ? [0, 255] : rangeOf(this.sample, 0.001);
    this.#painted(this.overview);
  }

  drawOverview(context, frame) {
    this.#drawPart(context, frame, this.overview, this.shrink, 0, 0);
  }

  // `frame` is { scale, x, y }, and `box` the part of the context to fill: left, top, right, bottom.
  draw(context, frame, box) {
    this.drawOverview(context, frame);
    const shrink = 2 ** Math.max(0, Math.round(-Math.log2(frame.scale * devicePixelRatio)));
    if (shrink >= this.shrink) return;
    const side = TILE * shrink * frame.scale;
    const tiles = (low, high, origin, length) => {
      const first = Math.max(0, Math.floor((low - origin) / side));
      const end = Math.min(
        Math.ceil((high - origin) / side),
        Math.ceil((length * this.shrink) / shrink / TILE),
      );
      return Array.from({ length: Math.max(0, end - first) }, (_, index) => (first + index) * TILE);
    };
    const { width, height } = this.overview.pixels;
    for (const top of tiles(box[1], box[3], frame.y, height + 1)) {
      for (const left of tiles(box[0], box[2], frame.x, width + 1)) {
        this.#drawPart(context, frame, this.#tile(shrink, left, top), shrink, left, top);
      }
    }
  }

  #drawPart(context, { scale, x, y }, part, shrink, left, top) {
    if (!part.pixels?.values.length) return;
    const [unit, { width, height }] = [scale * shrink, part.pixels];
    context.imageSmoothingEnabled = scale < BLOCKY_FROM;
    context.imageSmoothingQuality = unit < 0.5 ? "medium" : "low";
    context.drawImage(this.#painted(part), x + left * unit, y + top * unit, width * unit, height * unit);
  }

  #painted(part) {
    part.canvas ??= document.createElement("canvas");
    if (part.tone !== tone) paint(part.canvas, part.pixels, this.range);
    part.tone = tone;
    return part.canvas;
  }

  #tile(shrink, left, top) {
    const key = `${shrink} ${left} ${top}`;
    const tile = this.#tiles.get(key) ?? {};
    if (!this.#tiles.delete(key)) {
      const arrived = (pixels) => {
        tile.pixels = pixels;
        this.tileCount += 1;
        changed();
      };
      // If it fails, the overview stays in its place.
      fetchPixels(this.name, shrink, [left, top, left + TILE, top + TILE]).then(arrived, () => {});
    }
    this.#tiles.set(key, tile);
    if (this.#tiles.size > MOST_TILES) this.#tiles.delete(this.#tiles.keys().next().value);
    return tile;
  }
}
