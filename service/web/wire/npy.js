// Numeric arrays and the .npy format, in which MessagePack carries them.

const ARRAY_TYPES = {
  "|u1": Uint8Array,
  "<i4": Int32Array,
  "<i8": BigInt64Array,
  "<f4": Float32Array,
  "<f8": Float64Array,
};
const MAGIC = [0x93, 78, 85, 77, 80, 89, 1, 0];
const HEADER_OFFSET = 10;

/** A vector or a row-major matrix. */
export class NdArray {
  #npyBlob;

  constructor(data, shape = [data.length]) {
    this.data = data;
    this.shape = shape;
  }

  get rowCount() {
    return this.shape[0];
  }

  get columnCount() {
    return this.shape[1] ?? 1;
  }

  getColumn(index) {
    const { data, columnCount } = this;
    return new Float64Array(this.rowCount).map((_, row) => data[row * columnCount + index]);
  }

  takeRows(indices) {
    const { data, columnCount } = this;
    const taken = new data.constructor(indices.length * columnCount);
    indices.forEach((row, index) => {
      taken.set(data.subarray(row * columnCount, (row + 1) * columnCount), index * columnCount);
    });
    return new NdArray(taken, [indices.length, ...this.shape.slice(1)]);
  }

  /** Cached, so that resending the same points copies nothing. */
  get npyBlob() {
    return (this.#npyBlob ??= new Blob([encodeHeader(this), this.data]));
  }
}

function encodeHeader({ data, shape }) {
  const type = Object.keys(ARRAY_TYPES).find((name) => data instanceof ARRAY_TYPES[name]);
  let text = `{'descr': '${type}', 'fortran_order': False, 'shape': (${shape.join(", ")},), }`;
  text = `${text.padEnd(128 - HEADER_OFFSET - 1)}\n`;
  return Uint8Array.of(...MAGIC, text.length, 0, ...new TextEncoder().encode(text));
}

export function decodeNpy(bytes) {
  const dataOffset = HEADER_OFFSET + bytes[8] + 256 * bytes[9];
  const text = new TextDecoder().decode(bytes.subarray(HEADER_OFFSET, dataOffset));
  const ArrayType = ARRAY_TYPES[text.match(/'descr': '(.+?)'/)[1]];
  const shape = text.match(/\((.*)\)/)[1].match(/\d+/g).map(Number);
  // The copy is aligned, which a view into the message need not be.
  const data = new ArrayType(bytes.slice(dataOffset).buffer);
  if (ArrayType !== BigInt64Array) return new NdArray(data, shape);
  return new NdArray(new Float64Array(data.length).map((_, index) => Number(data[index])), shape);
}
