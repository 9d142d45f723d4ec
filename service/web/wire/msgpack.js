// The service's MessagePack format: extension type 1 holds a .npy file.

import { decodeNpy, NdArray } from "./npy.js";

const ARRAY_EXTENSION = 1;
const STRING_CACHE_SIZE = 4096;
const MAX_CACHED_STRING_BYTES = 64;
const encoder = new TextEncoder();
// A label may begin with a byte-order mark, which must be preserved.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * Encodes plain data, NdArrays and Blobs. Undefined fields are omitted. The result is a Blob only
 * if it refers to one, because a browser sends a Uint8Array sooner.
 */
export function encode(message) {
  const parts = [];
  const scratch = new DataView(new ArrayBuffer(8));
  let bytes = [];

  const writeHeader = (tag, size) =>
    bytes.push(tag, size >>> 24, (size >>> 16) & 255, (size >>> 8) & 255, size & 255);
  const appendBlob = (blob) => {
    parts.push(Uint8Array.from(bytes), blob);
    bytes = [];
  };

  function writeValue(value) {
    if (value === null) bytes.push(0xc0);
    else if (typeof value === "boolean") bytes.push(value ? 0xc3 : 0xc2);
    else if (value === (value | 0)) writeHeader(0xd2, value);
    else if (typeof value === "number") {
      scratch.setFloat64(0, value);
      writeHeader(0xcb, scratch.getUint32(0));
      for (let offset = 4; offset < 8; offset++) bytes.push(scratch.getUint8(offset));
    } else if (typeof value === "string") {
      const text = encoder.encode(value);
      writeHeader(0xdb, text.length);
      for (const byte of text) bytes.push(byte);
    } else if (value instanceof Blob) {
      writeHeader(0xc6, value.size);
      appendBlob(value);
    } else if (value instanceof NdArray) {
      writeHeader(0xc9, value.npyBlob.size);
      bytes.push(ARRAY_EXTENSION);
      appendBlob(value.npyBlob);
    } else if (Array.isArray(value)) {
      writeHeader(0xdd, value.length);
      for (const item of value) writeValue(item);
    } else {
      const fields = Object.entries(value).filter(([, item]) => item !== undefined);
      writeHeader(0xdf, fields.length);
      for (const [name, item] of fields) {
        writeValue(name);
        writeValue(item);
      }
    }
  }

  writeValue(message);
  const tail = Uint8Array.from(bytes);
  return parts.length ? new Blob([...parts, tail]) : tail;
}

function decodeArrayExtension(type, bytes) {
  if (type !== ARRAY_EXTENSION) throw new Error(`The response has unknown extension type ${type}.`);
  return decodeNpy(bytes);
}

/** `decodeExtension(type, bytes)` returns the value of an extension. */
export function decode(buffer, decodeExtension = decodeArrayExtension) {
  const bytes = new Uint8Array(buffer);
  const view = new DataView(buffer);
  let offset = 0;

  const advance = (size) => (offset += size) - size;
  const readBytes = (size) => bytes.subarray(advance(size), offset);
  const readNumber = (type, size) => Number(view[`get${type}${8 * size}`](advance(size)));
  const readUnsigned = (size) => readNumber(size === 8 ? "BigUint" : "Uint", size);
  const readMap = (size) =>
    Object.fromEntries(Array.from({ length: size }, () => [readValue(), readValue()]));
  const readExtension = (size) => decodeExtension(readNumber("Int", 1), readBytes(size));

  function readArray(size) {
    const items = new Array(size);
    for (let index = 0; index < size; index++) items[index] = readValue();
    return items;
  }

  // A response repeats each class name thousands of times, and comparing is faster than decoding.
  const decodedStrings = new Array(STRING_CACHE_SIZE);
  function readString(size) {
    if (size > MAX_CACHED_STRING_BYTES) return decoder.decode(readBytes(size));
    const start = advance(size);
    let hash = size;
    for (let index = start; index < offset; index++) hash = (31 * hash + bytes[index]) | 0;
    const slot = hash & (STRING_CACHE_SIZE - 1);
    const cached = decodedStrings[slot];
    if (cached?.size === size) {
      let count = 0;
      while (count < size && bytes[cached.start + count] === bytes[start + count]) count++;
      if (count === size) return cached.text;
    }
    const text = decoder.decode(bytes.subarray(start, offset));
    decodedStrings[slot] = { start, size, text };
    return text;
  }

  function readValue() {
    const tag = bytes[offset++];
    if (tag < 0x80) return tag;
    if (tag < 0x90) return readMap(tag - 0x80);
    if (tag < 0xa0) return readArray(tag - 0x90);
    if (tag < 0xc0) return readString(tag - 0xa0);
    if (tag >= 0xe0) return tag - 256;
    if (tag === 0xc0) return null;
    if (tag === 0xc2 || tag === 0xc3) return tag === 0xc3;
    if (tag >= 0xc4 && tag <= 0xc6) return readBytes(readUnsigned(1 << (tag - 0xc4)));
    if (tag >= 0xc7 && tag <= 0xc9) return readExtension(readUnsigned(1 << (tag - 0xc7)));
    if (tag === 0xca || tag === 0xcb) return readNumber("Float", 4 << (tag - 0xca));
    if (tag >= 0xcc && tag <= 0xcf) return readUnsigned(1 << (tag - 0xcc));
    if (tag >= 0xd0 && tag <= 0xd2) return readNumber("Int", 1 << (tag - 0xd0));
    if (tag === 0xd3) return readNumber("BigInt", 8);
    if (tag >= 0xd4 && tag <= 0xd8) return readExtension(1 << (tag - 0xd4));
    if (tag >= 0xd9 && tag <= 0xdb) return readString(readUnsigned(1 << (tag - 0xd9)));
    if (tag === 0xdc || tag === 0xdd) return readArray(readUnsigned(2 << (tag - 0xdc)));
    if (tag === 0xde || tag === 0xdf) return readMap(readUnsigned(2 << (tag - 0xde)));
    throw new Error("The response is not MessagePack.");
  }

  return readValue();
}
