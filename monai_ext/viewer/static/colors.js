// Cuts to pixels, in the colours of the static pictures. A pixel is one number: red in its low byte, alpha in its high.

import { scratch } from "./scratch.js";

const lendPixels = scratch(Int32Array);

export const ERRORS = { missed: [48, 120, 255], extra: [255, 48, 64], "wrong class": [255, 232, 64] };

export const pixel = ([red, green, blue], opacity) =>
  red | (green << 8) | (blue << 16) | (Math.round(255 * opacity) << 24);
export const GREYS = Int32Array.from({ length: 256 }, (_, level) => pixel([level, level, level], 1));

/** The image shows through where the heat is low, or near zero if it has both signs. */
export function heatShades({ heatColors, heatmap }, opacity) {
  return Int32Array.from({ length: 256 }, (_, level) => {
    const strength = heatmap.window[0] < 0 ? Math.abs(level / 127.5 - 1) : level / 255;
    return pixel(heatColors.slice(3 * level, 3 * level + 3), opacity * Math.min(Math.max(2 * strength - 0.02, 0), 1));
  });
}

/** Spreads the window over 256 shades. NaN is clear. The pixels last until the next call. */
export function shade(values, [low, high], shades) {
  const pixels = lendPixels(values.length);
  const gain = 255 / (high - low);
  for (let at = 0; at < values.length; at++) {
    const level = (values[at] - low) * gain;
    pixels[at] = level === level ? shades[level <= 0 ? 0 : level >= 255 ? 255 : level | 0] : 0;
  }
  return pixels;
}

export const classShades = (classes, opacity) => Int32Array.from(classes, ({ color }) => pixel(color, opacity));

/** One pixel over another, either of which may be translucent. */
export function over(top, under) {
  const alpha = top >>> 24;
  return under === 0 || alpha === 255 ? top : alpha === 0 ? under : mix(top, under, alpha);
}

function mix(top, under, alpha) {
  const total = alpha + ((under >>> 24) * (255 - alpha)) / 255;
  let mixed = total << 24;
  for (let shift = 0; shift < 24; shift += 8) {
    const below = (under >> shift) & 255;
    mixed |= (below + ((((top >> shift) & 255) - below) * alpha) / total) << shift;
  }
  return mixed;
}
