// Unpacks what snapshot.go and pack.go send.

// The uses of a block.
export const [FREE, CACHED, RESERVED, SHARED, OWNED] = [0, 1, 2, 3, 4];
export const uses = ["free", "cached", "reserved", "shared", "owned"];

export const ownerColours = 6;

function varints(base64) {
  const bytes = atob(base64);
  const values = [];
  for (let i = 0, value = 0, shift = 0; i < bytes.length; i++) {
    const byte = bytes.charCodeAt(i);
    value |= (byte & 0x7f) << shift;
    shift += 7;
    if (byte < 0x80) {
      values.push((value >>> 1) ^ -(value & 1));
      value = shift = 0;
    }
  }
  return values;
}

function useOf(group, holders, owner) {
  if (group < 0) return FREE;
  if (holders === 0) return CACHED;
  if (holders > 1) return SHARED;
  return owner < 0 ? RESERVED : OWNED;
}

// unpackBlocks returns arrays by block number, which end with the last block in use.
function unpackBlocks(packed) {
  const runs = varints(packed);
  if (runs.at(-3) < 0) runs.length -= 4;
  let length = 0;
  for (let i = 0; i < runs.length; i += 4) length += runs[i];

  const blocks = {
    length, counts: uses.map(() => 0),
    use: new Uint8Array(length), group: new Int32Array(length), holders: new Int32Array(length), owner: new Int32Array(length),
  };
  for (let i = 0, id = 0; i < runs.length; i += 4) {
    const group = runs[i + 1], holders = runs[i + 2], owner = runs[i + 3];
    const use = useOf(group, holders, owner);
    blocks.counts[use] += runs[i];
    for (const end = id + runs[i]; id < end; id++) {
      blocks.use[id] = use;
      blocks.group[id] = group;
      blocks.holders[id] = holders;
      blocks.owner[id] = owner;
    }
  }
  return blocks;
}

// unpackRanges returns a sequence's blocks as ranges [from, to).
function unpackRanges(packed) {
  const runs = varints(packed);
  const ranges = [];
  for (let i = 0, to = 0; i < runs.length; i += 2) {
    const from = to + runs[i];
    to = from + runs[i + 1];
    ranges.push({ from, to });
  }
  return ranges;
}

export function unpack(sent) {
  const blocks = unpackBlocks(sent.blocks);
  const inUse = blocks.length - blocks.counts[FREE];
  // Groups share one budget in bytes, so free memory is counted in blocks of the first group.
  blocks.counts[FREE] = Math.floor(sent.stats.free_bytes / sent.stats.groups[0].block_bytes);
  blocks.capacity = Math.max(inUse + blocks.counts[FREE], blocks.length);
  const sequences = sent.sequences.map((s) => ({ ...s, blocks: unpackRanges(s.blocks), colour: s.number % ownerColours }));
  return { ...sent, blocks, sequences };
}
