// A fresh buffer of a plane's size costs more than filling it.

/** Returns a function of a length that lends an array. Each loan ends the one before, whose values it still holds. */
export function scratch(Type) {
  let kept = new Type(0);
  return (length) => {
    if (kept.length < length) kept = new Type(length);
    return kept.subarray(0, length);
  };
}
