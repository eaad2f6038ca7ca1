// Voxels in the order in which planes read fastest. With the last index fastest, a plane across that axis needs a new
// line of the processor's cache for every voxel. In bricks of 4 × 4 × 4, a line serves sixteen on any plane.

const SIDE = 4;

/** The voxel (i, j, k) is `voxels[offsets[0][i] + offsets[1][j] + offsets[2][k]]`. */
export function inBricks(stored, shape) {
  const sides = shape.map((length) => Math.min(length, SIDE));
  const offsets = [];
  let [perVoxel, perBrick] = [1, sides[0] * sides[1] * sides[2]];
  for (const axis of [2, 1, 0]) {
    const [side, length] = [sides[axis], shape[axis]];
    offsets[axis] = Int32Array.from({ length }, (_, at) => Math.floor(at / side) * perBrick + (at % side) * perVoxel);
    perVoxel *= side;
    perBrick *= Math.ceil(length / side);
  }
  const voxels = new stored.constructor(perBrick);
  const [byI, byJ, byK] = offsets;
  for (let i = 0, at = 0; i < byI.length; i++) {
    for (let j = 0; j < byJ.length; j++) {
      const row = byI[i] + byJ[j];
      for (let k = 0; k < byK.length; k++) voxels[row + byK[k]] = stored[at++];
    }
  }
  return { voxels, offsets };
}
