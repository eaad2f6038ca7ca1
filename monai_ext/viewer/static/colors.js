// Cuts to pixels, in the colours of the static pictures. A pixel is one number: red in its low byte, alpha in its high.

export const ERRORS = { missed: [48, 120, 255], extra: [255, 48, 64], "wrong class": [255, 232, 64] };

const pixel = ([red, green, blue], opacity) => red | (green << 8) | (blue << 16) | (Math.round(255 * opacity) << 24);
export const GREYS = Int32Array.from({ length: 256 }, (_, level) => pixel([level, level, level], 1));

/** The image shows through where the heat is low, or near zero if it has both signs. */
export function heatShades({ heatColors, heatmap }, opacity) {
  return Int32Array.from({ length: 256 }, (_, level) => {
    const strength = heatmap.window[0] < 0 ? Math.abs(level / 127.5 - 1) : level / 255;
    return pixel(heatColors.slice(3 * level, 3 * level + 3), opacity * Math.min(Math.max(2 * strength - 0.02, 0), 1));
  });
}

/** Spreads the window over 256 shades. NaN is clear. */
export function shade(values, [low, high], shades) {
  const pixels = new Int32Array(values.length);
  const gain = 255 / (high - low);
  for (let at = 0; at < values.length; at++) {
    const level = (values[at] - low) * gain;
    if (level === level) pixels[at] = shades[level <= 0 ? 0 : level >= 255 ? 255 : level | 0];
  }
  return pixels;
}

const classShades = (classes, opacity) => Int32Array.from(classes, ({ color }, row) => (row ? pixel(color, opacity) : 0));

export function fill(pixels, cut, classes, opacity) {
  const shades = classShades(classes, opacity);
  for (let at = 0; at < cut.length; at++) if (cut[at] !== 0) put(pixels, at, shades[cut[at]]);
}

/** Draws each class just inside its border, so that touching classes both show. */
export function outline(pixels, cut, classes, opacity, { columns, width }) {
  const shades = classShades(classes, opacity);
  const [rows, last] = [width * columns, cut.length - 1];
  for (let at = 0; at <= last; at++) {
    const own = cut[at];
    if (own === 0) continue;
    const column = at % columns;
    const onRim = column < width || column >= columns - width || at < rows || at + rows > last;
    if (onRim || cut[at - width] !== own || cut[at + width] !== own || cut[at - rows] !== own || cut[at + rows] !== own) {
      put(pixels, at, shades[own]);
    }
  }
}

export function errors(pixels, truth, predicted, opacity) {
  const [missed, extra, wrong] = Object.values(ERRORS).map((color) => pixel(color, opacity));
  for (let at = 0; at < truth.length; at++) {
    if (truth[at] !== predicted[at]) pixels[at] = predicted[at] === 0 ? missed : truth[at] === 0 ? extra : wrong;
  }
}

/** Lays one pixel over another, either of which may be translucent. */
function put(pixels, at, top) {
  const under = pixels[at];
  const alpha = top >>> 24;
  if (under === 0 || alpha === 255) {
    pixels[at] = top;
  } else if (alpha !== 0) {
    const total = alpha + ((under >>> 24) * (255 - alpha)) / 255;
    const mix = (shift) => (((under >> shift) & 255) + (((top >> shift) & 255) - ((under >> shift) & 255)) * alpha / total) << shift;
    pixels[at] = mix(0) | mix(8) | mix(16) | (total << 24);
  }
}
